"""Sums earlier days, or a file of totals, into the History that seats start from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidder.history import TOP_PRICE, Count, History
from exchange.openrtb.clock import HOUR_MS, HOURS
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MICROS_PER_CPM

HISTORY_COLUMNS = ("time_ms", "price_micros", "clicked", "pctr")
# About what a tenth of a day's spend buys.
BOUGHT_SHARE = 0.25
# Each hour's spend per auction is drawn toward the day's by this many auctions, so thin hours add no noise.
USUAL_AUCTIONS = 2000
# A day is whole if its traffic spans this share of the hours of the longest.
WHOLE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class DaySums:
    """All that History needs of one day, so that a walk through the days reads each only once."""

    clicks: int
    pctr: float
    price_micros: int
    top_price_micros: int
    hourly: NDArray[np.int64]
    price_counts: NDArray[np.int64]

    @property
    def hours(self) -> int:
        """From its first auction's hour to its last one's."""
        return len(np.trim_zeros(self.hourly))


class TrainingTotals(msgspec.Struct):
    """The `info.json` that comes with scored logs. Costs are sums of CPMs."""

    imp_train: Annotated[int, msgspec.Meta(gt=0, le=10**15)]
    clk_train: Count
    cost_train: Annotated[float, msgspec.Meta(ge=0, le=1e18)]
    price_counter_train: Annotated[tuple[Count, ...], msgspec.Meta(max_length=TOP_PRICE + 1)] = ()


def sums_of(day: pl.DataFrame) -> DaySums:
    prices = day["price_micros"].drop_nulls().to_numpy()
    return DaySums(
        clicks=int(day["clicked"].sum()),
        pctr=float(day["pctr"].sum()),
        price_micros=int(prices.sum()),
        top_price_micros=int(prices.max(initial=0)),
        hourly=np.bincount(day["time_ms"].to_numpy() // HOUR_MS % HOURS, minlength=HOURS),
        price_counts=np.bincount(np.minimum(prices // MICROS_PER_CPM, TOP_PRICE), minlength=TOP_PRICE + 1),
    )


def history_of(days: Iterable[DaySums], *, ctr_from_pctr: bool = False, hours: int = 0) -> History:
    """The average CTR is clicks over impressions. The mean pCTR stands in if asked for, or with no click.

    `hours` is how many the coming day's traffic spans, if that is known.
    """
    days = [day for day in days if day.hourly.any()]
    if not days:
        return History()
    price_counts = np.sum([day.price_counts for day in days], axis=0)
    rows, priced = sum(int(day.hourly.sum()) for day in days), int(price_counts.sum())
    clicks, pctr = sum(day.clicks for day in days), sum(day.pctr for day in days)
    mean_price = sum(day.price_micros for day in days) / MICROS_PER_CPM / max(priced, 1)
    history = _history(
        rows,
        (pctr or clicks) if ctr_from_pctr else (clicks or pctr),
        mean_price,
        max(day.top_price_micros for day in days) / MICROS_PER_CPM,
        tuple(price_counts.tolist()) if priced else (),
    )
    if not (whole := [day.hourly for day in whole_days(days, hours)]):
        return history
    per_day, hourly = float(np.median(np.sum(whole, axis=1))), tuple(np.sum(whole, axis=0).tolist())
    return msgspec.structs.replace(history, auctions_per_day=per_day, hourly=hourly)


def whole_days(days: Sequence[DaySums], hours: int = 0) -> list[DaySums]:
    """Where a log starts or stops within a day, the missing hours would pass for hours with no traffic."""
    longest = max(hours, *(day.hours for day in days))
    return [day for day in days if day.hours >= WHOLE_SHARE * longest]


def hourly_spend(day: pl.DataFrame, pctr: NDArray[np.float64]) -> tuple[int, ...] | None:
    """`History.hourly_spend`, from an earlier day that is scored as the coming one will be.

    The buyer takes the auctions with the lowest cost per expected click.
    """
    if day["price_micros"].has_nulls():
        return None
    cost = np.maximum(day["price_micros"].to_numpy(), day["floor_micros"].to_numpy()) / MICROS_PER_CPM
    per_click = cost / np.maximum(pctr, 1e-12)
    bought = per_click <= np.quantile(per_click, BOUGHT_SHARE)
    hour = day["time_ms"].to_numpy() // HOUR_MS % HOURS
    traffic = np.bincount(hour, minlength=HOURS)
    spend = np.bincount(hour[bought], cost[bought], HOURS)
    per_auction = (spend + USUAL_AUCTIONS * spend.sum() / len(day)) / (traffic + USUAL_AUCTIONS)
    return tuple(round(amount) for amount in per_auction * traffic)


def read_totals(path: Path) -> History:
    try:
        totals = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=TrainingTotals)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}: {error}; a totals file has imp_train, clk_train, cost_train and price_counter_train"
        ) from None
    if totals.clk_train > totals.imp_train:
        raise InputError(f"{path}: clk_train is {totals.clk_train}; it cannot be above imp_train")
    counts = totals.price_counter_train
    top_price = max((price for price, count in enumerate(counts) if count), default=0)
    return _history(
        totals.imp_train, totals.clk_train, totals.cost_train / totals.imp_train, top_price, counts
    )


def _history(
    rows: int, clicks: float, mean_price: float, top_price: float, counts: tuple[int, ...]
) -> History:
    """The priors fill in for whatever the days do not show."""
    prior = History()
    return History(
        avg_ctr=max(clicks / rows, 1e-9) if clicks else prior.avg_ctr,
        impressions=rows if clicks else 0,
        mean_price=max(mean_price, 1e-6) if mean_price else prior.mean_price,
        # iPinYou logged with a fixed high bid, and the top price paid shows what it was.
        ratio=top_price / mean_price if top_price and mean_price else prior.ratio,
        price_counts=counts,
    )
