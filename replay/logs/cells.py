"""Reads a delimited or Parquet file, a block at a time, as text cells under our field names."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, NoReturn

import numpy as np
import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs.ahead import ahead
from replay.logs.detect import MAX_LINE_BYTES, UNQUOTED_SEPARATOR, LogFile
from replay.logs.layouts import fits
from replay.logs.sources import opened

# Larger blocks parse faster, up to the 32 MB from which malloc maps fresh pages for each.
BLOCK_BYTES = 30 << 20
PARQUET_BLOCK_ROWS = 500_000
SURVEY_BYTES = 1 << 18
NULLS = ["null", "NULL", ""]


@dataclass(frozen=True)
class Cells:
    file: LogFile
    # A text column per field, and `row`, which `place` turns into "line 12".
    text: pl.DataFrame
    place: Callable[[int], str]
    blank_rows: int = 0

    def refuse(self, field: str, bad: pl.Series, remedy: str) -> NoReturn:
        first = self.text.filter(bad).row(0, named=True)
        position = self.file.layout.fields.index(field)
        column = self.file.headings[position] if self.file.headings else f"column {position + 1} ({field})"
        value = "empty" if first[field] is None else repr(first[field][:60])
        raise InputError(f"{self.file.path}, {self.place(first['row'])}: {column} is {value}; {remedy}")


def read_cells(file: LogFile) -> Iterator[Cells]:
    return (block.cells() for block in ahead(_blocks(file), "reading")) if file.separator else _parquet(file)


def _parquet(file: LogFile) -> Iterator[Cells]:
    scan = pl.scan_parquet(file.path, glob=False)
    columns = zip(scan.collect_schema().items(), file.layout.fields, strict=True)
    text = [_as_text(file, *column).alias(field) for column, field in columns if field]
    scan = scan.select(text).with_row_index("row")
    try:
        for start in range(0, scan.select(pl.len()).collect().item(), PARQUET_BLOCK_ROWS):
            yield Cells(file, scan.slice(start, PARQUET_BLOCK_ROWS).collect(), lambda row: f"row {row + 1}")
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{file.path}: {cause}; the columns must hold numbers, text or times") from error


def _as_text(file: LogFile, heading: str, kind: pl.DataType) -> pl.Expr:
    column = pl.selectors.by_name(heading).as_expr()
    if isinstance(kind, pl.List) and not kind.inner.is_nested():
        return _trimmed(column.cast(pl.List(pl.String)).list.join(","))
    if kind.is_nested() or kind == pl.Duration:
        raise InputError(f"{file.path}: {heading} holds {kind}; give it numbers, text or times")
    if kind.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String) if kind.is_numeric() else _trimmed(column.cast(pl.String))


def _trimmed(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace(NULLS, None)


def _unquoted(name: str) -> pl.Expr:
    cell = pl.col(name).str.strip_chars()
    inside = cell.str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
    return inside.fill_null(cell)


def _blocks(file: LogFile) -> Iterator["_Block"]:
    line = file.first_line
    with opened(file.path) as stream:
        stream.seek(file.offset)
        while (block := _Block(file, stream, line)).data:
            line += block.lines
            yield block


class _Block:
    """Whole rows of a delimited file.

    polars parses them. It knows no line numbers and pads a short row without a word, so wherever there
    is doubt the slower `csv` module reads the block too.
    """

    def __init__(self, file: LogFile, stream: IO[bytes], first_line: int) -> None:
        self._file = file
        self._first_line = first_line
        self._quoting = file.separator != UNQUOTED_SEPARATOR
        self._names = [field or f"unread {position}" for position, field in enumerate(file.layout.fields)]
        self.data = _whole_lines(stream)
        if self._quoting and self.data.count(b'"') % 2:
            self.data += _rest_of_quoted_row(stream)
        self.lines, self._separators, self._padded = _survey(self.data, file.separator)

    def cells(self) -> Cells:
        has_quotes = b'"' in self.data
        try:
            text = self._parse()
        except (pl.exceptions.PolarsError, OSError):
            text = pl.DataFrame(
                list(self._checked_rows()), dict.fromkeys(self._names, pl.String), orient="row"
            )
            text = text.with_columns(pl.all().replace(NULLS, None))
        else:
            full = self._separators == len(text) * (text.width - 1) and not (self._quoting and has_quotes)
            if text[:, -1].has_nulls() and not full:
                deque(self._checked_rows(), maxlen=0)
        if self._padded or (has_quotes and not self._quoting):
            text = text.with_columns(_trimmed(_unquoted(name)) for name in text.columns)
        rows = text.with_row_index("row")
        if all(column.has_nulls() for column in text[:, 1:]):
            rows = rows.filter(pl.any_horizontal(pl.exclude("row").str.strip_chars() != ""))
        fields = [field for field in self._file.layout.fields if field]
        return Cells(self._file, rows[["row", *fields]], self._place, len(text) - len(rows))

    def _parse(self) -> pl.DataFrame:
        return pl.read_csv(
            self.data,
            has_header=False,
            schema=dict.fromkeys(self._names, pl.String),
            separator=self._file.separator,
            quote_char='"' if self._quoting else None,
            null_values=NULLS if self._quoting else NULLS[0],
        )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(self.data.decode(errors="replace"), newline="\n"),
            delimiter=self._file.separator,
            quoting=csv.QUOTE_MINIMAL if self._quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = self._first_line
        try:
            for row in reader:
                yield line, row
                line = self._first_line + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self._file.path}, line {line}: an unclosed quote or a stray character ({error}); "
                "repair the row"
            ) from error

    def _checked_rows(self) -> Iterator[list[str]]:
        layout, width = self._file.layout, len(self._names)
        for line, row in self._rows():
            cut_short = line == self._first_line + self.lines and len(row) < width
            if "".join(row).strip() and (cut_short or not fits(layout, row)):
                raise InputError(
                    f"{self._file.path}, line {line}: {len(row)} fields, where this {layout.name} log "
                    f"has {width}; {'is the file cut short?' if cut_short else 'repair or remove the row'}"
                )
            yield row[:width] + [""] * (width - len(row))

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None))[0]}"


def _whole_lines(stream: IO[bytes]) -> bytes:
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return stream.read(BLOCK_BYTES) + stream.readline(MAX_LINE_BYTES)
    # A plain file can look ahead to the line's end, which saves copying the block.
    start = stream.tell()
    stream.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(stream.readline(MAX_LINE_BYTES))
    stream.seek(start)
    return stream.read(size)


def _survey(data: bytes, separator: str) -> tuple[int, int, bool]:
    """The line ends, the separators, and whether a space touches a separator. Pieces fit the CPU's cache."""
    view = np.frombuffer(data, np.uint8)
    lines, separators, padded = 0, 0, False
    for start in range(0, len(view), SURVEY_BYTES):
        piece = view[start : start + SURVEY_BYTES + 1]
        gaps, spaces = piece == ord(separator), piece == ord(" ")
        lines += int(np.count_nonzero(piece[:SURVEY_BYTES] == ord("\n")))
        separators += int(np.count_nonzero(gaps[:SURVEY_BYTES]))
        padded = padded or bool((gaps[1:] & spaces[:-1]).any() or (gaps[:-1] & spaces[1:]).any())
    return lines, separators, padded


def _rest_of_quoted_row(stream: IO[bytes]) -> bytes:
    rest = b""
    while (
        rest.count(b'"') % 2 == 0 and len(rest) < MAX_LINE_BYTES and (line := stream.readline(MAX_LINE_BYTES))
    ):
        rest += line
    return rest
