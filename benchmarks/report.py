"""Building the reports of backtests on synthetic logs: one of a day, and one of three million auctions."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.figures import Figure
from replay.logs.generator import generate
from replay.report.build import write_report
from replay.run_folder import RunFolder


def measure(scratch: Path) -> list[Figure]:
    log, day, week = (scratch / f"report-{name}" for name in ("log", "day", "week"))
    generate(log, days=2)
    _bidlab("backtest", log, "--out", day)
    scenario = scratch / "report.toml"
    scenario.write_text("laps = 7\nbidders = 2\n")
    _bidlab("backtest", log, "--scenario", scenario, "--out", week)

    started = time.perf_counter()
    write_report(RunFolder(day))
    day_seconds = time.perf_counter() - started
    started = time.perf_counter()
    _bidlab("report", week)
    week_seconds = time.perf_counter() - started

    day_name, week_name = (f"{RunFolder(run).summary()['auctions']:,} auctions" for run in (day, week))
    return [
        Figure(f"report at the end of a backtest, {day_name}", day_seconds, "s", at_most=0.2),
        Figure(f"bidlab report, {week_name}, two seats", week_seconds, "s", at_most=10),
        Figure("size of that report", (week / "report.html").stat().st_size / 1e6, "MB", at_most=8),
    ]


def _bidlab(*args: object) -> None:
    subprocess.run([sys.executable, "-m", "replay.cli", *map(str, args)], check=True, capture_output=True)
