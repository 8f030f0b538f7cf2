"""Loading a week of raw logs a day at a time: first time, from the cache, and with pandas and a merge.

The week has 12 million synthetic rows, and then a tenth of that. It needs 7 GB of scratch space.
`python -m benchmarks.log_loading ROWS` takes another size. Each load gets a process of its own.
"""

import csv
import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.figures import Figure
from replay.logs.generator import generate
from replay.logs.layouts import RAW_FIELDS
from replay.logs.log import open_log

WEEK_ROWS = 12_000_000
DAYS = 7
ROUNDS = 3


class Load(NamedTuple):
    counts: tuple[int, int]
    seconds: float
    peak_gb: float


def with_bidlab(folder: Path) -> tuple[int, int]:
    """Every column of every day, checked, joined and in time order. The first call writes the cache."""
    log = open_log([folder])
    rows = clicks = 0
    for day in log.days:
        table = log.day(day)
        rows, clicks = rows + len(table), clicks + int(table["clicked"].sum())
        del table
    return rows, clicks


def with_pandas(folder: Path) -> tuple[int, int]:
    import pandas as pd  # type: ignore[import-untyped]

    def read(path: Path) -> pd.DataFrame:
        return pd.read_csv(path, sep="\t", names=RAW_FIELDS, quoting=csv.QUOTE_NONE)

    key = ["request_id", "creative"]
    clicked = pd.concat(map(read, folder.glob("clk.*")))[key].drop_duplicates().assign(clicked=True)
    rows = clicks = 0
    for path in sorted(folder.glob("imp.*")):
        table = read(path).merge(clicked, on=key, how="left")
        rows, clicks = rows + len(table), clicks + int(table["clicked"].count())
        del table
    return rows, clicks


def timed(load: Callable[[Path], tuple[int, int]], folder: Path) -> Load:
    if load is with_pandas:
        import pandas  # noqa: F401  (imports are outside both timings)
    os.environ["BIDLAB_CACHE"] = str(folder / ".cache")
    started = time.perf_counter()
    counts = load(folder)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Load(counts, seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def write_week(folder: Path, rows: int) -> None:
    generate(folder, days=DAYS, rows_per_day=rows // DAYS)
    # Real logs have no true CTRs to read.
    for truth in folder.glob("truth.*"):
        truth.unlink()
    os.sync()


def loads(scratch: Path, rows: int, *ways: Callable[[Path], tuple[int, int]]) -> list[Load]:
    """The median load of each way. A round takes them in turn, from an empty cache."""
    with (
        TemporaryDirectory(dir=scratch) as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes,
    ):
        processes.submit(write_week, Path(folder), rows).result()
        rounds = []
        for _ in range(ROUNDS):
            rounds.append([processes.submit(timed, way, Path(folder)).result() for way in ways])
            shutil.rmtree(Path(folder, ".cache"))
    if len({result.counts for results in rounds for result in results}) > 1:
        raise RuntimeError(f"the loads disagree on rows and clicks: {rounds}")
    return [sorted(results)[ROUNDS // 2] for results in zip(*rounds, strict=True)]


def measure(scratch: Path, rows: int = WEEK_ROWS) -> list[Figure]:
    first, cached, pandas = loads(scratch, rows, with_bidlab, with_bidlab, with_pandas)
    (tenth,) = loads(scratch, rows // 10, with_bidlab)
    return [
        Figure(f"{rows:,} synthetic rows: pandas.read_csv and a merge", pandas.seconds, "s"),
        Figure("First load, which also writes the cache", first.seconds, "s"),
        Figure("From the cache", cached.seconds, "s"),
        Figure("First load against pandas", pandas.seconds / first.seconds, "x", at_least=3),
        Figure("The cache against pandas", pandas.seconds / cached.seconds, "x", at_least=20),
        Figure("Peak memory", max(first.peak_gb, cached.peak_gb), "GB", at_most=3),
        Figure(
            "Time per row, against a tenth of the rows", first.seconds / tenth.seconds / 10, "x", at_most=1.3
        ),
    ]


if __name__ == "__main__":
    with TemporaryDirectory(prefix="bidlab-bench-") as scratch:
        print(*measure(Path(scratch), *map(int, sys.argv[1:])), sep="\n")
