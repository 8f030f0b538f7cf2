"""`bidlab run` on a day of 434,000 auctions, notices included, against the plain and the bare stack."""

import json
from pathlib import Path
from statistics import median

from benchmarks.bare_stack import record
from benchmarks.bidder_core import our_bidder
from benchmarks.figures import Figure
from benchmarks.workload import Workload, output_of, serving, workload
from exchange.openrtb.money import MAX_BUDGET
from replay.live.driver import MAX_IN_FLIGHT

ROUNDS = 3
SECONDS = 3


def replay(work: Workload, scratch: Path, *flags: object) -> dict:
    command = ("run", work.log, "--model", work.model, "--out", scratch / "runs", "--json", *flags)
    summary = json.loads(output_of("replay.cli", *command))
    if summary["differences"]:
        raise RuntimeError(f"the books differ: {summary['differences']}")
    return summary


def measure(scratch: Path) -> list[Figure]:
    work = workload(scratch)
    recording = scratch / "recording"
    with our_bidder(work) as bidder:
        record(bidder.bid_urls[0], work.requests, recording)
    rounds = []
    with (
        serving("benchmarks.plain_stack", "bidder", work.model, work.booster) as plain_url,
        serving("benchmarks.bare_stack", "server", recording) as bare_url,
    ):
        bare_client = ("benchmarks.bare_stack", "client", recording, bare_url)
        for _ in range(ROUNDS):
            summary = replay(work, scratch, "--budget", MAX_BUDGET, "--set", "pacing_coef=0.1")
            rounds.append(
                (
                    summary["auctions"] / summary["seconds"],
                    float(output_of("benchmarks.plain_stack", "exchange", plain_url, work.requests, SECONDS)),
                    float(output_of(*bare_client, 64, 1, SECONDS)),
                    float(output_of(*bare_client, 3, MAX_IN_FLIGHT // 3, SECONDS)),
                )
            )
    ours, plain, bare, bare_pipelined = map(median, zip(*rounds, strict=True))
    return [
        Figure("bidlab run, one bidder", ours, "auctions/s"),
        Figure(
            "auctions with a bid", 100 * summary["seats"][0]["bids"] / summary["auctions"], "%", at_least=50
        ),
        Figure("the plain stack", plain, "auctions/s"),
        Figure("bare httptools, 64 connections", bare, "auctions/s"),
        Figure("bare httptools, pipelined like bidlab", bare_pipelined, "auctions/s"),
        Figure("bidlab / the plain stack", ours / plain, "x", at_least=6),
        Figure("bidlab / bare httptools, 64 connections", 100 * ours / bare, "%", at_least=50),
        Figure("bidlab / bare httptools, pipelined", 100 * ours / bare_pipelined, "%"),
    ]
