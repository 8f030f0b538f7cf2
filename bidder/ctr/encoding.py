"""Categories as numbers: a smoothed lift in CTR, and a share of the traffic.

A row's own click must not be in its code, or the trees would learn to trust rare categories. So the rows
that they learn from are coded out of fold, each from the counts of the other folds.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidder.ctr.features import Feature
from bidder.ctr.model_file import CODE_COLUMNS, MAX_TAGS, UNSEEN, Code
from bidder.ctr.sample import Categories, Sample

FOLDS = 10
# Every category starts with this many clicks, at the average CTR.
PRIOR_CLICKS = 1.5
# Only these have a long tail, where being rare says something. Elsewhere a share of zero, which is what
# a foreign request's unseen values have, would pass for the rarest known category.
LONG_TAILED = ("domain", "slot")

Rows = NDArray[np.bool_]


class Encoder:
    def __init__(self, sample: Sample, features: Sequence[Feature]) -> None:
        self._sample = sample
        self._categories = {feature.name: sample.categories(feature) for feature in features}
        self._folds = np.random.default_rng([sample.seed, FOLDS]).integers(FOLDS, size=len(sample.clicked))

    def codes(self) -> dict[str, dict[str, Code]]:
        """From the whole sample, for the model."""
        everything = np.ones_like(self._sample.clicked)
        codes = {}
        for name, categories in self._categories.items():
            learned = _codes(name, self._counts(categories, everything).sum(axis=1))
            codes[name] = dict(zip(categories.names, map(tuple, learned[:-1].tolist()), strict=True))
        return codes

    def matrix(self, counted: Rows, *, out_of_fold: bool) -> NDArray[np.float32]:
        """Every row of the sample, coded from the `counted` ones."""
        folds = np.where(counted & out_of_fold, self._folds, FOLDS)
        matrix = np.empty((len(folds), len(self._categories), CODE_COLUMNS), np.float32)
        for position, (name, categories) in enumerate(self._categories.items()):
            counts = self._counts(categories, counted)
            total = counts.sum(axis=1)
            without = [_codes(name, total - counts[:, fold]) for fold in range(FOLDS)]
            matrix[:, position] = np.stack([*without, _codes(name, total)])[folds, categories.numbers]
        return matrix.reshape(len(folds), -1)

    def _counts(self, categories: Categories, counted: Rows) -> NDArray[np.float64]:
        """Clicks and impressions, by fold and category."""
        size = len(categories.names) + 1
        cells = (self._folds * size + categories.numbers)[counted]
        amounts = (self._sample.clicked, self._sample.weights)
        counts = [np.bincount(cells, amount[counted], FOLDS * size) for amount in amounts]
        return np.array(counts, np.float64).reshape(2, FOLDS, size)


def rank_tags(sample: Sample) -> list[str]:
    """The tags with the highest lift first."""
    rows = pl.DataFrame({"tag": sample.table["tags"], "clicks": sample.clicked, "seen": sample.weights})
    held = rows.with_columns(pl.col("tag").str.split(",")).explode("tag").drop_nulls()
    counts = held.group_by("tag").sum().sort("tag")
    lifts = _lift(counts["clicks"].to_numpy(), counts["seen"].to_numpy(), sample.clicks / sample.rows)
    return counts["tag"].gather(np.argsort(-lifts, kind="stable")[:MAX_TAGS]).to_list()


def _codes(feature_name: str, counts: NDArray[np.float64]) -> NDArray[np.float32]:
    clicks, seen = counts
    total = max(seen.sum(), 1.0)
    share = seen / total if feature_name in LONG_TAILED else np.zeros_like(seen)
    codes = np.stack([_lift(clicks, seen, clicks.sum() / total), share], axis=1).astype(np.float32)
    codes[-1] = UNSEEN
    return codes


def _lift(clicks: NDArray[np.float64], seen: NDArray[np.float64], avg_ctr: float) -> NDArray[np.float64]:
    return np.log((clicks + PRIOR_CLICKS) / (seen * avg_ctr + PRIOR_CLICKS))
