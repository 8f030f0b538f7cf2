"""`bidlab check`: test any bidder against the OpenRTB rules."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from exchange.openrtb.errors import InputError
from replay.cli.endpoint_flags import endpoint_from, header
from replay.cli.output import results

MAX_TMAX_MS = 10_000


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="where the bidder takes bid requests")
    parser.add_argument("--tmax", type=int, default=100, metavar="MS", help="the deadline (default: 100)")
    parser.add_argument("--request", type=Path, metavar="FILE", help="a bid request that the bidder bids on")
    parser.add_argument("--strict", action="store_true", help='fail on a broken "should" too')
    parser.add_argument(
        "-H", "--header", type=header, action="append", metavar="'NAME: VALUE'", help="sent with each request"
    )
    parser.add_argument("--gzip", action="store_true", help="compress the requests")
    parser.add_argument(
        "--currency", type=str.upper, metavar="CODE", help="its currency (default: found by trying)"
    )
    # A check has no market and sends one request at a time, so an endpoint's other settings do not apply.
    parser.set_defaults(price_scale=None, notice_host=None, connections=None, pipelining=None)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder (default: a new one under runs/)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: Namespace) -> int:
    if not 1 <= args.tmax <= MAX_TMAX_MS:
        raise InputError(f"--tmax is {args.tmax}; give milliseconds from 1 to {MAX_TMAX_MS}")
    endpoint = endpoint_from(args.url, args)

    from replay.check import run_check
    from replay.cli.closing import finish

    folder, summary = run_check(
        endpoint, tmax_ms=args.tmax, request_file=args.request, strict=args.strict, out=args.out
    )
    finish(folder, summary, _show, as_json=args.json)
    return 0 if summary["passed"] else 1


def _show(summary: Mapping[str, Any]) -> None:
    def line(text: str, style: str | None = None) -> None:
        results.print(text, style=style, soft_wrap=True)

    for finding in summary["failures"] + summary["warnings"]:
        if finding["request_file"] is None:
            line(f"UNTESTED: {finding['message']}", "bold red")
            continue
        heading = (
            f"{finding['strength'].upper()} {finding['rule']} (OpenRTB 2.6, section {finding['section']})"
        )
        line(heading, "bold red" if finding["strength"] == "must" else "bold yellow")
        line(f"  {finding['message']}")
        line(f"  probe: {finding['probe']}; answers that broke it: {finding['count']}")
        line(f"  saved: {Path(summary['folder'], finding['request_file'])} and its .response.txt")
    for reason in summary["skipped"] if summary["verdict"] != "untested" else ():
        line(f"Not tested: {reason}")
    counts = f"{summary['requests']} synthetic requests drew {summary['bids']} bids"
    line(f"{summary['verdict'].capitalize()}: {summary['url']}; {counts}.", "bold")
