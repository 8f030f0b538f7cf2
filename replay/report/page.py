"""A page leads with its answer, and goes on to tables and charts. Reports and the live page share it.

All text is escaped here, as it is rendered, so no caller writes HTML.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from typing import Any

import msgspec

from replay.report.charts import Chart
from replay.report.tables import Table

# The browser itself refuses to reach anything but the page's own server.
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'"
)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Chart | Table]

    @property
    def filled(self) -> list[Chart | Table]:
        """A chart or table with nothing in it is left out."""
        return [block for block in self.blocks if (block.traces if isinstance(block, Chart) else block.rows)]


@dataclass(frozen=True)
class Page:
    answer: str
    # The sentences under the answer.
    detail: str = ""
    # Headline figures, by label.
    figures: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    # What a reader must know before trusting the figures.
    notes: Sequence[str] = ()
    label: str = ""
    # Title and text of each folded listing at the foot of the page.
    listings: Mapping[str, str] = field(default_factory=dict)


def content(page: Page) -> dict[str, Any]:
    """What `show` in page.js takes: the markup, and a figure for each chart's place in it."""
    sections = [section for section in page.sections if section.filled]
    charts = [block for section in sections for block in section.filled if isinstance(block, Chart)]
    parts = [_header(page), *map(_section, sections)]
    parts += [
        f'<details class="listing"><summary>{escape(title)}</summary><pre>{escape(text)}</pre></details>'
        for title, text in page.listings.items()
    ]
    return {"html": "\n".join(parts), "figures": [chart.figure() for chart in charts]}


def document(page: Page, script: str = "") -> bytes:
    """One file that needs nothing else. Its text and tables read without JavaScript."""
    assets = files("replay.report") / "assets"
    shown = content(page)
    figures = msgspec.json.encode(shown["figures"]).decode().replace("<", "\\u003c")
    needs_plotly = shown["figures"] or script
    plotly = (files("plotly") / "package_data/plotly.min.js").read_bytes() if needs_plotly else b""
    head = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<link rel="icon" href="data:,">
<title>{escape(page.label)}</title>
<style>{(assets / "page.css").read_text()}</style></head>
<body><main>{shown["html"]}</main>
<script>"""
    foot = f"""</script>
<script>{(assets / "page.js").read_text()}draw({figures});
{script}</script></body></html>
"""
    return head.encode() + plotly + foot.encode()


def _header(page: Page) -> str:
    figures = "".join(
        f"<div><dt>{escape(label)}</dt><dd>{escape(value)}</dd></div>"
        for label, value in page.figures.items()
    )
    notes = "".join(f"<li>{escape(note)}</li>" for note in page.notes)
    return (
        f'<header><p class="label">{escape(page.label)}</p><h1>{escape(page.answer)}</h1>'
        f'<p class="detail">{escape(page.detail)}</p><ul class="notes">{notes}</ul>'
        f'<dl class="figures">{figures}</dl></header>'
    )


def _section(section: Section) -> str:
    cards = "".join(_chart(block) if isinstance(block, Chart) else _table(block) for block in section.filled)
    heading = f"<h2>{escape(section.title)}</h2>" if section.title else ""
    return f'<section>{heading}<div class="cards">{cards}</div></section>'


def _chart(chart: Chart) -> str:
    return (
        f'<figure class="card{" wide" if chart.wide else ""}"><figcaption><h3>{escape(chart.title)}</h3>'
        f'<p>{escape(chart.caption)}</p></figcaption><div class="chart"></div></figure>'
    )


def _table(table: Table) -> str:
    return (
        f'<details class="card{" wide" if table.wide else ""}"{"" if table.folded else " open"}>'
        f"<summary><h3>{escape(table.title)}</h3></summary>"
        f'<a class="csv" download="table.csv" href="{table.csv_url()}">CSV</a>'
        f'<p>{escape(table.caption)}</p><div class="scroll">{table.html()}</div></details>'
    )
