"""Every command's wall time and peak memory, on a small input and on one ten times the usual size.

A cold run has an empty cache of logs and models. The large inputs take minutes, and 8 GB of scratch space.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.workload import DAY_ROWS, module_command
from bidder.launch import start_bidder
from bidder.settings import BidderSettings

SEED = 4242
SMALL_DAY_ROWS = 20_000
API_CALL = "from replay.api import backtest; backtest('logs', 'dual')"


def timed(name: str, command: list[str], folder: Path, at_most: float | None = None) -> Figure:
    """Memory is the largest sum over the command's processes, sampled five times a second."""
    peak = 0
    started = time.perf_counter()
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.2)
                break
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
    seconds = time.perf_counter() - started
    if process.returncode:
        raise RuntimeError(f"{name} ended with status {process.returncode}")
    return Figure(name, seconds, f"s, {peak / 1e6:,.0f} MB" if peak else "s", at_most=at_most)


def bidlab(line: str, folder: Path, label: str = "", at_most: float | None = None) -> Figure:
    return timed(f"{label}{line}", module_command("replay.cli", *line.split()), folder, at_most)


def on_a_log(scratch: Path, rows: int, label: str) -> list[Figure]:
    """Two days: one of history, and one to replay."""
    folder = scratch / f"commands-{rows}"
    folder.mkdir()
    figures = [bidlab(f"data generate logs --days 2 --rows-per-day {rows} --seed {SEED}", folder, label)]
    for line in ("data inspect logs", "backtest logs"):
        shutil.rmtree(os.environ["BIDLAB_CACHE"], ignore_errors=True)
        figures += [bidlab(line, folder, f"{label}{state}: ") for state in ("cold", "warm")]
    figures.append(timed(f"{label}the Python API's backtest", [sys.executable, "-c", API_CALL], folder))
    for line in (
        "train logs --out model",
        "compare logs",
        "tune logs --offline",
        "run logs --out run",
        "report run",
    ):
        figures.append(bidlab(line, folder, label))
    if rows == DAY_ROWS:
        for flags in ("--bidders 2", "--bidders 4", "--workers 2"):
            figures.append(bidlab(f"run logs {flags}", folder, label))
    shutil.rmtree(folder)
    return figures


def without_a_log(scratch: Path) -> list[Figure]:
    figures = [bidlab(line, scratch, at_most=0.3) for line in ("--help", "run --help", "load --help")]
    lines = [f"arena --rounds {rounds}" for rounds in (1000, 100_000)]
    lines += [f"bandits --pulls {pulls} --policy ab,ucb1,thompson" for pulls in (2000, 200_000)]
    figures += [bidlab(line, scratch) for line in (*lines, "demo")]
    started = time.perf_counter()
    with start_bidder(BidderSettings()) as bidder:
        figures.append(Figure("a bidder with no model, until it bids", time.perf_counter() - started, "s"))
        for line in ("check {}", "load {} --rate 1000 --duration 1"):
            command = module_command("replay.cli", *line.format(bidder.bid_url).split())
            figures.append(timed(line.format("URL"), command, scratch))
    return figures


def measure(scratch: Path) -> list[Figure]:
    sizes = {"small: ": SMALL_DAY_ROWS, "usual: ": DAY_ROWS, "large: ": 10 * DAY_ROWS}
    return without_a_log(scratch) + [
        each for label, rows in sizes.items() for each in on_a_log(scratch, rows, label)
    ]
