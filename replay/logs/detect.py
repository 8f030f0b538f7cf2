"""Tells a file's layout from its first lines."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs import layouts
from replay.logs.layouts import IMPRESSION_ROW, Layout
from replay.logs.sources import opened

SEPARATORS = "\t,;| "
# iPinYou's files quote nothing, and a user agent may hold a lone quote mark.
UNQUOTED_SEPARATOR = "\t"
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


def detect(path: Path, columns: Mapping[str, str]) -> LogFile:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _detect_parquet(path, columns)
    lines = _leading_lines(path)
    titles: list[tuple[int, str]] = []
    for number, start, end, line in lines:
        if re.match(r"\s*(\{|\[\s*(\{|$))", line):
            if titles or not re.match(r'\s*\{.*"imp"', line):
                raise NotALogError(
                    f"{path}, line {number}: JSON, but not one whole bid request on each line and nothing "
                    "else; save requests as JSON Lines, and give one totals file to --history"
                )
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
    if separator == UNQUOTED_SEPARATOR:
        return [cell.strip().strip('"') for cell in line.split(separator)]
    rows = csv.reader([line.strip()[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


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
                    f"{path}, line {number}: a NUL byte, so not UTF-8 text; unpack it or save it as UTF-8 "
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
        starts_like_a_row = numbers[0] or re.match(layouts.BID_ID, cells[0])
        if starts_like_a_row or sum(numbers) > 1 or (separator != " " and len(cells) > 2):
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
