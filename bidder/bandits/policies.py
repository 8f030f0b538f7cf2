"""The bandit policies. A policy scores every arm, and the highest score among the eligible arms is pulled.

A live bidder scores arrays, with a column per arm and a row for each of its coming bids. The bandit game
compiles the same functions for one arm at a time.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bidder.plan import CreativePolicy

Floats = NDArray[np.float64]
Numbers = TypeVar("Numbers", float, Floats)

BY_WEIGHT, UCB1, THOMPSON = range(3)
# `ab` and `gp` differ only in who sets the weights.
METHODS: dict[CreativePolicy, int] = {"ab": BY_WEIGHT, "gp": BY_WEIGHT, "ucb1": UCB1, "thompson": THOMPSON}
UCB_WEIGHT = 1.41
_UNTRIED = 1e9
_TIE_BREAK = 1e-12


def upper_bound(mean: Numbers, pulls: Numbers, log_all_pulls: float, weight: float) -> Numbers:
    bonus: Numbers = (2 * log_all_pulls / pulls) ** 0.5
    return mean + weight * bonus


def posterior(pulls: Numbers, clicks: Numbers) -> tuple[Numbers, Numbers]:
    """The two shapes of a click rate's Beta distribution, starting from Beta(1, 1)."""
    return 1 + clicks, 1 + pulls - clicks


def score(
    method: int,
    pulls: Any,
    clicks: Any,
    weight: Any,
    all_pulls: float,
    ucb_weight: float,
    rng: np.random.Generator,
    shape: tuple[int, int] | None,
) -> Any:
    """Takes one arm's numbers and no `shape`, or an array of each and the shape of the table wanted."""
    if method == THOMPSON:
        hits, misses = posterior(pulls, clicks)
        return rng.beta(hits, misses, shape)
    if method == UCB1:
        tried, luck = np.maximum(pulls, 1), rng.random(shape)
        bound = upper_bound(clicks / tried, tried, np.log(max(all_pulls, 1)), ucb_weight)
        return bound + luck * _TIE_BREAK + (pulls == 0) * _UNTRIED * (1 + luck)
    # Of exponential clocks that run at these rates, each rings first in proportion to its weight,
    # within any subset too. Arms of weight zero share the traffic that no other arm may take.
    return np.maximum(weight, 1e-200) / rng.standard_exponential(shape)


def chance_of_best(pulls: Floats, clicks: Floats, rng: np.random.Generator, draws: int = 4000) -> Floats:
    """Each arm's posterior chance of having the highest click rate, given one row of counts."""
    best = rng.beta(*posterior(pulls, clicks), size=(draws, len(pulls))).argmax(axis=1)
    return np.bincount(best, minlength=len(pulls)) / draws
