"""The budget under faults: 10,000 simulated schedules, then real processes on a synthetic day."""

import json
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psutil

from benchmarks.fault_schedules import simulate
from benchmarks.figures import Figure
from benchmarks.redis_server import RedisServer, free_port
from benchmarks.workload import DAY_ROWS, SEED, module_command
from bidder.budget.stores import IN_MEMORY, SqliteStore
from replay.logs.generator import generate

SCHEDULES = 10_000
# The share of the day after which a process is killed.
KILL_AT = 0.3


def simulated() -> list[Figure]:
    verdicts = [simulate(seed, SqliteStore(IN_MEMORY, "seat")) for seed in range(SCHEDULES)]
    inside = [verdict for verdict in verdicts if verdict.guaranteed]
    outside = [verdict for verdict in verdicts if not verdict.guaranteed]
    return [
        Figure("schedules inside the guarantee", len(inside), ""),
        Figure("  with overspend", sum(each.overspend_nanos > 0 for each in inside), "", at_most=0),
        Figure("schedules with notices that outlast their holds, or are lost", len(outside), ""),
        Figure("  with overspend", sum(each.overspend_nanos > 0 for each in outside), ""),
        Figure("schedules with any fault in the books", sum(bool(v.faults) for v in verdicts), "", at_most=0),
    ]


def replay(log: Path, *flags: object, kill: Callable[[psutil.Process], None] | None = None) -> dict:
    """The seat's summary, after the second day of the log with a binding budget."""
    port = free_port()
    command = ["run", log, "--budget", "20%", "--metrics-port", port, "--out", log.parent / "runs", "--json"]
    with psutil.Popen(module_command("replay.cli", *command, *flags), stdout=subprocess.PIPE) as run:
        while kill and run.poll() is None:
            time.sleep(0.2)
            if _auctions(port) > KILL_AT * DAY_ROWS:
                kill(run)
                kill = None
        summary = json.load(run.stdout)
    if kill:
        raise RuntimeError("the day ended before anything was killed")
    return summary["seats"][0]


def _auctions(port: int) -> float:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5) as page:
        return float(re.findall(rb"\nbidlab_exchange_auctions_total (\S+)", page.read())[0])
    return 0


def _children(run: psutil.Process, module: str) -> list[psutil.Process]:
    return [child for child in run.children(recursive=True) if module in child.cmdline()]


def kill_a_worker(run: psutil.Process) -> None:
    _children(run, "bidder.serving.worker")[0].kill()


def kill_the_bidder(run: psutil.Process) -> None:
    for process in _children(run, "bidder.serving.serve") + _children(run, "bidder.serving.worker"):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _spent(name: str, seat: dict, at_least: float) -> Figure:
    return Figure(f"{name}: budget spent", 100 * seat["spend"] / seat["budget"], "%", at_least, at_most=100)


def real(scratch: Path) -> list[Figure]:
    log = scratch / "faults" / "log"
    generate(log, days=2, rows_per_day=DAY_ROWS, seed=SEED)
    seat = replay(log, "--workers", 2, "--faults", "drop=0.05,repeat=0.05,delay=0.05")
    figures = [
        _spent("5% of notices each dropped, repeated and delayed", seat, 99),
        Figure(
            "  gap between the books", abs(seat["spend"] - seat["bidder_spend"]) * 1e9, "nanos", at_most=0
        ),
        _spent("kill -9 of one of two workers", replay(log, "--workers", 2, kill=kill_a_worker), 98),
        _spent("kill -9 of the only worker", replay(log, kill=kill_a_worker), 98),
        _spent("kill -9 of the whole bidder", replay(log, "--workers", 2, kill=kill_the_bidder), 98),
    ]
    with RedisServer(scratch / "faults" / "redis") as redis:

        def kill_redis(_: psutil.Process) -> None:
            redis.kill()
            time.sleep(0.5)
            redis.start()

        seat = replay(log, "--workers", 2, "--bank", redis.url, kill=kill_redis)
    return [*figures, _spent("kill -9 of Redis", seat, 98)]


def measure(scratch: Path) -> list[Figure]:
    return simulated() + real(scratch)
