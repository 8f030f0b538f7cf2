"""The backtest against a pandas row loop of the same formula, and the whole command on a cached day."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.figures import Figure
from bidder.plan import Campaign, Plan
from exchange.clearing import Rules
from replay.backtest.driver import Backtest
from replay.driver import Stretch
from replay.history import history_of, sums_of
from replay.logs.generator import generate, synthetic_day

ROWS = 434_000
PANDAS_ROWS = 40_000
BUDGET = 6020.0


def measure(scratch: Path) -> list[Figure]:
    table = synthetic_day(0, rows=ROWS, seed=0)
    day = Stretch(0, table, table["true_ctr"].to_numpy(), None, history_of([sums_of(table)]))
    plans = {"seat": Plan(campaigns=(Campaign(budget=BUDGET),), history=day.history)}
    ours = ROWS / best_seconds(lambda: Backtest(plans, Rules(), 0).play(day), repeats=15)

    frame = pd.DataFrame(
        {
            "elapsed": table["time_ms"].to_numpy() % 86_400_000 / 86_400_000,
            "pctr": day.pctr,
            "floor": table["floor_micros"].to_numpy() / 1e6,
            "price": table["price_micros"].to_numpy() / 1e6,
            "clicked": table["clicked"].to_numpy(),
        }
    ).head(PANDAS_ROWS)
    theirs = PANDAS_ROWS / best_seconds(lambda: pandas_loop(frame, day.history.avg_ctr), repeats=3)

    # The first day trains the model, so one day is replayed.
    generate(scratch / "backtest-log", days=2, rows_per_day=ROWS)
    command = [sys.executable, "-m", "replay.cli", "backtest", "backtest-log", "--json"]
    whole = best_seconds(
        lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True), repeats=4
    )
    return [
        Figure("pandas iterrows loop of paced-lin", theirs, "rows/s"),
        Figure("Backtest of paced-lin, rows in memory", ours, "rows/s"),
        Figure("Backtest over the pandas loop", ours / theirs, "x", at_least=300),
        Figure("bidlab backtest on a cached day of 434,000 rows, with its model", whole, "s", at_most=2),
    ]


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    """The first repeat fills the caches."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def pandas_loop(frame: pd.DataFrame, base_ctr: float) -> tuple[int, int, float]:
    base_bid, ctr_coef, pay_to_bid_coef, pacing_coef, weight = 50, 1, 0, 1, ROWS
    wins = clicks = 0
    spend = bid_sum = 0.0
    for _, row in frame.iterrows():
        avg_ctr = (base_ctr * weight + clicks) / (weight + wins)
        ratio = min(max(bid_sum / spend, 0.5), 2) if spend else 1
        pace = min(max(BUDGET * row["elapsed"] / spend, 0.5), 2) if spend else 1
        bid = base_bid * (1 + ctr_coef * (row["pctr"] / avg_ctr - 1))
        bid *= (1 + pay_to_bid_coef * (ratio - 1)) * (1 + pacing_coef * (pace - 1))
        bid = min(bid, (BUDGET - spend) * 1000)
        cost = max(row["floor"], row["price"])
        if bid >= cost:
            wins += 1
            clicks += row["clicked"]
            spend += cost / 1000
            bid_sum += bid / 1000
    return wins, clicks, spend
