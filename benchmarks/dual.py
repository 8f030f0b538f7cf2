"""How near `dual` comes to the hindsight bound, on synthetic days and on BIDLAB_TEST_DATA's scored files."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from benchmarks.figures import Figure
from replay.api import compare
from replay.logs.generator import generate

ROWS = 434_000
SEEDS = (101, 102, 103, 104, 105)
BUDGETS = ("1/32", "1/16", "1/5")
TRAFFIC = {"known": "known", "20% under the forecast": ROWS / 0.8, "20% over the forecast": ROWS / 1.2}
SCORED = {"2997/test.theta.txt": "2997/info.json", "1458/test.txt": "1458/train.txt", "1458/train.txt": None}


def measure(scratch: Path) -> list[Figure]:
    tables: dict[str, list[pl.DataFrame]] = {case: [] for case in TRAFFIC}
    for seed in SEEDS:
        generate(log := scratch / "dual-log", days=2, rows_per_day=ROWS, seed=seed)
        for case, traffic in TRAFFIC.items():
            tables[case].append(compare(log, ["dual"], BUDGETS, traffic=traffic))
        shutil.rmtree(log)
    figures = []
    for case, each in tables.items():
        least = [98 if case == "known" else 95] * len(BUDGETS)
        figures += figures_of(f"Worst of {len(SEEDS)} synthetic days, traffic {case}", pl.concat(each), least)

    if data := os.environ.get("BIDLAB_TEST_DATA"):
        scored = Path(data, "ipinyou/scored")
        for file, history in SCORED.items():
            table = compare(scored / file, ["dual"], BUDGETS, history=history and scored / history)
            # Advertiser 2997's market cheapens part-way through, so even spending reaches only 97.5% at 1/32.
            figures += figures_of(file, table, [96 if file.startswith("2997") else 98, 98, 98])
    return figures


def figures_of(name: str, table: pl.DataFrame, least: Sequence[float]) -> list[Figure]:
    reached = [min(table.filter(budget_label=budget)["share_of_bound"]) for budget in BUDGETS]
    return [
        *(
            Figure(f"{name}, {budget}", 100 * share, "% of the bound", at_least=target)
            for budget, share, target in zip(BUDGETS, reached, least, strict=True)
        ),
        Figure(
            f"{name}, least spent", 100 * min(table["spend"] / table["budget"]), "%", at_least=99, at_most=100
        ),
    ]
