"""A log in any layout, read a day at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TypeVar

import msgspec
import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs import cache
from replay.logs.days import scan
from replay.logs.detect import REQUESTS, LogFile
from replay.logs.layouts import CLICK_ROW
from replay.logs.parse import Index, date_in_name, parse_into
from replay.logs.selection import log_files
from replay.logs.sources import truth_beside
from replay.logs.table import SCHEMA, DayTotals, sum_totals

logger = logging.getLogger(__name__)

T = TypeVar("T")
INDEX_FILE = "index.json"
# Parsing less than this is over before anyone wonders what the wait is for.
ANNOUNCED_BYTES = 50_000_000


def open_log(
    paths: Sequence[str | Path], *, advertiser: str | None = None, columns: Mapping[str, str] | None = None
) -> "Log":
    """`columns` maps our field names to the headings of a user's own table."""
    return Log(log_files(paths, columns or {}), advertiser)


class Log:
    def __init__(self, files: Sequence[LogFile], advertiser: str | None) -> None:
        auctions = [file for file in files if file.logtype != CLICK_ROW]
        self.files = files
        self.advertiser = advertiser
        self.layout = " + ".join(sorted({file.layout.name for file in auctions}))
        self.synthetic = any(file.synthetic for file in auctions)
        self.has_features = auctions[0].has_features
        self.has_pctr = auctions[0].has("pctr")
        self.has_prices = auctions[0].has("price")
        self.has_bodies = auctions[0].layout == REQUESTS
        # False when dates are made up, because neither the rows nor the file names have any.
        self.dated = all(file.has("time") or date_in_name(file) for file in auctions)
        self.unread_columns = list(dict.fromkeys(name for file in auctions for name in file.unread_columns))
        if self.unread_columns and self.layout != "tutorial":
            logger.info("Columns not read: %s. Map any with --columns.", ", ".join(self.unread_columns[:30]))
            if not self.dated:
                logger.info("No column was read as the time, so each file counts as one day.")
        # Changes whenever the files do, so it can key what is derived from them.
        self.digest = self._digest()

        self._folder = cache.cached_folder(self.digest, self._parse)
        index = self._read(lambda folder: msgspec.json.decode((folder / INDEX_FILE).read_bytes(), type=Index))
        self.has_truth = index.has_truth
        self.oddities = index.oddities
        self._stored = index.days
        self._totals = self._chosen({day: stored.totals for day, stored in index.days.items()})
        self.days = sorted(self._totals)

    def totals(self, day: date) -> DayTotals:
        return sum_totals(self._totals[day].values())

    @property
    def day_totals(self) -> dict[date, DayTotals]:
        return {day: self.totals(day) for day in self.days}

    def advertiser_totals(self) -> dict[str, DayTotals]:
        days = self._totals.values()
        names = sorted({name for day in days for name in day if name})
        return {name: sum_totals(day[name] for day in days if name in day) for name in names}

    def day(self, day: date, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The day's rows of the log table, in time order. Rows of the same millisecond keep file order."""
        if day not in self._totals:
            raise InputError(f"the log has no rows on {day}; it runs from {self.days[0]} to {self.days[-1]}")
        names = list(SCHEMA if columns is None else columns)
        if unknown := set(names) - {*SCHEMA, *["body"] * self.has_bodies}:
            raise KeyError(f"the log table has no column {unknown.pop()!r}")

        def read(folder: Path) -> pl.DataFrame:
            rows = scan(folder, self._stored[day].files)
            if self.advertiser is not None:
                rows = rows.filter(pl.col("advertiser") == self.advertiser)
            return rows.select(names).collect()

        return self._read(read)

    def bodies(self) -> Iterator[bytes]:
        """The requests of an OpenRTB JSON Lines log, byte for byte."""
        for day in self.days:
            yield from self.day(day, ["body"]).to_series()

    def _chosen(self, totals: dict[date, dict[str, DayTotals]]) -> dict[date, dict[str, DayTotals]]:
        if not totals:
            raise InputError(f"{self.files[0].path}: a header and no rows; name a log with auctions in it")
        wanted = self.advertiser
        if wanted is None:
            return totals
        names = sorted({name for day in totals.values() for name in day if name})
        if wanted not in names:
            remedy = (
                f"it has {', '.join(names[:20])}" if names else "it names none, so leave --advertiser out"
            )
            raise InputError(f"the log has no advertiser {wanted!r}; {remedy}")
        return {day: {wanted: by_name[wanted]} for day, by_name in totals.items() if wanted in by_name}

    def _digest(self) -> str:
        truths = [truth_beside(file.path) for file in self.files if file.synthetic]
        paths = [*(file.path for file in self.files), *filter(Path.is_file, truths)]
        return cache.entry_name(paths, repr([(file.path.name, file.layout) for file in self.files]))

    def _parse(self, folder: Path) -> None:
        if (size := sum(file.path.stat().st_size for file in self.files)) > ANNOUNCED_BYTES:
            logger.info(
                "Parsing %s MB of logs. Later commands read them from the cache.", f"{size / 1e6:,.0f}"
            )
        index = parse_into(folder, self.files)
        if self._digest() != self.digest:
            raise InputError(f"{self.files[0].path}: the log changed while in use; run the command again")
        (folder / INDEX_FILE).write_bytes(msgspec.json.encode(index))

    def _read(self, read: Callable[[Path], T]) -> T:
        """The cache entry may have been evicted, cleared or damaged since it was written."""
        damage = (OSError, msgspec.DecodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
        try:
            return read(self._folder)
        except damage:
            cache.discard(self._folder)
            stuck = self._folder.exists()
            self._folder = (
                cache.temporary_folder(self._parse)
                if stuck
                else cache.cached_folder(self.digest, self._parse)
            )
            return read(self._folder)
