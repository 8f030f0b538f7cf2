"""`bidlab compare`: strategies across budgets, as a table and as CSV."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exchange.openrtb.errors import InputError
from replay.cli.backtest import add_rule_flags
from replay.cli.flags import add_log_flags, add_output_flags, forecast, pair, scenario_from, setting

if TYPE_CHECKING:
    import polars as pl

    from replay.backtest.comparison import Row

HEADINGS = (
    *("Strategy", "Wins", "Clicks (95%)", "Gain (95%)", "Of bound", "Spend", "CPM", "CPC"),
    *("Pacing error", "Ran out", "Chosen", "Settings"),
)


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def swept(text: str) -> tuple[str, list[float]]:
    key, values = pair(text)
    try:
        return key, [float(value) for value in listed(values)]
    except ValueError:
        raise ArgumentTypeError(f"{key} is {values!r}; give numbers with commas between them") from None


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    several: dict[str, Any] = {"type": listed, "action": "extend", "default": []}
    add_log_flags(parser)
    add("--scenario", metavar="FILE", help="a TOML file or an example's name, whose seats play in turn")
    add("--strategy", dest="strategies", metavar="A,B", help="default: every built-in one", **several)
    add("--budget", dest="budgets", metavar="A,B", help="such as 1/32,1/16,20%% (default: 20%%)", **several)
    add("--set", dest="fixed", type=setting, action="append", metavar="KEY=VALUE", help="fixes a parameter")
    add("--sweep", type=swept, action="append", metavar="KEY=A,B", help="a row for each of these values")
    add("--history", action="append", metavar="LOG_OR_TOTALS", help="earlier days, to pick settings on")
    add("--model", help="a pCTR model, instead of training one for each day")
    add("--pacing", choices=["traffic", "even"], help="how spend is spread over the day")
    add("--traffic", type=forecast, metavar="history|known|N", help="auctions expected a day")
    add_rule_flags(parser)
    add(
        "--csv",
        type=Path,
        metavar="FILE",
        help="a new file for the table, besides the one in the run's folder",
    )
    add_output_flags(parser)


def run(args: Namespace) -> int:
    from replay.backtest.comparison import Comparison, table_of
    from replay.cli.closing import finish
    from replay.cli.output import messages, progress_bar
    from replay.parquet import write_parquet
    from replay.run_folder import RunFolder

    if args.csv and (args.csv.exists() or not args.csv.parent.is_dir()):
        raise InputError(f"--csv is {args.csv}; name a new file in a folder that exists")
    scenario = scenario_from(args)
    asked = {"strategies": args.strategies, "budgets": args.budgets}
    sweep: dict[str, list[float]] = {}
    for key, values in args.sweep or ():
        sweep.setdefault(key, []).extend(values)
    asked |= {"settings": dict(args.fixed or ()), "sweep": sweep}
    comparison = Comparison(scenario, **asked)
    folder = RunFolder.create(scenario.out, "compare", {"scenario": scenario.without_secrets(), **asked})
    with progress_bar("Comparing", comparison.row_count) as progress:
        summary = comparison.play(progress)

    table = table_of(summary["rows"])
    write_parquet(table, folder.records / "rows.parquet")
    for path in filter(None, (folder.path / "comparison.csv", args.csv)):
        write_csv(table, path)
    finish(folder, summary, print_rows, as_json=args.json)
    messages.print(f"Table: {args.csv or folder.path / 'comparison.csv'}")
    return 0


def write_csv(table: pl.DataFrame, path: Path) -> None:
    import polars as pl

    # A spreadsheet would run text that starts like a formula.
    inert = table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))
    with path.open("xb") as file:
        inert.write_csv(file)


def print_rows(summary: Mapping[str, Any]) -> None:
    from replay.cli.output import print_table

    rows, synthetic = summary["rows"], summary["synthetic"]
    for label in dict.fromkeys(row.budget_label for row in rows):
        first, *_ = group = [row for row in rows if row.budget_label == label]
        title = (
            f"Budget {label}{_shown(first.budget, ' ({:,.3f} in all)', '')}{', synthetic log' * synthetic}: "
            f"the bound is {first.bound:,.1f} expected clicks, and gains are over the first row"
        )
        print_table(title, HEADINGS, map(_cells, group))


def _cells(row: Row) -> list[str]:
    from replay.backtest.comparison import settings_text

    return [
        row.name,
        f"{row.wins:,}",
        f"{row.clicks:,} ({row.clicks_low}..{row.clicks_high})",
        f"{row.gain:+,} ({row.gain_low}..{row.gain_high})",
        _shown(row.share_of_bound, "{:.1%}"),
        f"{row.spend:,.3f}",
        _shown(row.cpm, "{:,.1f}"),
        _shown(row.cpc, "{:,.2f}"),
        _shown(row.pacing_error, "{:.1%}"),
        row.ran_out or "-",
        row.chosen,
        settings_text(row.settings),
    ]


def _shown(value: float | None, pattern: str, otherwise: str = "-") -> str:
    return otherwise if value is None else pattern.format(value)
