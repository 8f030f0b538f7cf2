"""Seeded synthetic logs in the raw layout, shaped like iPinYou's advertiser 1458.

A day depends only on the seed and its index. Its true CTRs go to a side file, never into the log.
"""

import shutil
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MICROS_PER_CPM
from replay.logs.inventory import inventory, random_hex
from replay.logs.layouts import CLICK_ROW, IMPRESSION_ROW, RAW_FIELDS, SYNTHETIC_KEYPAGE
from replay.logs.sources import truth_beside
from replay.logs.table import DayTotals, complete, in_time_order, start_ms, sum_totals

FIRST_DAY = date(2013, 6, 6)
ADVERTISER = "9999"
ROWS_PER_DAY = 434_000
MEAN_CTR = 0.0008
LOGGED_BID = 300

MAX_DAYS = 366
MAX_ROWS_PER_DAY = 5_000_000
BYTES_PER_ROW = 360

HOURLY_TRAFFIC = (
    45,
    21,
    13,
    12,
    8,
    8,
    10,
    20,
    30,
    39,
    57,
    61,
    60,
    61,
    63,
    59,
    61,
    59,
    59,
    59,
    57,
    58,
    68,
    52,
)
# The price of an auction that the floor does not decide: share of such auctions at or under it.
OPEN_PRICES = {4: 0.008, 10: 0.075, 20: 0.19, 30: 0.28, 50: 0.43, 70: 0.59, 100: 0.73, 150: 0.865, 200: 0.925}
OPEN_PRICES |= {250: 0.974, LOGGED_BID: 0.9995}
# Above this a floor nearly always sets the price, which is what makes the price histogram spiky.
HIGH_FLOOR = 5
SHARE_AT_HIGH_FLOOR = 0.93


def synthetic_day(
    day_index: int, *, rows: int, seed: int, price_scale: float = 1.0, ctr: float = MEAN_CTR
) -> pl.DataFrame:
    """The log table that `generate` writes for this day, with `true_ctr`."""
    _check(day_index + 1, rows, seed, [price_scale], ctr)
    return in_time_order(_logged_day(day_index, rows, seed, price_scale, ctr).drop("url"))


def generate(
    folder: Path,
    *,
    days: int = 7,
    rows_per_day: int = ROWS_PER_DAY,
    seed: int = 0,
    price_scale: Sequence[float] = (),
    ctr: float = MEAN_CTR,
    on_day: Callable[[int], None] = lambda days_done: None,
) -> DayTotals:
    """`price_scale` has a factor per day for prices and floors. Days beyond its end take 1."""
    _check(days, rows_per_day, seed, price_scale, ctr)
    if len(price_scale) > days:
        raise InputError(
            f"price scale has {len(price_scale)} factors for {days} days; give one a day at most"
        )
    folder.mkdir(parents=True, exist_ok=True)
    _refuse_to_mix(folder)
    if (needed := days * rows_per_day * BYTES_PER_ROW) > shutil.disk_usage(folder).free:
        raise InputError(f"{folder}: no room for {needed / 1e9:.1f} GB of logs; ask for fewer days or rows")
    totals = []
    # Files appear only once all are whole, so an interrupted run leaves nothing that passes for a log.
    with TemporaryDirectory(prefix=".generating-", dir=folder) as staging:
        for index in range(days):
            scale = price_scale[index] if index < len(price_scale) else 1.0
            table = _logged_day(index, rows_per_day, seed, scale, ctr)
            _write_day(Path(staging), FIRST_DAY + timedelta(days=index), table, round(LOGGED_BID * scale))
            totals.append(DayTotals(len(table), *table.select(pl.sum("clicked", "price_micros")).row(0)))
            # Otherwise two days are in memory while the next one is made.
            del table
            on_day(index + 1)
        _refuse_to_mix(folder)
        for path in Path(staging).iterdir():
            path.rename(folder / path.name)
    return sum_totals(totals)


def _check(days: int, rows: int, seed: int, price_scale: Sequence[float], ctr: float) -> None:
    limits = [
        ("days", days, 1, MAX_DAYS),
        ("rows per day", rows, 1, MAX_ROWS_PER_DAY),
        ("seed", seed, 0, 2**64 - 1),
        ("ctr", ctr, 0.00001, 0.2),
        *(("price scale", scale, 0.01, 100) for scale in price_scale),
    ]
    for name, value, low, high in limits:
        if not low <= value <= high:
            raise InputError(f"{name} is {value}; give a number from {low:,} to {high:,}")


def _refuse_to_mix(folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        if path.name.lower().startswith(("imp.", "clk.", "truth.")):
            raise InputError(f"{folder} already holds {path.name}; name a folder without logs in it")


def _logged_day(day_index: int, rows: int, seed: int, price_scale: float, ctr: float) -> pl.DataFrame:
    """A day's auctions in the order of logging, which lags their time by up to two seconds."""
    rng = np.random.default_rng([seed, day_index])
    stock = inventory()
    drifted = stock.slots.with_columns(
        pl.col("share") * rng.lognormal(0, 0.12, len(stock.slots)),
        pl.col("appeal") + rng.normal(0, 0.1, len(stock.slots)),
    )
    slots, devices, places = (_draw(rng, table, rows) for table in (drifted, stock.devices, stock.places))
    offset_ms = _times_of_day(rng, rows)
    # Rival bidders know something about the user that the request does not tell.
    interest = rng.normal(size=rows)

    evening = np.cos(2 * np.pi * (offset_ms / HOUR_MS - 20) / 24)
    appeal = (slots["appeal"] + devices["appeal"] + places["appeal"]).to_numpy()
    weight = np.exp(appeal + 0.15 * evening + 0.25 * interest)
    true_ctr = np.minimum(weight / weight.mean() * ctr * rng.lognormal(0, 0.05), 0.9)
    floor = slots["floor"].to_numpy()
    price = _prices(rng, floor, slots["dearness"].to_numpy(), interest)

    table = pl.DataFrame(
        {
            "time_ms": start_ms(FIRST_DAY) + day_index * DAY_MS + offset_ms,
            "request_id": random_hex(rng, rows, 32),
            "price_micros": np.rint(price * price_scale).astype(np.int64) * MICROS_PER_CPM,
            "floor_micros": np.rint(floor * price_scale).astype(np.int64) * MICROS_PER_CPM,
            "clicked": rng.random(rows) < true_ctr,
            "true_ctr": true_ctr,
            "tags": stock.tags.gather(rng.integers(len(stock.tags), size=rows)),
            "user_id": random_hex(rng, rows, 14),
            "url": random_hex(rng, rows, 32),
            "ip": rng.integers(1 << 16, size=rows),
        }
    ).with_columns(
        *slots.drop("share", "appeal", "dearness", "floor"),
        devices["user_agent"],
        *places.select("region", "city"),
        advertiser=pl.lit(ADVERTISER),
        ip=pl.format("10.{}.{}.*", pl.col("ip") // 256, pl.col("ip") % 256),
    )
    return complete(table)


def _draw(rng: np.random.Generator, choices: pl.DataFrame, rows: int) -> pl.DataFrame:
    share = choices["share"].to_numpy()
    counts = rng.multinomial(rows, share / share.sum())
    return choices[rng.permutation(np.repeat(np.arange(len(choices)), counts))]


def _times_of_day(rng: np.random.Generator, rows: int) -> NDArray[np.int64]:
    traffic = np.cumsum([0, *(HOURLY_TRAFFIC * rng.lognormal(0, 0.08, 24))])
    logged_ms = np.interp(np.sort(rng.random(rows)), traffic / traffic[-1], np.arange(25) * HOUR_MS)
    return np.abs(logged_ms - rng.uniform(0, 2_000, rows)).astype(np.int64)


def _prices(
    rng: np.random.Generator,
    floor: NDArray[np.int64],
    dearness: NDArray[np.float64],
    interest: NDArray[np.float64],
) -> NDArray[np.float64]:
    score = 0.45 * dearness + 0.3 * interest + rng.normal(rng.normal(0, 0.06), 0.84, len(floor))
    open_price = np.interp(score, list(map(NormalDist().inv_cdf, OPEN_PRICES.values())), list(OPEN_PRICES))
    beats_floor = rng.random(len(floor)) > SHARE_AT_HIGH_FLOOR
    price = np.where(floor > HIGH_FLOOR, floor + beats_floor * open_price / 2, open_price)
    return price.clip(floor, LOGGED_BID).round().astype(np.float64)


def _write_day(folder: Path, day: date, table: pl.DataFrame, logged_bid: int) -> None:
    time_ms = pl.col("time_ms")
    clock = time_ms % DAY_MS // HOUR_MS * 10**7 + time_ms // 60_000 % 60 * 10**5 + time_ms % 60_000
    rows = table.with_columns(
        time=pl.lit(int(f"{day:%Y%m%d}") * 10**9, pl.Int64) + clock,
        logtype=pl.lit(IMPRESSION_ROW),
        url_id=None,
        floor=pl.col("floor_micros") // MICROS_PER_CPM,
        price=pl.col("price_micros") // MICROS_PER_CPM,
        logged_bid=logged_bid,
        creative=pl.format("synthetic_{}x{}", "width", "height"),
        keypage=pl.lit(SYNTHETIC_KEYPAGE),
    )
    clicks = rows.filter("clicked").with_columns(logtype=pl.lit(CLICK_ROW))
    for kind, lines in (("imp", rows), ("clk", clicks)):
        lines.select(RAW_FIELDS).write_csv(
            folder / f"{kind}.{day:%Y%m%d}.txt",
            separator="\t",
            include_header=False,
            null_value="null",
            quote_style="never",
        )
    truth = truth_beside(folder / f"imp.{day:%Y%m%d}.txt")
    table.select("request_id", "true_ctr").write_parquet(truth, compression="lz4", statistics=False)
