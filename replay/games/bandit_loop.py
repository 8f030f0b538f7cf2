"""The bandit game's pulls, compiled with the bidder's own policies."""

from math import inf

import numba
import numpy as np

from bidder.bandits import policies
from bidder.bandits.policies import Floats, score
from replay.jit import make_jitable, named_for_cache

make_jitable([policies])


def _pull_arms(
    method: int,
    tallies: Floats,
    weights: Floats,
    first_ctr: Floats,
    drift: Floats,
    spread: float,
    ucb_weight: float,
    start: int,
    stop: int,
    rng: np.random.Generator,
) -> None:
    """Adds the pulls from `start` to `stop` to the pulls, clicks and regret of each seed and arm."""
    pulls, clicks, regret = tallies[0], tallies[1], tallies[2]
    seeds, arms = pulls.shape
    for pull in range(start, stop):
        ctrs = first_ctr + drift * pull
        best_ctr = ctrs.max()
        for seed in range(seeds):
            chosen, best = 0, -inf
            for arm in range(arms):
                at = seed, arm
                found = score(method, pulls[at], clicks[at], weights[at], pull, ucb_weight, rng, None)
                if found > best:
                    chosen, best = arm, found
            pulls[seed, chosen] += 1
            clicks[seed, chosen] += rng.random() < draw_ctr(ctrs[chosen], spread, rng)
            regret[seed, chosen] += best_ctr - ctrs[chosen]


@numba.njit  # type: ignore[untyped-decorator]
def draw_ctr(mean: float, spread: float, rng: np.random.Generator) -> float:
    """Normal, clipped equally on both sides. Clipping only at 0 would turn a CTR of 0.05% into 0.4%."""
    room = min(mean, 1 - mean)
    return mean + min(max(rng.normal(0, spread), -room), room)


pull_arms = numba.njit(cache=True)(named_for_cache(_pull_arms, "pull_arms", (policies,)))
