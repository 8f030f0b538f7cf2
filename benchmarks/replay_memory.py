"""Resident memory over a replay of three million auctions, with a new model trained for each day."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.workload import DAY_ROWS, SEED, module_command
from replay.logs.generator import generate

# The first is history.
DAYS = 8
MEGABYTE = 1e6


def measure(scratch: Path) -> list[Figure]:
    log = scratch / "eight-days"
    generate(log, days=DAYS, rows_per_day=DAY_ROWS, seed=SEED)
    command = module_command("replay.cli", "run", log, "--out", scratch / "runs", "--json")
    exchange, bidder = [], []
    with psutil.Popen(command, stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                exchange.append(run.memory_info().rss / MEGABYTE)
                if children := run.children(recursive=True):
                    bidder.append(sum(child.memory_info().rss for child in children) / MEGABYTE)
            time.sleep(0.1)
        auctions = json.load(run.stdout)["auctions"]
    third = len(bidder) // 3
    return [
        Figure("auctions", auctions, "", at_least=3e6),
        Figure("exchange, with log loading and training: peak", max(exchange), "MB", at_most=1000),
        Figure("bidder, all its processes: peak", max(bidder), "MB", at_most=300),
        Figure(
            "bidder: peak of the last third over the middle",
            max(bidder[-third:]) / max(bidder[third:-third]),
            "x",
            at_most=1.05,
        ),
    ]
