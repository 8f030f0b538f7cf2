"""Small seeded markets in memory."""

import numpy as np
import polars as pl

from bidder.history import History
from bidder.plan import Arm, Campaign, Plan
from exchange.clearing import Rules
from exchange.openrtb.clock import DAY_MS
from replay.backtest.driver import Backtest
from replay.driver import Stretch

START_MS = 15_862 * DAY_MS


def even_day(rows=3000, day=0, history=None):
    rng = np.random.default_rng(day)
    pctr = rng.exponential(0.02, rows)
    table = pl.DataFrame(
        {
            "time_ms": START_MS + day * DAY_MS + np.arange(rows) * DAY_MS // rows,
            "floor_micros": rng.choice([0, 5, 50], rows) * 1_000_000,
            "price_micros": rng.integers(0, 140, rows) * 1_000_000,
            "clicked": rng.random(rows) < pctr,
        }
    )
    history = history or History(avg_ctr=0.02, impressions=rows, auctions_per_day=rows)
    return Stretch(day * rows, table, pctr, None, history)


def plan_of(strategy, budget, history, **settings):
    arm = Arm(strategy=strategy, settings=settings)
    return Plan(campaigns=(Campaign(budget=budget, arms=(arm,)),), history=history)


def play_alone(day, strategy, budget, **settings):
    """The outcomes, and the seat's totals."""
    backtest = Backtest({"seat": plan_of(strategy, budget, day.history, **settings)}, Rules(), 0)
    outcomes = backtest.play(day)
    [totals] = backtest.totals("seat")
    return outcomes, totals
