"""The bandit policies. A policy scores every arm, and the highest score among the eligible arms is pulled.

Counts have a column per arm and a row per decision. The bandit game plays a seed in each row, and a live
bidder decides a row for each of its coming bids.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bidder.plan import CreativePolicy

Floats = NDArray[np.float64]
Numbers = TypeVar("Numbers", float, Floats)

UCB_WEIGHT = 1.41
_UNTRIED = 1e9
_TIE_BREAK = 1e-12


def upper_bound(mean: Numbers, pulls: Numbers, log_all_pulls: Numbers, weight: float) -> Numbers:
    bonus: Numbers = (2 * log_all_pulls / pulls) ** 0.5
    return mean + weight * bonus


def posterior(pulls: Numbers, clicks: Numbers) -> tuple[Numbers, Numbers]:
    """The two shapes of a click rate's Beta distribution, starting from Beta(1, 1)."""
    return 1 + clicks, 1 + pulls - clicks


def scores(
    policy: CreativePolicy,
    pulls: Floats,
    clicks: Floats,
    weights: Floats,
    rng: np.random.Generator,
    ucb_weight: float = UCB_WEIGHT,
) -> Floats:
    """`ab` and `gp` both follow `weights`. They differ in who sets them."""
    if policy == "thompson":
        return rng.beta(*posterior(pulls, clicks))
    if policy == "ucb1":
        return _ucb1(pulls, clicks, rng, ucb_weight)
    # Of exponential clocks that run at these rates, each rings first in proportion to its weight,
    # within any subset too. Arms of weight zero share the traffic that no other arm may take.
    return np.maximum(weights, 1e-200) / rng.standard_exponential(pulls.shape)


def chance_of_best(pulls: Floats, clicks: Floats, rng: np.random.Generator, draws: int = 4000) -> Floats:
    """Each arm's posterior chance of having the highest click rate, given one row of counts."""
    best = rng.beta(*posterior(pulls, clicks), size=(draws, len(pulls))).argmax(axis=1)
    return np.bincount(best, minlength=len(pulls)) / draws


def _ucb1(pulls: Floats, clicks: Floats, rng: np.random.Generator, weight: float) -> Floats:
    tried = np.maximum(pulls, 1)
    log_all_pulls = np.log(np.maximum(pulls.sum(axis=1, keepdims=True), 1))
    bounds = upper_bound(clicks / tried, tried, log_all_pulls, weight)
    luck = rng.random(pulls.shape)
    return np.where(pulls > 0, bounds + luck * _TIE_BREAK, _UNTRIED * (1 + luck))
