"""The log table, which every layout becomes. A column is null where a layout has nothing to put in it."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from exchange.openrtb.clock import DAY_MS

EPOCH = date(1970, 1, 1)

TEXT_FEATURES = (
    *("domain", "slot", "region", "city", "exchange", "format", "visibility"),
    *("user_agent", "tags", "ip", "user_id"),
)
SCHEMA = pl.Schema(
    {
        # The log's own clock, read as if it were UTC, so days and hours are the ones that the log states.
        "time_ms": pl.Int64(),
        "request_id": pl.String(),
        "advertiser": pl.String(),
        "price_micros": pl.Int64(),
        "floor_micros": pl.Int64(),
        "clicked": pl.Boolean(),
        "pctr": pl.Float64(),
        "true_ctr": pl.Float64(),
        "width": pl.Int32(),
        "height": pl.Int32(),
        **dict.fromkeys(TEXT_FEATURES, pl.String()),
    }
)


class DayTotals(NamedTuple):
    rows: int
    clicks: int
    price_micros: int


def sum_totals(totals: Iterable[DayTotals]) -> DayTotals:
    return DayTotals(*map(sum, zip((0, 0, 0), *totals, strict=True)))


def start_ms(day: date) -> int:
    return (day - EPOCH).days * DAY_MS


def day_of(time_ms: int) -> date:
    return EPOCH + timedelta(days=time_ms // DAY_MS)


def complete(table: pl.DataFrame) -> pl.DataFrame:
    """The log table's columns in their order, then any others."""
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in table]
    return table.with_columns(absent).select(*SCHEMA, pl.exclude(*SCHEMA))


def in_time_order(table: pl.DataFrame) -> pl.DataFrame:
    """Rows of the same millisecond keep their order."""
    if table["time_ms"].is_sorted():
        return table
    # Logs are nearly in order, which numpy's stable sort turns to account and polars' does not.
    return table.rechunk()[table["time_ms"].to_numpy().argsort(kind="stable")]
