"""One bidder core under wrk, with the model, ledger, SQLite bank and metrics on, against baselines."""

import asyncio
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.bare_stack import record
from benchmarks.figures import Figure
from benchmarks.workload import Workload, serving, workload
from bidder.admin_client import AdminClient
from bidder.launch import RunningBidder, start_bidder
from bidder.plan import Campaign, Plan
from bidder.settings import BidderSettings
from exchange.openrtb.money import MAX_BUDGET

ROUNDS = 9
SECONDS = 2


@contextmanager
def our_bidder(work: Workload) -> Iterator[RunningBidder]:
    # There is a budget, so that leases and holds are at work, but it never binds.
    plan = Plan(campaigns=(Campaign(budget=MAX_BUDGET),))
    with start_bidder(BidderSettings(plan=plan, model=str(work.model))) as bidder:
        yield bidder


def wrk(url: str, requests: Path) -> float:
    script = Path(__file__).with_name("varied_requests.lua")
    command = ["wrk", "-t1", "-c64", f"-d{SECONDS}s", "-s", script, url, "--", requests]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"not every request was answered:\n{report}")
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def measure(scratch: Path) -> list[Figure]:
    work = workload(scratch)
    recording = scratch / "recording"
    with our_bidder(work) as bidder:
        record(bidder.bid_urls[0], work.requests, recording)
        with (
            serving("benchmarks.plain_stack", "bidder", work.model, work.booster) as plain_url,
            serving("benchmarks.plain_stack", "no-content") as empty_url,
            serving("benchmarks.bare_stack", "server", recording) as bare_url,
            serving("benchmarks.bare_stack", "scoring-server", recording, work.model) as scoring_url,
        ):
            urls = (bidder.bid_urls[0], plain_url, empty_url, bare_url, scoring_url)
            # In turns, so that a noisy minute hits all alike.
            rounds = [[wrk(url, work.requests) for url in urls] for _ in range(ROUNDS)]
        admin = AdminClient(bidder.admin_url, bidder.token)
        totals = asyncio.run(admin.totals())
        started = time.perf_counter()
        asyncio.run(admin.push(Plan(), work.model.read_bytes()))
        swap_seconds = time.perf_counter() - started
    ours, plain, empty, bare, scoring = map(median, zip(*rounds, strict=True))
    bid_share = sum(row.bids for row in totals) / sum(row.auctions for row in totals)
    return [
        Figure(f"bidlab, with {work.trees} trees", ours, "requests/s"),
        Figure("answers that are signed bids with holds", 100 * bid_share, "%", at_least=50),
        Figure("the plain stack", plain, "requests/s"),
        Figure("aiohttp answering 204", empty, "requests/s"),
        Figure("bare httptools, same bytes", bare, "requests/s"),
        Figure("bare httptools with only the decoding and the pCTR", scoring, "requests/s"),
        Figure("bidlab / the plain stack", ours / plain, "x", at_least=10),
        Figure("bidlab / aiohttp answering 204", ours / empty, "x", at_least=1.5),
        Figure("bidlab / bare httptools", 100 * ours / bare, "%", at_least=60),
        Figure("a new plan and model, until acknowledged", 1000 * swap_seconds, "ms"),
    ]
