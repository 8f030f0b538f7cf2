"""The training sample: every click, and a share of the other rows, each weighted for those left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidder.ctr.batch import LOG_COLUMNS, TEXT_FIELDS, distinct_values
from bidder.ctr.features import Feature
from bidder.ctr.model_file import MAX_CATEGORIES
from exchange.openrtb.draws import stream_of

# Beyond this, noise comes from the few clicks, and more unclicked rows add little.
UNCLICKED_PER_CLICK = 40
MIN_UNCLICKED_PER_DAY = 10_000
MAX_UNCLICKED_PER_DAY = 100_000
LATER_SHARE_OF_CLICKS = 0.2


@dataclass(frozen=True)
class Categories:
    """One feature of the sample. `numbers` index `names`, and one past the end means missing."""

    names: list[str]
    numbers: NDArray[np.int64]


class Sample:
    """Reads one day at a time, so that memory follows the sample and not the log."""

    def __init__(self, days: Iterable[pl.DataFrame], seed: int) -> None:
        self.seed = stream_of(seed, "pctr")
        random = np.random.default_rng(self.seed)
        self.rows = 0
        self.days: list[date] = []
        kept = []
        for day in days:
            self.rows += day.height
            self.days.extend(day["time_ms"].head(1).cast(pl.Datetime("ms")).dt.date())
            kept.append(_thinned(day, random))
        empty = pl.DataFrame(schema={"clicked": pl.Boolean, "weight": pl.Float64})
        self.table = pl.concat(kept).sort("time_ms", maintain_order=True) if kept else empty
        self.clicked: NDArray[np.bool_] = self.table["clicked"].to_numpy()
        # Each day is thinned at its own rate. A click keeps its day's weight too, for the odds of that day.
        self.thinning: NDArray[np.float64] = self.table["weight"].to_numpy()
        self.weights = np.where(self.clicked, 1.0, self.thinning)
        self.clicks = int(self.clicked.sum())

    def later(self) -> NDArray[np.bool_]:
        """The end of the sample, which judges what was learned from the rest. Both parts have clicks."""
        earlier_clicks = min(round(self.clicks * (1 - LATER_SHARE_OF_CLICKS)), self.clicks - 1)
        last_earlier_click = int(np.flatnonzero(self.clicked)[earlier_clicks - 1])
        return np.arange(len(self.clicked)) > last_earlier_click

    def categories(self, feature: Feature) -> Categories:
        values, places = distinct_values(self.table, feature.field)
        column = pl.Series("name", [feature.category(value) for value in values], pl.String).gather(places)
        counts = column.drop_nulls().value_counts().sort(["count", "name"], descending=[True, False])
        names = counts["name"].head(MAX_CATEGORIES)
        numbers = column.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64)
        return Categories(names.to_list(), numbers.fill_null(len(names)).to_numpy())


def _thinned(day: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    keep = day["clicked"].to_numpy().copy()
    unclicked = np.flatnonzero(~keep)
    wanted = min(max(UNCLICKED_PER_CLICK * int(keep.sum()), MIN_UNCLICKED_PER_DAY), MAX_UNCLICKED_PER_DAY)
    keep[random.choice(unclicked, min(wanted, len(unclicked)), replace=False)] = True
    kept = day.select(LOG_COLUMNS).filter(keep).cast(dict.fromkeys(TEXT_FIELDS, pl.String))
    return kept.with_columns(weight=pl.lit(max(len(unclicked) / wanted, 1.0)))
