"""Bandit policies against simulated arms. All of a policy's seeds are played side by side, as rows."""

import logging
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from bidder.bandits.policies import METHODS, Floats, chance_of_best
from bidder.plan import CreativePolicy
from exchange.openrtb.draws import stream_of
from replay.games.bandit_loop import pull_arms
from replay.games.results import checkpoints, mean_with_interval
from replay.games.settings import BanditSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Course:
    """How a policy fared. Arrays are cumulative, and indexed by checkpoint, seed and arm."""

    policy: CreativePolicy
    marks: list[int]
    pulls: Floats
    clicks: Floats
    # The clicks that the best arm of the moment would have added, in expectation.
    regret: Floats

    def records(self) -> pl.DataFrame:
        mark, seed, arm = np.indices(self.pulls.shape).reshape(3, -1)
        return pl.DataFrame(
            {
                "policy": self.policy,
                "seed": seed,
                "pull": np.array(self.marks)[mark],
                "arm": pl.Series(arm_names(self.pulls.shape[2])).gather(arm),
                "pulls": self.pulls.ravel().astype(np.int64),
                "clicks": self.clicks.ravel().astype(np.int64),
                "regret": self.regret.ravel(),
            }
        )

    def summary(self) -> dict[str, Any]:
        pulls, clicks = self.pulls[-1], self.clicks[-1]
        rng = np.random.default_rng(0)
        chances = [chance_of_best(*counts, rng) for counts in zip(pulls, clicks, strict=True)]
        return {
            "name": self.policy,
            "seeds": len(pulls),
            **mean_with_interval("reward", clicks.sum(axis=1)),
            "regret": float(self.regret[-1].sum(axis=1).mean()),
            "pulls": pulls.mean(axis=0).tolist(),
            "chance_best": np.mean(chances, axis=0).tolist(),
        }


def arm_names(count: int) -> list[str]:
    return [f"arm {number}" for number in range(1, count + 1)]


def play(settings: BanditSettings, policy: CreativePolicy) -> Course:
    seeds = settings.seeds_of(policy)
    rng = np.random.default_rng(stream_of(settings.seed, policy))
    first = np.array(settings.ctr, float)
    drift = (np.array(settings.drift_to or settings.ctr) - first) / max(settings.pulls - 1, 1)
    tallies = np.zeros((3, seeds, len(first)))
    weights = np.ones_like(tallies[0])
    batches = _GpBatches(settings) if policy == "gp" else None
    batch_starts = range(0, settings.pulls if batches else 1, settings.batch)
    marks, snapshots = checkpoints(settings.pulls), []
    for start, stop in pairwise(sorted({*batch_starts, *marks})):
        if batches and start in batch_starts:
            weights = batches.next_weights(start, tallies[1].sum(axis=1))
        world = first, drift, float(settings.spread)
        pull_arms(METHODS[policy], tallies, weights, *world, float(settings.ucb_weight), start, stop, rng)
        if stop in marks:
            snapshots.append(tallies.copy())
    return Course(policy, marks, *np.stack(snapshots, axis=1))


class _GpBatches:
    """One Ax search for each seed."""

    def __init__(self, settings: BanditSettings) -> None:
        from bidder.tuning.creative_weights import WeightSearch

        log.info("gp: Ax fits a model after each batch of %d pulls, which takes a while.", settings.batch)
        self._batch = settings.batch
        self._searches = [
            WeightSearch(len(settings.ctr), stream_of(settings.seed, f"gp/{row}"))
            for row in range(settings.seeds_of("gp"))
        ]
        self._clicks: Floats = np.zeros(len(self._searches))

    def next_weights(self, pulls: int, clicks: Floats) -> Floats:
        if pulls:
            for search, new_clicks in zip(self._searches, clicks - self._clicks, strict=True):
                search.observe(pulls // self._batch - 1, self._batch, int(new_clicks))
        self._clicks = clicks
        return np.array([search.propose() for search in self._searches])
