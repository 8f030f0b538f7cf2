"""Stores the rows of a log by day, in time order, as they stream in.

Most logs are nearly in order. So rows are written out early, a sorted part at a time, and only the latest
wait for stragglers. That keeps memory small and warm. If a day's parts overlap after all, they are merged.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from exchange.openrtb.clock import DAY_MS
from replay.logs.table import DayTotals, day_of, in_time_order, sum_totals

MAX_HELD_ROWS = 80_000
WAITING_SHARE = 0.1
ROW_GROUP_ROWS = 32_768
PAGE_BYTES = 16 << 20


class StoredDay(Struct):
    # In time order.
    files: list[str]
    # By advertiser, which is "" where the log names none.
    totals: dict[str, DayTotals]


class _Part(NamedTuple):
    file: str
    first_ms: int
    last_ms: int
    totals: dict[str, DayTotals]


def scan(folder: Path, files: Sequence[str]) -> pl.LazyFrame:
    return pl.scan_parquet([folder / file for file in files], glob=False, hive_partitioning=False)


class DayWriter:
    def __init__(self, folder: Path) -> None:
        self.rows = 0
        self._folder = folder
        self._held: defaultdict[date, list[pl.DataFrame]] = defaultdict(list)
        self._parts: defaultdict[date, list[_Part]] = defaultdict(list)

    def add(self, block: pl.DataFrame) -> None:
        day_numbers = block["time_ms"] // DAY_MS
        pieces = [block]
        if day_numbers.min() != day_numbers.max():
            pieces = block.with_columns(day=day_numbers).partition_by("day", include_key=False)
        for piece in pieces:
            self._held[day_of(piece["time_ms"][0])].append(piece)
        self.rows += len(block)
        if sum(len(piece) for held in self._held.values() for piece in held) > MAX_HELD_ROWS:
            self._flush(open_day=day_of(block["time_ms"][-1]))

    def finish(self) -> dict[date, StoredDay]:
        self._flush(open_day=None)
        return {day: self._stored(day, parts) for day, parts in sorted(self._parts.items())}

    def _flush(self, open_day: date | None) -> None:
        held, self._held = self._held, defaultdict(list)
        for day, pieces in held.items():
            table = in_time_order(pl.concat(pieces))
            if day == open_day and (waiting := int(len(table) * WAITING_SHARE)):
                # A filter copies the rows, where a slice would keep all of the table's text in memory.
                late = pl.int_range(pl.len()) >= len(table) - waiting
                table, self._held[day] = table[:-waiting], [table.filter(late)]
            parts = self._parts[day]
            parts.append(self._write(f"{day}.{len(parts)}.parquet", table))

    def _write(self, file: str, table: pl.DataFrame) -> _Part:
        # Most of the bytes are random ids, which a compressor spends time on and cannot shrink.
        table.write_parquet(
            self._folder / file,
            compression="uncompressed",
            statistics=False,
            row_group_size=ROW_GROUP_ROWS,
            data_page_size=PAGE_BYTES,
        )
        sums = table.group_by(pl.col("advertiser").fill_null("")).agg(
            pl.len(), pl.col("clicked", "price_micros").sum()
        )
        totals = {name: DayTotals(*figures) for name, *figures in sums.iter_rows()}
        return _Part(file, table["time_ms"][0], table["time_ms"][-1], totals)

    def _stored(self, day: date, parts: Sequence[_Part]) -> StoredDay:
        files = [part.file for part in parts]
        if any(later.first_ms < earlier.last_ms for earlier, later in pairwise(parts)):
            merged = self._write(f"{day}.parquet", in_time_order(scan(self._folder, files).collect()))
            for file in files:
                (self._folder / file).unlink()
            return StoredDay([merged.file], merged.totals)
        names = {name for part in parts for name in part.totals}
        totals = {
            name: sum_totals(part.totals[name] for part in parts if name in part.totals) for name in names
        }
        return StoredDay(files, totals)
