"""`bidlab load`: an open-loop load test of any bidder."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from exchange.openrtb.errors import InputError
from replay.cli.endpoint_flags import add_endpoint_flags, endpoint_from
from replay.cli.flags import add_columns_flag, add_output_flags


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def shard(text: str) -> tuple[int, int]:
    index, count = text.split("/")
    return int(index), int(count)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", metavar="URL", help="where the bidder takes bid requests")
    add = parser.add_argument_group("schedule").add_argument
    add("--rate", type=float, metavar="N", help="requests a second (default: 100)")
    add("--duration", type=float, metavar="S", help="seconds (default: 10, or 3 for each step of a search)")
    add("--tmax", type=int, metavar="MS", help="the deadline, from the planned send (default: 100)")
    add("--ramp-to", type=float, metavar="N", help="move from --rate to this rate")
    add("--poisson", action="store_true", help="random gaps between requests")
    add("--speed", type=float, metavar="X", help="follow the log's own times, X times faster")
    add("--find-max", action="store_true", help="search from --rate for the highest rate that passes")
    add("--max-rate", type=float, metavar="N", help="the highest rate that the search may try")
    add("--warmup", type=float, metavar="S", help="seconds of load that are not counted")
    add("--wait", type=float, metavar="S", help="seconds to wait for the bidder to be ready (default: 2)")
    add("--ready-url", metavar="URL", help="ready means that this has a 2xx status")

    add = parser.add_argument_group("traffic (default: synthetic, in USD)").add_argument
    add("--log", nargs="+", metavar="LOG", help="a log's auctions, with its prices and clicks")
    add("--advertiser", metavar="ID", help="only this advertiser's rows")
    add_columns_flag(add)
    add("--requests", nargs="+", metavar="PATH", help="your own requests: .json, .jsonl or folders")
    add("--fresh-ids", action="store_true", help="give your requests a new id each time")
    add("--first-price", action="store_true", help="winners pay their bid")

    add = parser.add_argument_group(
        "thresholds", "A share of the requests is written as 0.01 or 1%."
    ).add_argument
    add("--max-p99", type=float, metavar="MS")
    for name in ("late", "errors", "invalid"):
        add(f"--max-{name}", type=share, metavar="SHARE")
    add("--max-missed", type=share, metavar="SHARE", help="those three together (with --find-max: 1%%)")
    add("--min-bid-rate", type=share, metavar="SHARE")
    add("--max-undelivered", type=share, metavar="SHARE", help="of the notices")

    add = parser.add_argument_group("more load").add_argument
    add("--processes", type=int, metavar="N", help="processes that share the rate (default: 1)")
    add("--shard", type=shard, metavar="I/N", help="send part I of N of the rate, counted from 1")
    add("--start-at", type=float, metavar="EPOCH", help="seconds since 1970, so that shards start together")
    add("--merge", nargs="+", type=Path, metavar="RUN_DIR", help="add up shards, instead of sending")
    add_endpoint_flags(parser)
    add_output_flags(parser)


def run(args: Namespace) -> int:
    if bool(args.url) == bool(args.merge):
        raise InputError(
            "give the bidder's URL, or --merge with the folders of shards; see `bidlab load --help`"
        )
    from msgspec.structs import asdict

    from exchange.http.address import public_url, split_url
    from exchange.load.verdict import Thresholds
    from replay.cli.closing import finish
    from replay.cli.flag_settings import settings_from
    from replay.load.merge import copy_records, merged_summary
    from replay.load.run import LoadTest
    from replay.load.settings import LoadSettings
    from replay.run_folder import RunFolder

    thresholds = settings_from(vars(args), Thresholds)
    if args.merge:
        shards = [RunFolder(path) for path in args.merge]
        summary = merged_summary(shards, thresholds)
        folder = RunFolder.create(args.out, "load", {"merge": args.merge, **asdict(thresholds)})
        copy_records(shards, folder.records)
    else:
        settings = settings_from(vars(args), LoadSettings)
        endpoint = endpoint_from(args.url, args)
        split_url(settings.ready_url or args.url)
        test = LoadTest(endpoint, settings, thresholds, fit_connections=args.connections is None)
        # Headers and queries may hold secrets, so they are not stored.
        stored = asdict(settings) | asdict(thresholds) | asdict(endpoint)
        stored |= {"url": public_url(args.url), "headers": list(endpoint.headers)}
        stored["ready_url"] = settings.ready_url and public_url(settings.ready_url)
        folder = RunFolder.create(args.out, "load", stored)
        summary = test.run(folder.records)
    finish(folder, summary, _show, as_json=args.json)
    return 0 if summary["passed"] else 1


def _show(summary: Mapping[str, Any]) -> None:
    from replay.cli.output import print_table, results

    def milliseconds(value: float | None) -> str:
        return "-" if value is None else f"{value:,.2f}"

    traffic = ", synthetic traffic" if summary["synthetic"] else ""
    counts = ("offered", "answered", "bids", "no_bids", "late", "invalid", "errors", "wins")
    print_table(
        f"{summary['url']}: {summary['sent_rate']:,.0f} a second for {summary['seconds']:g} s{traffic}",
        ["", *(name.replace("_", "-") for name in counts)],
        [["requests", *(f"{summary[name]:,}" for name in counts)]],
    )
    times = {
        "from the planned send": summary["latency_ms"],
        "of which the generator's lag": summary["lag_ms"],
    }
    print_table(
        f"\nLatency in ms, with a deadline of {summary['tmax_ms']:g}",
        ["", "p50", "p90", "p99", "p99.9", "max"],
        [[name, *map(milliseconds, row.values())] for name, row in times.items()],
    )
    notices = [
        f"{count:,} {kind} {outcome}"
        for outcome in ("delivered", "lost", "blocked")
        for kind, count in summary["notices"][outcome].items()
        if count
    ]
    lines = ["", f"Notices: {', '.join(notices) or 'none'}"]
    if summary["partly_invalid"]:
        lines.append(
            f"{summary['partly_invalid']:,} of the bids came with an invalid one in the same answer."
        )
    for problem, message in summary["examples"].items():
        count = summary["invalid_by_rule"].get(problem)
        lines.append(f"{problem}{f' ({count:,})' if count else ''}, for example: {message}")
    if summary.get("max_rate"):
        lines.append(f"Highest rate that passed: {summary['max_rate']:,.0f} a second")
    for line in (*lines, *summary["notes"], *(f"FAILED: {failure}" for failure in summary["failures"])):
        results.print(line, soft_wrap=True)
