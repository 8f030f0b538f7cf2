"""Tables. Cells hold raw values, which are formatted for the page and left exact in its CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from replay.report.charts import colour

Cell = str | float | None

TEXT = ""
COUNT = ",.0f"
MONEY = ",.2f"
DECIMAL = ",.2f"
SHARE = ".1%"
# Words that stand among figures, and are aligned like them.
PHRASE = "s"
CHANGE = "+.1%"
NUMBER = ".4g"
MAX_SHORT_LETTERS = 28
MAX_NARROW_COLUMNS = 8
MISSING = "\N{EN DASH}"
# A spreadsheet runs a cell that begins with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Table:
    title: str
    # A heading and a format for each column.
    columns: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    # Marks each row with the colour that it has in the charts.
    keyed: bool = False
    folded: bool = False

    @property
    def wide(self) -> bool:
        """A table of a few short columns can stand beside a chart."""
        long = any(_is_long(cell) for row in self.rows for cell in row)
        return self.folded or long or len(self.columns) > MAX_NARROW_COLUMNS

    def html(self) -> str:
        head = "".join(f'<th class="{_style(form)}">{escape(heading)}</th>' for heading, form in self.columns)
        body = "".join(self._row_html(position, row) for position, row in enumerate(self.rows))
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

    def csv_url(self) -> str:
        text = io.StringIO()
        headings = [heading for heading, _ in self.columns]
        csv.writer(text).writerows([_inert(cell) for cell in row] for row in (headings, *self.rows))
        return "data:text/csv;charset=utf-8," + quote(text.getvalue())

    def _row_html(self, position: int, row: Sequence[Cell]) -> str:
        key = f'<i class="key" style="background:{colour(position)}"></i>' if self.keyed else ""
        cells = (
            f'<td class="{_style(form)}{" long" * _is_long(cell)}">'
            f"{'' if column else key}{escape(shown(cell, form))}</td>"
            for column, (cell, (_, form)) in enumerate(zip(row, self.columns, strict=True))
        )
        return f"<tr>{''.join(cells)}</tr>"


def shown(cell: Cell, form: str) -> str:
    if cell is None:
        return MISSING
    return cell if isinstance(cell, str) else format(cell, form)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def interval(low: float | None, high: float | None, form: str) -> str | None:
    return None if low is None or high is None else f"{low:{form}} to {high:{form}}"


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _style(form: str) -> str:
    return "text" if form == TEXT else "number"


def _is_long(cell: Cell) -> bool:
    return isinstance(cell, str) and len(cell) > MAX_SHORT_LETTERS


def _inert(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
