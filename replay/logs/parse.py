"""Parses a log's files into a folder: its days as Parquet, and an index of their totals and oddities."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from msgspec import Struct

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from replay.logs.ahead import ahead
from replay.logs.cells import Cells, read_cells
from replay.logs.days import DayWriter, StoredDay
from replay.logs.detect import REQUESTS, LogFile
from replay.logs.layouts import CLICK_ROW
from replay.logs.requests import read_requests
from replay.logs.sources import DATE_IN_NAME, truth_beside
from replay.logs.table import complete, start_ms
from replay.logs.values import check_logtype, values_of

# Files without timestamps become one day each, from this made-up date on.
FIRST_UNDATED_DAY = date(2000, 1, 1)
CLICK_KEY = ["request_id", "creative"]


class Index(Struct):
    days: dict[date, StoredDay]
    oddities: dict[str, int]
    has_truth: bool


def date_in_name(file: LogFile) -> date | None:
    found = DATE_IN_NAME.search(file.path.name)
    try:
        return date.fromisoformat(found[0]) if found and found[0].startswith("20") else None
    except ValueError:
        return None


def parse_into(folder: Path, files: Sequence[LogFile]) -> Index:
    oddities: Counter[str] = Counter(title_lines=sum(file.title_lines for file in files))
    clicks = _Clicks(
        [cells for file in files if file.logtype == CLICK_ROW for cells in _checked(file, oddities)]
    )
    days = DayWriter(folder)
    spare_day = FIRST_UNDATED_DAY
    has_truth = True
    for file in files:
        if file.logtype == CLICK_ROW:
            continue
        blocks = read_requests(file) if file.layout == REQUESTS else _auctions(file, clicks, oddities)
        if not file.has("time"):
            blocks = _spread_over(date_in_name(file) or spare_day, list(blocks))
            spare_day += timedelta(days=1)
        truth = _truth(file)
        for block in ahead(blocks, "parsing"):
            if truth is not None:
                block = truth.attach(block)
            has_truth &= "true_ctr" in block and not block["true_ctr"].has_nulls()
            days.add(_with_defaults(block, days.rows))
    oddities["unmatched_clicks"] = clicks.unmatched()
    return Index(days.finish(), dict(+oddities), has_truth)


def _with_defaults(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
    defaults = {
        "request_id": pl.int_range(first_row, first_row + len(block)).cast(pl.String),
        "floor_micros": pl.lit(0, pl.Int64),
        "clicked": pl.lit(False),
    }
    block = complete(block)
    return block.with_columns(
        pl.col(name).fill_null(default) for name, default in defaults.items() if block[name].has_nulls()
    )


def _checked(file: LogFile, oddities: Counter[str]) -> Iterator[Cells]:
    for cells in read_cells(file):
        oddities["blank_rows"] += cells.blank_rows
        if file.logtype:
            check_logtype(cells)
        if len(cells.text):
            yield cells


class _Clicks:
    """Click rows, and which of them have met their impression."""

    def __init__(self, blocks: Sequence[Cells]) -> None:
        self._rows = Counter(key for cells in blocks for key in cells.text.select(CLICK_KEY).iter_rows())
        self._ids = pl.Series([request_id for request_id, _ in self._rows], dtype=pl.String).implode()
        self._matched: set[tuple[str, str]] = set()

    def mark(self, impressions: pl.DataFrame) -> pl.Series:
        clicked = impressions["request_id"].is_in(self._ids)
        candidates = clicked.arg_true()
        keys = list(impressions.select(CLICK_KEY)[candidates].iter_rows())
        self._matched.update(keys)
        return clicked.scatter(candidates, [key in self._rows for key in keys]) if keys else clicked

    def unmatched(self) -> int:
        return sum(count for key, count in self._rows.items() if key not in self._matched)


def _auctions(file: LogFile, clicks: _Clicks, oddities: Counter[str]) -> Iterator[pl.DataFrame]:
    last_ms = 0
    for cells in _checked(file, oddities):
        block = values_of(cells)
        if file.logtype:
            block = block.with_columns(clicked=clicks.mark(cells.text))
        if file.has("time"):
            times = block["time_ms"]
            oddities["out_of_order"] += int((times < times.shift(fill_value=last_ms)).sum())
            last_ms = times[-1]
        if file.has("price") and file.has("logged_bid"):
            bid = block["logged_bid_micros"]
            oddities["price_above_bid"] += int(((block["price_micros"] > bid) & (bid > 0)).sum())
        yield block.drop("logged_bid_micros", strict=False)


def _spread_over(day: date, blocks: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Spaces rows evenly in file order: over the day, or over their hour if they state one."""
    if not blocks:
        return
    table = pl.concat(blocks)
    position = pl.int_range(pl.len(), dtype=pl.Int64)
    if "hour" in table:
        offset_ms = pl.col("hour") * HOUR_MS + (position * HOUR_MS // pl.len()).over("hour")
    else:
        offset_ms = position * DAY_MS // pl.len()
    yield table.with_columns(time_ms=offset_ms + start_ms(day)).drop("hour", strict=False)


class _Truth:
    """A generated file's true CTRs. They are in its order, unless someone has cut or shuffled the file."""

    def __init__(self, path: Path) -> None:
        try:
            self._table = pl.read_parquet(path, columns=["request_id", "true_ctr"], glob=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path}: damaged; remove it, or generate the log again") from error
        self._position = 0

    def attach(self, block: pl.DataFrame) -> pl.DataFrame:
        beside = self._table.slice(self._position, len(block))
        self._position += len(block)
        if beside["request_id"].equals(block["request_id"]):
            return block.with_columns(beside["true_ctr"])
        return block.join(self._table, on="request_id", how="left", maintain_order="left")


def _truth(file: LogFile) -> _Truth | None:
    path = truth_beside(file.path)
    return _Truth(path) if file.synthetic and path.is_file() else None
