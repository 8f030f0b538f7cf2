"""Reads a delimited or Parquet file, a block at a time, as text cells under our field names."""

import csv
import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import IO, NoReturn

import numpy as np
import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs.detect import MAX_LINE_BYTES, UNQUOTED_SEPARATORS, LogFile
from replay.logs.layouts import fewest_cells
from replay.logs.sources import opened

BLOCK_BYTES = 24 << 20
PARQUET_BLOCK_ROWS = 500_000
COUNTING_BYTES = 1 << 18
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
    return _delimited(file) if file.separator else _parquet(file)


def _parquet(file: LogFile) -> Iterator[Cells]:
    headings = zip(file.headings, file.layout.fields, strict=True)
    text = [
        pl.selectors.by_name(heading).cast(pl.String).alias(field) for heading, field in headings if field
    ]
    scan = pl.scan_parquet(file.path, glob=False).select(text).with_row_index("row")
    try:
        for start in range(0, scan.select(pl.len()).collect().item(), PARQUET_BLOCK_ROWS):
            yield Cells(file, scan.slice(start, PARQUET_BLOCK_ROWS).collect(), lambda row: f"row {row + 1}")
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{file.path}: {cause}; the columns must hold numbers, text or times") from error


def _delimited(file: LogFile) -> Iterator[Cells]:
    line = file.first_line
    # Reading and decompressing the next block overlaps with the work on this one.
    with opened(file.path) as stream, ThreadPoolExecutor(1) as reader:
        stream.seek(file.offset)
        coming = reader.submit(_Block.read, file, stream, line)
        while (block := coming.result()).data:
            line += block.lines
            coming = reader.submit(_Block.read, file, stream, line)
            yield block.cells()


@dataclass(frozen=True)
class _Block:
    """Whole rows of a delimited file."""

    file: LogFile
    data: bytes
    first_line: int
    lines: int
    separators: int

    @classmethod
    def read(cls, file: LogFile, stream: IO[bytes], first_line: int) -> "_Block":
        data = stream.read(BLOCK_BYTES) + stream.readline(MAX_LINE_BYTES)
        if file.separator not in UNQUOTED_SEPARATORS and data.count(b'"') % 2:
            data += _rest_of_quoted_row(stream)
        view = np.frombuffer(data, np.uint8)
        lines = separators = 0
        for start in range(0, len(view), COUNTING_BYTES):
            piece = view[start : start + COUNTING_BYTES]
            lines += int(np.count_nonzero(piece == ord("\n")))
            separators += int(np.count_nonzero(piece == ord(file.separator)))
        return cls(file, data, first_line, lines, separators)

    @property
    def quoted(self) -> bool:
        return self.file.separator not in UNQUOTED_SEPARATORS

    def cells(self) -> Cells:
        width = len(self.file.layout.fields)
        try:
            text = self._parse(ragged=False)
            # polars refuses a long row but pads a short one, which a count of the separators gives away.
            regular = self.separators == len(text) * (width - 1) and not (self.quoted and b'"' in self.data)
            if text[:, -1].has_nulls() and not regular:
                self._check_widths()
        except pl.exceptions.PolarsError:
            self._check_widths()
            text = self._parse_checked()
        if not self.quoted and b'"' in self.data:
            text = text.with_columns(pl.all().str.replace('^"(.*)"$', "$1").replace(NULLS, None))
        rows = text.with_row_index("row")
        if all(column.has_nulls() for column in text[:, 1:]):
            rows = rows.filter(pl.any_horizontal(pl.exclude("row").str.strip_chars() != ""))
        fields = [field for field in self.file.layout.fields if field]
        return Cells(self.file, rows.select("row", *fields), self._place, len(text) - len(rows))

    def _parse(self, *, ragged: bool) -> pl.DataFrame:
        names = [field or f"unread {position}" for position, field in enumerate(self.file.layout.fields)]
        return pl.read_csv(
            self.data,
            has_header=False,
            schema=dict.fromkeys(names, pl.String),
            separator=self.file.separator,
            quote_char='"' if self.quoted else None,
            null_values=NULLS if self.quoted else NULLS[0],
            encoding="utf8-lossy",
            missing_columns="insert",
            extra_columns="ignore" if ragged else "raise",
            truncate_ragged_lines=ragged,
        )

    def _parse_checked(self) -> pl.DataFrame:
        """For rows whose extra fields are known to be empty."""
        try:
            return self._parse(ragged=True)
        except pl.exceptions.PolarsError as error:
            line = next(
                (line for line, row in self._rows() if any('"' in cell for cell in row)), self.first_line
            )
            raise InputError(
                f"{self.file.path}, line {line}: a quote mark inside a field; "
                "put the field in quotes and double the mark"
            ) from error

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The slow reading, which knows each row's line and width. It runs only where there is doubt."""
        reader = csv.reader(
            io.StringIO(self.data.decode(errors="replace"), newline="\n"),
            delimiter=self.file.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=True,
        )
        line = self.first_line
        try:
            for row in reader:
                yield line, row
                line = self.first_line + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.file.path}, line {line}: an unclosed quote or a stray character ({error}); repair the row"
            ) from error

    def _check_widths(self) -> None:
        layout = self.file.layout
        width, fewest = len(layout.fields), fewest_cells(layout)
        for line, row in self._rows():
            if (len(row) < fewest or "".join(row[width:]).strip()) and "".join(row).strip():
                raise InputError(
                    f"{self.file.path}, line {line}: {len(row)} fields, where this {layout.name} log has {width}; "
                    "repair or remove the row"
                )

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None))[0]}"


def _rest_of_quoted_row(stream: IO[bytes]) -> bytes:
    rest = b""
    while (
        rest.count(b'"') % 2 == 0 and len(rest) < MAX_LINE_BYTES and (line := stream.readline(MAX_LINE_BYTES))
    ):
        rest += line
    return rest
