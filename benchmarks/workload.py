"""The synthetic traffic, model and helper processes that the bidder and replay benchmarks share."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bidder.ctr.training import fit
from replay.logs.generator import generate, synthetic_day
from replay.logs.lots import lots_of

DAY_ROWS = 434_000
VARIED_REQUESTS = 50_000
# Not the seed of the demo or the tests.
SEED = 77


@dataclass(frozen=True)
class Workload:
    """A model of two days, and the day after them, as a log and as request bodies, one a line."""

    model: Path
    booster: Path
    log: Path
    requests: Path
    trees: int


@cache
def workload(scratch: Path) -> Workload:
    folder = scratch / "workload"
    log = folder / "log"
    generate(log, days=3, rows_per_day=DAY_ROWS, seed=SEED)
    trained = fit((synthetic_day(day, rows=DAY_ROWS, seed=SEED) for day in range(2)), synthetic=True)
    made = Workload(
        model=folder / "model",
        booster=folder / "booster.ubj",
        log=sorted(log.glob("imp.*"))[-1],
        requests=folder / "requests.jsonl",
        trees=trained.booster.num_boosted_rounds(),
    )
    trained.model.save(made.model)
    trained.booster.save_model(made.booster)
    day = synthetic_day(2, rows=DAY_ROWS, seed=SEED).gather_every(DAY_ROWS // VARIED_REQUESTS)
    made.requests.write_bytes(b"\n".join(lot.body for lot in lots_of(day, 0)) + b"\n")
    return made


def module_command(module: str, *args: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, args)]


def output_of(module: str, *args: object) -> str:
    return subprocess.run(module_command(module, *args), stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def serving(module: str, *args: object) -> Iterator[str]:
    """Starts a server that prints its URL, and yields that."""
    with subprocess.Popen(module_command(module, *args), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.kill()
