"""The report of `bidlab compare`: strategies against each other, at each budget."""

from collections.abc import Mapping, Sequence
from typing import Any

from replay.report.charts import Chart, Trace, axis, bars, category_axis, colour, plain_values, whiskers
from replay.report.page import Page, Section
from replay.report.seats import notes_of
from replay.report.tables import COUNT, DECIMAL, MONEY, PHRASE, SHARE, TEXT, Cell, Table, counted, interval
from replay.run_folder import RunFolder

Row = Mapping[str, Any]

COLUMNS = {
    "expected_clicks": ("Expected clicks", ",.1f"),
    "share_of_bound": ("Of bound", SHARE),
    "wins": ("Wins", COUNT),
    "spend": ("Spend", MONEY),
    "cpm": ("CPM", DECIMAL),
    "cpc": ("Cost per click", MONEY),
    "pacing_error": ("Pacing error", SHARE),
    "ran_out": ("Ran out", PHRASE),
}
BAR_PIXELS = 26


def strategies_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    budgets: dict[str, list[Row]] = {}
    for row in summary["rows"]:
        budgets.setdefault(row["budget_label"], []).append(row)
    sections = [Section(f"Budget {label}", [*_charts(rows), _table(rows)]) for label, rows in budgets.items()]
    protocol = f", by the {summary['protocol']} protocol" if summary["protocol"] else ""
    return Page(
        _answer(budgets),
        f"{counted(summary['auctions'], 'auction')} over {counted(len(summary['days']), 'day')}{protocol}. "
        "Clicks are noisy: a lead is clear only where the interval of its gain leaves out zero.",
        sections=[*sections, Section("", [_settings_table(summary["rows"])])],
        notes=notes_of(summary),
    )


def _answer(budgets: Mapping[str, Sequence[Row]]) -> str:
    tops = {label: max(row["clicks"] for row in rows) for label, rows in budgets.items()}
    leads: dict[str, list[str]] = {}
    for label, rows in budgets.items():
        leaders = [row["name"] for row in rows if row["clicks"] == tops[label]]
        who = leaders[0] if len(leaders) == 1 else "a tie"
        leads.setdefault(who, []).append(f"{tops[label]:,} at budget {label}")
    return "Most clicks: " + "; ".join(f"{who}, with {', '.join(at)}" for who, at in leads.items()) + "."


def _charts(rows: Sequence[Row]) -> list[Chart]:
    def ranked(values: Sequence[float], **options: Any) -> Trace:
        shades = [colour(0) if value == max(values) else "#a9cfe8" for value in values]
        return bars("", values, [row["name"] for row in rows], shades, orientation="h", **options)

    down = category_axis(autorange="reversed")
    height = 40 + BAR_PIXELS * len(rows)
    error = whiskers([row["clicks_high"] - row["clicks"] for row in rows], "#000")
    error["arrayminus"] = plain_values(row["clicks"] - row["clicks_low"] for row in rows)
    clicks = ranked([row["clicks"] for row in rows], error_x=error)
    charts = [Chart("Clicks", "With 95% bootstrap intervals.", [clicks], axis(), down, height=height)]
    shares = [row["share_of_bound"] or 0 for row in rows]
    if any(shares):
        reached = ranked(shares, texttemplate="%{x:.1%}")
        caption = "Expected clicks, against the best that hindsight could buy."
        charts.append(
            Chart("Share of the bound", caption, [reached], axis(tickformat=".0%"), down, height=height)
        )
    return charts


def _table(rows: Sequence[Row]) -> Table:
    columns = [
        ("Strategy", TEXT),
        ("Clicks", COUNT),
        ("Gain", "+,.0f"),
        ("95% interval", PHRASE),
        *COLUMNS.values(),
    ]
    cells: list[list[Cell]] = []
    for row in rows:
        gain = [row["gain"], interval(row["gain_low"], row["gain_high"], "+,.0f")]
        is_baseline = row["name"] == row["baseline"]
        cells.append(
            [row["name"], row["clicks"], *([None, None] if is_baseline else gain), *map(row.get, COLUMNS)]
        )
    return Table("Results", columns, cells, f"Gains are in clicks, paired with {rows[0]['baseline']}.")


def _settings_table(rows: Sequence[Row]) -> Table:
    columns = [(heading, TEXT) for heading in ("Strategy", "Budget", "Settings", "Chosen by")]
    cells = [
        [
            row["name"],
            row["budget_label"],
            ", ".join(f"{name} {value:.4g}" for name, value in row["settings"].items()),
            row["chosen"],
        ]
        for row in rows
    ]
    return Table("Each strategy's settings", columns, cells, folded=True)
