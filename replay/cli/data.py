"""`bidlab data inspect` and `bidlab data generate`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from replay.cli.flags import add_log_flags

if TYPE_CHECKING:
    from replay.logs.description import Description, Figures

HEADINGS = ("rows", "clicks", "CTR", "mean price", "spend")


def factors(text: str) -> list[float]:
    return [float(factor) for factor in text.split(",")]


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    summary = "Show a log's layout, days, advertisers, clicks, prices and oddities."
    inspect = actions.add_parser("inspect", help=summary, description=summary, allow_abbrev=False)
    inspect.set_defaults(action=_inspect)
    add_log_flags(inspect)

    summary = "Write a synthetic log in iPinYou's raw layout."
    generate = actions.add_parser("generate", help=summary, description=summary, allow_abbrev=False)
    generate.set_defaults(action=_generate)
    generate.add_argument("folder", type=Path, metavar="DIR", help="made if need be; must hold no logs yet")
    generate.add_argument("--days", type=int, default=7, metavar="N", help="default: 7")
    generate.add_argument("--rows-per-day", type=int, metavar="N", help="default: 434000")
    generate.add_argument("--ctr", type=float, metavar="P", help="the mean click rate (default: 0.0008)")
    generate.add_argument(
        "--price-scale", type=factors, metavar="X,X,...", help="a price factor for each day"
    )
    generate.add_argument("--seed", type=int, default=0, metavar="N", help="seeds every draw (default: 0)")

    for action in (inspect, generate):
        action.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: Namespace) -> int:
    args.action(args)
    return 0


def _generate(args: Namespace) -> None:
    from replay.cli.output import print_json, progress_bar, results
    from replay.logs.generator import generate

    optional = {name: getattr(args, name) for name in ("rows_per_day", "ctr", "price_scale")}
    given = {name: value for name, value in optional.items() if value is not None}
    with progress_bar("Generating", args.days) as advance:
        totals = generate(args.folder, days=args.days, seed=args.seed, on_day=advance, **given)
    if args.json:
        facts = {"folder": str(args.folder), "synthetic": True, "seed": args.seed, "days": args.days}
        print_json(facts | {"rows": totals.rows, "clicks": totals.clicks})
    else:
        results.print(
            f"Wrote {totals.rows:,} synthetic auctions and {totals.clicks:,} clicks to {args.folder}.",
            soft_wrap=True,
        )


def _inspect(args: Namespace) -> None:
    from replay.cli.output import print_json
    from replay.logs.description import describe
    from replay.logs.log import open_log

    description = describe(open_log(args.log, advertiser=args.advertiser, columns=args.columns))
    if args.json:
        print_json(description)
    else:
        _print(description)


def _print(log: Description) -> None:
    from replay.cli.output import print_table, results
    from replay.logs.description import ODDITIES

    files = f"{len(log.files)} file{'s' * (len(log.files) > 1)}"
    title = f"Layout: {log.layout}, {files}{', synthetic' * log.synthetic}"
    days = [
        (str(day.day) if log.dated else f"undated {number}", *_cells(day))
        for number, day in enumerate(log.days, 1)
    ]
    print_table(title, ("day", *HEADINGS), [*days, ("all", *_cells(log))])
    if log.advertisers:
        print_table(
            "\nAdvertisers", ("id", *HEADINGS), [(one.advertiser, *_cells(one)) for one in log.advertisers]
        )
    if log.prices:
        print_table(
            "\nPrices", ("", *log.prices), [("CPM", *(f"{price:g}" for price in log.prices.values()))]
        )
    else:
        results.print("\nThis log has no prices, so it can drive a load test but not a replay.")
    if oddities := [(ODDITIES[name], f"{count:,}") for name, count in log.oddities.items() if count]:
        print_table("\nOddities", ("kind", "count"), oddities)


def _cells(figures: Figures) -> tuple[str, ...]:
    counts = (f"{figures.rows:,}", f"{figures.clicks:,}", f"{figures.ctr:.3%}")
    if figures.spend is None:
        return *counts, "-", "-"
    return *counts, f"{figures.mean_price:.2f}", f"{figures.spend:,.3f}"
