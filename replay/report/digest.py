"""A replay's records, reduced in one streaming pass to what its charts need, however many there are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MICROS_PER_CPM
from replay.run_folder import RunFolder

SLOT_MS = 5 * 60 * 1000
# Prices, pCTRs and latencies are counted in bins this much apart, in natural logarithm: 0.5%.
LOG_STEP = 0.005
# Stands for zero, which has no logarithm.
SMALLEST = 1e-9


@dataclass(frozen=True)
class Histogram:
    values: NDArray[np.float64]
    counts: NDArray[np.float64]

    @classmethod
    def of(cls, bins: pl.DataFrame, count: str = "count") -> Self:
        bins = bins.filter(pl.col(count) > 0).sort("value")
        return cls(bins["value"].cast(pl.Float64).to_numpy(), bins[count].cast(pl.Float64).to_numpy())

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def quantile(self, share: float) -> float | None:
        if not self.total:
            return None
        # The nearest rank, as in the HDR histograms behind a load test's summary.
        rank = max(1, int(share * self.total + 0.5))
        return float(self.values[np.searchsorted(self.counts.cumsum(), rank)])


@dataclass(frozen=True)
class SeatDigest:
    # slot_ms, spend_nanos and clicks, for each five minutes that had an auction, in order.
    timeline: pl.DataFrame
    # In CPM. The market's prices are those of every auction, whether the seat bid or not.
    market: Histogram
    bids: Histogram
    # count, clicks and expected clicks of the seat's wins, in order of pCTR.
    calibration: pl.DataFrame
    latency_ms: Histogram


def collect(*queries: pl.LazyFrame) -> list[pl.DataFrame]:
    return pl.collect_all(queries, engine="streaming")


def scan_records(folder: RunFolder) -> pl.LazyFrame:
    parts = sorted(folder.records.glob("[!.]*.parquet"))
    if not parts:
        raise InputError(f"{folder.records} has no records; pass the whole folder of a finished run")
    return pl.scan_parquet(parts, glob=False)


def digest(folder: RunFolder) -> dict[str, SeatDigest]:
    summary = folder.summary()
    seats = [seat["name"] for seat in summary["seats"]]
    records = scan_records(folder)
    timelines, market, bids, calibration, latency = collect(
        records.group_by("seat", slot_ms=pl.col("time_ms") // SLOT_MS * SLOT_MS)
        .agg(auctions=pl.len(), spend_nanos=pl.sum("paid_micros"), clicks=pl.sum("clicked"))
        .sort("slot_ms"),
        binned(records.filter(seat=seats[0]), pl.col("market_micros") / MICROS_PER_CPM),
        binned(records, pl.col("bid_micros") / MICROS_PER_CPM, "seat"),
        binned(
            records.filter("won"), pl.col("pctr"), "seat", clicks=pl.sum("clicked"), expected=pl.sum("pctr")
        ),
        binned(records, pl.col("latency_ms"), "seat"),
    )
    recorded = timelines["auctions"].sum() // len(seats)
    if recorded != summary["auctions"]:
        raise InputError(
            f"{folder.records} has the records of {recorded:,} auctions, not {summary['auctions']:,}; "
            "pass the whole folder of a finished run"
        )
    return {
        seat: SeatDigest(
            timelines.filter(seat=seat),
            Histogram.of(market),
            Histogram.of(bids.filter(seat=seat)),
            calibration.filter(seat=seat).sort("value"),
            Histogram.of(latency.filter(seat=seat)),
        )
        for seat in seats
    }


def binned(records: pl.LazyFrame, value: pl.Expr, *keys: str, **sums: pl.Expr) -> pl.LazyFrame:
    """Each bin's `count`. Its `value` is the largest in it, so that whole prices and maxima stay exact."""
    log_bin = (pl.col("value").clip(SMALLEST).log() / LOG_STEP).cast(pl.Int32)
    return (
        records.with_columns(value=value)
        .filter(pl.col("value").is_not_null())
        .group_by(*keys, bin=log_bin)
        .agg(count=pl.len(), value=pl.max("value"), **sums)
    )
