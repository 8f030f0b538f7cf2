"""The flags that several commands share, and how they add up to a scenario."""

from __future__ import annotations

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from exchange.openrtb.errors import InputError

if TYPE_CHECKING:
    from replay.scenario import Scenario


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def setting(text: str) -> tuple[str, float]:
    key, value = pair(text)
    try:
        return key, float(value)
    except ValueError:
        raise ArgumentTypeError(f"{key} is {value!r}; give a number, and one --set per setting") from None


class ColumnMap(Action):
    """Repeats of the flag add up."""

    def __call__(self, parser: ArgumentParser, args: Namespace, pairs: Any, flag: str | None = None) -> None:
        args.columns = (args.columns or {}) | dict(pairs)


def add_columns_flag(add_argument: Callable[..., object]) -> None:
    add_argument(
        "--columns",
        type=lambda text: list(map(pair, text.split(","))),
        action=ColumnMap,
        metavar="FIELD=NAME,...",
        help="names the columns of your own log",
    )


def forecast(text: str) -> str | float:
    return text if text in ("history", "known") else float(text)


def add_output_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="seeds every random draw (default: 0)")
    parser.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_log_flags(parser: ArgumentParser) -> None:
    parser.add_argument("log", nargs="*", metavar="LOG", help="files, folders or globs")
    parser.add_argument("--advertiser", metavar="ID", help="only this advertiser's rows")
    add_columns_flag(parser.add_argument)


def add_strategy_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--strategy", metavar="NAME", help="a name or FILE.py:NAME (default: paced-lin)")
    parser.add_argument(
        "--set", type=setting, action="append", metavar="KEY=VALUE", help="a strategy setting"
    )


def add_scenario_flags(parser: ArgumentParser) -> None:
    add_log_flags(parser)
    parser.add_argument("--scenario", metavar="FILE", help="a TOML file or an example's name; flags win")
    add_strategy_flags(parser)
    parser.add_argument("--budget", help="per seat and day: 6020, 20%%, 1/32 or none (default: 20%%)")
    parser.add_argument("--bidders", type=int, metavar="N", help="the number of seats (default: 1)")
    parser.add_argument("--history", action="append", metavar="LOG_OR_TOTALS", help="earlier days")
    parser.add_argument("--model", help="a pCTR model, instead of training one for each day")
    parser.add_argument("--pacing", choices=["traffic", "even"], help="how spend is spread over the day")
    parser.add_argument("--traffic", type=forecast, metavar="history|known|N", help="auctions expected a day")
    add_output_flags(parser)


def add_exchange_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("over HTTP")
    group.add_argument("--lockstep", action="store_true", default=None, help="one auction at a time")
    group.add_argument("--tmax", type=int, metavar="MS", help="default: 1000, or 100 with a foreign seat")
    group.add_argument("--auction", choices=["second-price", "first-price"], help="the price rule")
    group.add_argument("--faults", metavar="drop=P,repeat=P,delay=P", help="mistreat this share of notices")
    group.add_argument("--speed", type=float, metavar="X", help="log seconds per second (default: flat out)")
    group.add_argument("--linger", type=float, metavar="S", help="keep serving metrics at the end")
    group.add_argument("--metrics-port", type=int, metavar="P", help="for /metrics and the live page")
    group.add_argument("--metrics-host", metavar="HOST", help="their address (default: 127.0.0.1)")


def add_laps_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--laps", type=int, metavar="N", help="play the log N times, moving its dates forward"
    )


def add_live_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="processes per seat (default: 1)")
    parser.add_argument("--bank", metavar="URL", help="redis://... (default: SQLite, for this run only)")
    add_exchange_flags(parser)


def scenario_from(args: Namespace, tune: Mapping[str, Any] | None = None, **fields: Any) -> Scenario:
    """The scenario file, if any, under the flags. `tune` and `fields` are a command's own; None is unset."""
    from exchange.faults import Faults
    from replay.cli.flag_settings import flag_error
    from replay.scenario import Scenario, make_scenario, overridden, read_scenario

    flags = {key: value for key, value in (vars(args) | fields).items() if value not in (None, [])}
    merged = read_scenario(flags["scenario"]) if "scenario" in flags else {}
    merged["tune"] = merged.get("tune", {}) | {k: v for k, v in (tune or {}).items() if v is not None}
    if "faults" in flags:
        flags["faults"] = Faults.parse(flags["faults"])
    # As a flag, `seat` names the one to tune.
    flags.pop("seat", None)
    merged["seat"] = fields.get("seat") or merged.get("seat", [])
    flags["settings"] = dict(flags.get("set", []))
    try:
        return make_scenario(
            overridden(merged, {key: flags[key] for key in Scenario.__struct_fields__ if key in flags})
        )
    except InputError as error:
        problem, _, path = str(error).partition(" - at `")
        flag = path.rstrip("`").removeprefix("tune.")
        if flag in flags:
            raise flag_error(flag, flags[flag], problem) from None
        raise
