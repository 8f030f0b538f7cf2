"""The flags that `tune` and `control` share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from replay.cli.flags import pair

OBJECTIVES = ("clicks", "impressions", "clicks,spend", "impressions,spend")


def search_range(text: str) -> tuple[str, tuple[float, float]]:
    name, ends = pair(text)
    try:
        low, high = map(float, ends.split(".."))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not NAME=LOW..HIGH, such as base_bid=20..100") from None
    return name, (low, high)


def add_tuning_flags(parser: ArgumentParser, usual_window: str) -> None:
    add = parser.add_argument_group("tuning").add_argument
    add("--objective", choices=OBJECTIVES, metavar="GOAL", help=f"{' | '.join(OBJECTIVES)} (default: clicks)")
    add("--trials", type=int, metavar="N", help="windows to tune on, before one that confirms")
    add("--window", metavar="1d|6h|100000", help=f"a time or a number of auctions (default: {usual_window})")
    add("--window-budget", type=float, metavar="MONEY", help="default: the window's share of the day's")
    add("--arms", type=int, metavar="N", help="settings that share a window, with the control (default: 6)")
    add("--search", type=search_range, action="append", metavar="NAME=LOW..HIGH", help="tune only these")
    add(
        "--constraint",
        action="append",
        metavar="'cpc <= 40'",
        help="on clicks, impressions, spend, cpc or cpm",
    )
    add("--campaign", metavar="NAME", help="the one to tune, if the seat has several")
    add("--no-proxy", action="store_false", dest="proxy", default=None, help="learn from raw clicks alone")
    add("--resume", action="store_true", help="go on with the latest run in --out, or in runs/")


def tuning_fields(args: Namespace) -> dict[str, Any]:
    """The fields of `TuneSettings` that the flags set."""
    names = ("objective", "trials", "window", "window_budget", "arms", "campaign", "proxy")
    fields = {name: getattr(args, name) for name in names}
    fields |= {"search": args.search and dict(args.search), "constraints": args.constraint}
    return {name: value for name, value in fields.items() if value is not None}
