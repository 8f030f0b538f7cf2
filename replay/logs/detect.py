"""Tells a file's layout from its first lines, and which of the files found belong in the log."""

import csv
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs import layouts
from replay.logs.layouts import CLICK_ROW, CONVERSION_ROW, IMPRESSION_ROW, Layout
from replay.logs.sources import clicks_beside, find_files, opened

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;| "
# iPinYou's files quote nothing, and a user agent may hold a lone quote mark.
UNQUOTED_SEPARATORS = "\t "
MAX_LINE_BYTES = 1 << 20
MAX_LEADING_LINES = 100
REQUESTS = Layout("openrtb", ("request_id", "floor", *layouts.FEATURE_FIELDS))
EMPTY = Layout("empty", ())


class NotALogError(InputError):
    """The file looks like no log at all, as opposed to a log with a fault in it."""


@dataclass(frozen=True)
class LogFile:
    path: Path
    layout: Layout
    # Empty for Parquet and JSON Lines.
    separator: str = ""
    # Where the rows start.
    first_line: int = 1
    offset: int = 0
    title_lines: int = 0
    headings: Sequence[str] = ()
    first_row: Mapping[str | None, str] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return name in self.layout.fields

    @property
    def has_features(self) -> bool:
        return any(map(self.has, layouts.FEATURE_FIELDS))

    @property
    def unread_columns(self) -> list[str]:
        return [
            name for name, one in zip(self.headings, self.layout.fields, strict=False) if name and not one
        ]

    @property
    def synthetic(self) -> bool:
        return self.first_row.get("keypage") == layouts.SYNTHETIC_KEYPAGE

    @property
    def logtype(self) -> str | None:
        """What a raw file's rows are. None where rows carry their own click, or have none."""
        if self.has("logtype") and not self.has("clicked"):
            return self.first_row.get("logtype", IMPRESSION_ROW)
        return None


def log_files(paths: Sequence[str | Path], columns: Mapping[str, str]) -> list[LogFile]:
    """The files of auctions, and of clicks to join to them. Each file left out is named in the program's log."""
    layouts.check_column_map(columns)
    files, strangers = [], []
    for path, required in find_files(paths).items():
        try:
            files.append(detect(path, columns))
        except NotALogError as error:
            if required:
                raise
            strangers.append((path, error))
    auctions = [
        one for one in files if one.layout != EMPTY and one.logtype not in (CLICK_ROW, CONVERSION_ROW)
    ]
    if not auctions:
        if strangers and not files:
            raise strangers[0][1]
        named = ", ".join(map(str, paths))
        raise InputError(f"{named}: no auctions here; name files of impressions, or the folder that has them")
    _note_skipped("that are no logs", [path for path, _ in strangers])
    _note_skipped("of conversions", [one.path for one in files if one.logtype == CONVERSION_ROW])
    if priced := [one for one in auctions if one.has("price")]:
        _note_skipped("without prices", [one.path for one in auctions if not one.has("price")])
        auctions = priced
    _refuse_a_mixture(auctions)
    return auctions + _click_files(files, auctions)


def _note_skipped(kind: str, paths: Sequence[Path]) -> None:
    if paths:
        more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
        logger.info("Skipped files %s: %s%s.", kind, ", ".join(path.name for path in paths[:8]), more)


def _refuse_a_mixture(files: Sequence[LogFile]) -> None:
    kinds = {(one.has_features, one.has("pctr"), one.layout == REQUESTS): one for one in reversed(files)}
    if len(kinds) > 1:
        two = " and ".join(f"{one.path} ({one.layout.name})" for one in list(kinds.values())[:2])
        raise InputError(f"{two} hold different fields, so they cannot be one log; name one kind at a time")


def _click_files(files: Sequence[LogFile], auctions: Sequence[LogFile]) -> list[LogFile]:
    """Impressions that were named without their clicks get the ones beside them."""
    clicks = [one for one in files if one.logtype == CLICK_ROW]
    served = {one.path.parent for one in files if one.logtype == CLICK_ROW or one.layout == EMPTY}
    lonely = [one.path for one in auctions if one.logtype and one.path.parent not in served]
    beside = [detect(path, {}) for path in dict.fromkeys(p for one in lonely for p in clicks_beside(one))]
    if beside:
        logger.info("Took clicks from %s.", ", ".join(one.path.name for one in beside))
    elif lonely and not clicks:
        logger.warning("%s has no clk.* file beside it, so none of its rows is clicked.", lonely[0])
    return clicks + [one for one in beside if one.logtype == CLICK_ROW]


def detect(path: Path, columns: Mapping[str, str]) -> LogFile:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _detect_parquet(path, columns)
    lines = _leading_lines(path)
    titles: list[tuple[int, str]] = []
    for number, start, end, line in lines:
        if line.lstrip().startswith("{") and '"imp"' in line and not titles:
            return LogFile(path, REQUESTS, first_line=number, offset=start)
        for separator in SEPARATORS:
            cells = split(line, separator)
            if layout := None if columns else layouts.layout_by_shape(cells):
                _refuse_rows_as_titles(path, titles, separator, layout)
                row = dict(zip(layout.fields, cells, strict=False))
                return LogFile(path, layout, separator, number, start, len(titles), (), row)
            if layout := _header(cells, separator, columns, f"{path}, line {number}"):
                row = dict(zip(layout.fields, split(next(lines, (0, 0, 0, ""))[3], separator), strict=False))
                return LogFile(path, layout, separator, number + 1, end, len(titles), cells, row)
        titles.append((number, line))
    if not titles:
        return LogFile(path, EMPTY)
    number, line = max(titles[:5], key=lambda title: _width(title[1]))
    raise _unknown(f"{path}, line {number}", f"{_width(line)} fields, starting {line[:60]!r}", columns)


def split(line: str, separator: str) -> list[str]:
    if separator in UNQUOTED_SEPARATORS:
        return [cell.strip().strip('"') for cell in line.split(separator)]
    return [
        cell.strip() for cell in next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
    ]


def _header(cells: list[str], separator: str, columns: Mapping[str, str], place: str) -> Layout | None:
    # A title such as "Price by region and city" has known names in it too, but among other words.
    if (
        separator == " "
        and not columns
        and not set(map(layouts.plain_name, cells)) <= {*layouts.HEADER_NAMES}
    ):
        return None
    return layouts.layout_by_header(cells, columns, place)


def _leading_lines(path: Path) -> Iterator[tuple[int, int, int, str]]:
    """Those that are not blank: the number, where it starts and ends in bytes, and the text."""
    with opened(path) as stream:
        for number in range(1, MAX_LEADING_LINES + 1):
            raw = stream.readline(MAX_LINE_BYTES)
            end = stream.tell()
            raw = raw.removeprefix(b"\xef\xbb\xbf")
            if b"\0" in raw:
                raise NotALogError(
                    f"{path}, line {number}: not UTF-8 text; unpack it or save it as UTF-8 "
                    "(.bz2, .gz, .xz and .parquet files are read as they are)"
                )
            line = raw.decode(errors="replace").rstrip("\r\n")
            if "\r" in line:
                raise NotALogError(f"{path}, line {number}: lines end in CR alone; save it with LF or CRLF")
            if line.strip(SEPARATORS + '"'):
                yield number, end - len(raw), end, line
        if stream.read(1):
            raise NotALogError(
                f"{path}: no header or row of a known layout in its first {MAX_LEADING_LINES} lines"
            )


def _width(line: str) -> int:
    return max(len(split(line, separator)) for separator in SEPARATORS.strip(" "))


def _refuse_rows_as_titles(
    path: Path, titles: Sequence[tuple[int, str]], separator: str, layout: Layout
) -> None:
    """With no header, a damaged first row must not pass for a title."""
    for number, line in titles:
        cells = [cell for cell in split(line, separator) if cell]
        numbers = [bool(re.fullmatch(layouts.NUMBER, cell)) for cell in cells]
        if numbers[0] or sum(numbers) > 1 or (separator != " " and len(cells) > 2):
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a row of the {layout.name} layout, "
                "as the lines after it are; repair or remove it"
            )


def _unknown(place: str, found: str, columns: Mapping[str, str]) -> NotALogError:
    if columns:
        return NotALogError(
            f"{place}: no header with {', '.join(columns.values())} ({found}); check --columns"
        )
    return NotALogError(
        f"{place}: not a known layout ({found}); "
        "for a table of your own, name its columns with --columns price=NAME,clicked=NAME"
    )


def _detect_parquet(path: Path, columns: Mapping[str, str]) -> LogFile:
    try:
        head = pl.scan_parquet(path, glob=False).head(1).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: not a whole Parquet file ({error}); write it again") from error
    layout = layouts.layout_by_header(head.columns, columns, str(path))
    if not layout:
        raise _unknown(str(path), f"columns {', '.join(head.columns[:30])}", columns)
    row = dict(zip(layout.fields, map(str, head.row(0)), strict=True)) if len(head) else {}
    return LogFile(path, layout, headings=head.columns, first_row=row)
