"""What `bidlab data inspect` says about a log."""

from collections import Counter
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from exchange.openrtb.money import to_cpm, to_money
from replay.logs.log import Log
from replay.logs.table import DayTotals, sum_totals

FORMAT_VERSION = 1
QUANTILES = {"min": 0.0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99, "max": 1.0}
ODDITIES = {
    "unmatched_clicks": "click rows that match no impression",
    "out_of_order": "rows earlier than the row before them",
    "price_above_bid": "prices above the logged bid",
    "price_at_floor": "prices equal to the floor",
    "price_below_floor": "prices under the floor",
    "price_zero": "prices of zero",
    "repeated_ids": "rows with the id of another row of that day",
    "garbled_text": "rows with bytes that are not UTF-8",
    "blank_rows": "blank rows, skipped",
    "title_lines": "title lines, skipped",
}
FEATURE_TEXT = ("domain", "slot", "region", "city", "user_agent")


class Figures(Struct, kw_only=True):
    """`spend` and `mean_price` are None in a log without prices."""

    rows: int
    clicks: int
    ctr: float
    spend: float | None
    mean_price: float | None


class DayFigures(Figures):
    day: date


class AdvertiserFigures(Figures):
    advertiser: str


class Description(Figures, kw_only=True):
    version: int = FORMAT_VERSION
    layout: str
    synthetic: bool
    dated: bool
    has_features: bool
    has_pctr: bool
    files: list[str]
    unread_columns: list[str]
    days: list[DayFigures]
    advertisers: list[AdvertiserFigures]
    prices: dict[str, float]
    oddities: dict[str, int]


def describe(log: Log) -> Description:
    oddities = Counter(log.oddities)
    price_counts = []
    for day in log.days:
        table = log.day(day, ["request_id", "price_micros", "floor_micros", *FEATURE_TEXT])
        oddities.update(_oddities_in(table))
        price_counts.append(table["price_micros"].drop_nulls().value_counts())
    by_day = {day: log.totals(day) for day in log.days}
    return Description(
        **_figures(sum_totals(by_day.values()), log),
        layout=log.layout,
        synthetic=log.synthetic,
        dated=log.dated,
        has_features=log.has_features,
        has_pctr=log.has_pctr,
        files=[str(file.path) for file in log.files],
        unread_columns=log.unread_columns,
        days=[DayFigures(day=day, **_figures(totals, log)) for day, totals in by_day.items()],
        advertisers=[
            AdvertiserFigures(advertiser=name, **_figures(totals, log))
            for name, totals in log.advertiser_totals().items()
        ],
        prices=_quantiles(pl.concat(price_counts)) if log.has_prices else {},
        oddities={name: oddities[name] for name in ODDITIES},
    )


def _figures(totals: DayTotals, log: Log) -> dict[str, Any]:
    return {
        "rows": totals.rows,
        "clicks": totals.clicks,
        "ctr": totals.clicks / totals.rows,
        "spend": to_money(totals.price_micros) if log.has_prices else None,
        "mean_price": to_cpm(totals.price_micros) / totals.rows if log.has_prices else None,
    }


def _oddities_in(table: pl.DataFrame) -> dict[str, int]:
    price, floor = pl.col("price_micros"), pl.col("floor_micros")
    return table.select(
        price_at_floor=((price == floor) & (floor > 0)).sum(),
        price_below_floor=(price < floor).sum(),
        price_zero=(price == 0).sum(),
        repeated_ids=pl.len() - pl.col("request_id").n_unique(),
        garbled_text=pl.any_horizontal(pl.col(FEATURE_TEXT).str.contains("\ufffd", literal=True)).sum(),
    ).row(0, named=True)


def _quantiles(counts: pl.DataFrame) -> dict[str, float]:
    prices, weights = counts.to_numpy().T
    found = np.quantile(prices, list(QUANTILES.values()), weights=weights, method="inverted_cdf")
    return dict(zip(QUANTILES, map(to_cpm, found.tolist()), strict=True))
