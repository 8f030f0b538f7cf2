"""`bidlab exchange`: replay a log against bidders that are already serving."""

import re
from argparse import ArgumentParser, Namespace

from exchange.openrtb.errors import InputError
from replay.cli.endpoint_flags import add_endpoint_flags, endpoint_from
from replay.cli.flags import add_exchange_flags, add_laps_flag, add_log_flags, add_output_flags, scenario_from
from replay.cli.run import replay


def configure(parser: ArgumentParser) -> None:
    add_log_flags(parser)
    parser.add_argument("--bidder", nargs="+", action="extend", metavar="[NAME=]URL", help="a seat's bid URL")
    parser.add_argument("--scenario", metavar="FILE", help="a TOML file whose seats each have a URL")
    parser.add_argument(
        "--budget", help="what each seat may win in a day: 6020, 20%% or 1/32 (default: none)"
    )
    add_laps_flag(parser)
    add_output_flags(parser)
    add_exchange_flags(parser)
    add_endpoint_flags(parser)


def run(args: Namespace) -> int:
    seats = []
    for position, bidder in enumerate(args.bidder or (), 1):
        named = re.fullmatch(r"([^=:/]+)=(.*)", bidder)
        name, url = named.groups() if named else (f"bidder-{position}", bidder)
        seats.append({"name": name, "endpoint": endpoint_from(url, args)})
    scenario = scenario_from(args, seat=seats)
    if not all(seat.foreign for seat in scenario.seats):
        raise InputError("give each seat a URL with --bidder; to have bidders started, use `bidlab run`")
    return replay(scenario, as_json=args.json)
