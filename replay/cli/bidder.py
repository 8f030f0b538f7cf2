"""`bidlab bidder`: serve one seat until it is told to stop."""

from __future__ import annotations

import logging
import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from exchange.openrtb.errors import InputError
from replay.cli.flags import add_strategy_flags

if TYPE_CHECKING:
    from bidder.plan import Plan
    from bidder.settings import Addresses

log = logging.getLogger(__name__)

_PLAN_FLAGS = ("strategy", "set", "budget", "timezone", "currency")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The admin API exists only when BIDLAB_ADMIN_TOKEN is set."
    add = parser.add_argument_group("what it bids").add_argument
    add_strategy_flags(parser)
    add("--budget", help="money per day, none, or with --history a share such as 20%% (default: 6020)")
    add("--timezone", metavar="NAME", help="where the day ends (default: UTC)")
    add("--currency", metavar="CODE", help="of the budget and the books (default: USD, with CNY at par)")
    add("--plan", metavar="FILE", help="campaigns in TOML or JSON, instead of the flags above")
    add("--history", action="append", metavar="LOG_OR_TOTALS", help="earlier days, for averages and pacing")
    add("--advertiser", metavar="ID", help="only this advertiser's rows of the history")
    add("--model", help="a pCTR model from `bidlab train`")
    add("--allow-strategy", action="append", metavar="FILE.py:NAME", help="lets later plans use it")
    add("--seed", type=int, metavar="N", help="seeds every random draw (default: 0)")

    add = parser.add_argument_group("how it is served").add_argument
    add("--seat", metavar="NAME", help="its name in responses, metrics and the bank (default: bidlab)")
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8080, metavar="P", help="for POST /bid and notices (default: 8080)")
    add("--admin-port", type=int, metavar="P", help="for metrics, health and admin (default: the next port)")
    add("--workers", type=int, metavar="N", help="processes that bid (default: 1)")
    add(
        "--notice-port",
        type=int,
        metavar="P",
        help="the first of the workers' own ports (default: free ones)",
    )
    add("--notice-url", metavar="URL", help="as the exchange reaches us, such as http://10.0.0.7:{port}")
    add("--clock", choices=["wall", "log"], help="log follows a replay's time (default: wall)")
    add(
        "--bank", metavar="FILE_OR_URL", help="SQLite, or redis://... (default: bidlab-bank/SEAT-PORT.sqlite)"
    )
    add("--hold", type=float, metavar="S", help="how long a bid's money waits for a notice (default: 90)")
    add("--drain", type=float, metavar="S", help="how long a stop waits for notices (default: 5)")


def run(args: Namespace) -> int:
    import asyncio

    from msgspec.structs import replace

    from bidder.serving.serve import serve
    from bidder.settings import TOKEN_VARIABLE, BidderSettings
    from replay.cli.flag_settings import settings_from

    admin_port = (args.port and args.port + 1) if args.admin_port is None else args.admin_port
    settings = settings_from(
        vars(args) | {"admin_port": admin_port, "plan": None},
        BidderSettings,
        hold_seconds="hold",
        drain_seconds="drain",
        strategy_files="allow_strategy",
    )
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None

    def announce(addresses: Addresses) -> None:
        log.info("Seat %s is bidding at %s", settings.seat, addresses.bid_url)
        api = "the admin API" if token else f"no admin API, since {TOKEN_VARIABLE} is not set"
        log.info("%s has /metrics, /healthz and %s.", addresses.admin_url, api)

    settings = replace(settings, plan=_plan(args), bank=args.bank or None)
    if not args.plan:
        settings = replace(settings, plan_flags=_plan_flags(args))
    return 0 if asyncio.run(serve(settings, token, announce)) else 1


def _plan_flags(args: Namespace) -> dict[str, object]:
    given = {flag: getattr(args, flag) for flag in _PLAN_FLAGS if getattr(args, flag) is not None}
    return given | ({"set": dict(args.set)} if args.set else {})


def _plan(args: Namespace) -> Plan | None:
    """None if no flag says what to bid, so that a restart goes on with the plan in the bank."""
    from msgspec.structs import replace

    from bidder.plan import Arm, Campaign
    from bidder.plan_check import decode_plan, read_plan
    from replay.standalone import budget_from, history_from

    flags = list(_plan_flags(args))
    if args.plan and flags:
        raise InputError(f"--plan and --{flags[0]} both say what to bid; put it all in the file")
    if not (args.plan or flags or args.history):
        return None
    history = history_from(args.history, args.advertiser) if args.history else None
    if args.plan:
        plan = read_plan(args.plan)
    else:
        campaign = {
            "arms": [{"strategy": args.strategy or Arm().strategy, "settings": dict(args.set or [])}],
            "budget": Campaign().budget if args.budget is None else budget_from(args.budget, history),
            "timezone": args.timezone or Campaign().timezone,
        }
        currency = {"currency": args.currency, "rates": {}} if args.currency else {}
        plan = decode_plan({"campaigns": [campaign], **currency}, "the flags")
    return plan if history is None else replace(plan, history=history)
