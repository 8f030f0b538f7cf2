"""The markets that tuning methods are compared on, and the scoring that no method sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs
from scipy.stats import qmc

from bidder.ctr.batch import predict
from bidder.ctr.training import train
from bidder.plan import Arm, Campaign, Plan, Window
from bidder.tuning.problem import PACED_LIN_RANGES, Parameters
from bidder.tuning.windows import Played
from exchange.clearing import NO_WINNER, Rules
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.money import to_money
from replay.backtest.driver import Backtest
from replay.driver import Stretch
from replay.history import history_of, sums_of
from replay.logs.generator import synthetic_day
from replay.logs.log import open_log

BOX = PACED_LIN_RANGES["clicks"]
SEAT = "tuned"
BUDGET_SHARE = 0.2
DAY_AUCTIONS = 434_000
HISTORY_DAYS, TUNING_DAYS, EARLY_DAYS, LATER_DAYS = 3, 18, 6, 3
KEPT_COLUMNS = ("time_ms", "price_micros", "floor_micros", "clicked", "true_ctr")


@dataclass(frozen=True)
class World:
    seed: int
    budget: float
    # The last day of history, for warm starts.
    earlier: Stretch
    tuning: list[Stretch]
    # Recommendations are scored on these days, which no method is tuned on.
    later: list[Stretch]

    def true_clicks(self, parameters: Parameters, days: Sequence[Stretch]) -> float:
        return sum(self.daily_true_clicks(parameters, days))

    def daily_true_clicks(self, parameters: Parameters, days: Sequence[Stretch]) -> list[float]:
        windows = DayWindows(self, days)
        for day in range(len(days)):
            windows.run(f"day-{day}", [Arm(settings=parameters)])
        return windows.true_clicks

    def best_point(self) -> Parameters:
        """256 Sobol points on one later day, then ever closer ones around the best on all later days."""

        def ranked(points: np.ndarray, days: Sequence[Stretch]) -> list[tuple[float, list[float]]]:
            return sorted(((self.true_clicks(in_box(p), days), p) for p in points.tolist()), reverse=True)

        sobol = qmc.Sobol(len(BOX), seed=self.seed)
        coarse = ranked(sobol.random(256), self.later[: len(self.later) // 3])
        best = ranked(np.array([point for _, point in coarse[:8]]), self.later)[0]
        for reach in (0.3, 0.2, 0.1, 0.05):
            near = (best[1] + reach * (2 * sobol.random(16) - 1)).clip(0, 1)
            best = max(best, ranked(near, self.later)[0])
        return in_box(best[1])


class DayWindows:
    """One day a window, through the backtest. It notes the true clicks of each."""

    def __init__(self, world: World, days: Sequence[Stretch]) -> None:
        self.true_clicks: list[float] = []
        self._budget = world.budget
        self._days = iter(days)
        self._driver = Backtest({SEAT: Plan()}, Rules(), world.seed)

    def run(self, name: str, arms: Sequence[Arm], *, held_out: bool = False) -> Played:
        day = next(self._days)
        start_ms = day.table["time_ms"][0] // DAY_MS * DAY_MS
        window = Window(name=name, start_ms=start_ms, end_ms=start_ms + DAY_MS)
        campaign = Campaign(budget=self._budget, arms=tuple(arms), window=window)
        self._driver.apply(SEAT, Plan(campaigns=(campaign,), history=day.history))
        won = self._driver.play(day).winners != NO_WINNER
        self.true_clicks.append(float(day.table["true_ctr"].to_numpy() @ won))
        return Played(name, window.start_ms, window.end_ms, self._driver.totals(SEAT))

    def bookmark(self) -> None:
        return None


def in_box(unit_point: Sequence[float]) -> Parameters:
    return {
        name: low + at * (high - low) for (name, (low, high)), at in zip(BOX.items(), unit_point, strict=True)
    }


def synthetic_worlds(seed: int) -> tuple[World, World]:
    """A steady market, and one whose prices rise by half after the same history. Both use one model."""
    past = [synthetic_day(day, rows=DAY_AUCTIONS, seed=seed) for day in range(HISTORY_DAYS)]
    model = train(past, seed=seed, synthetic=True)
    history = history_of(map(sums_of, past))
    budget = BUDGET_SHARE * to_money(sum(day["price_micros"].sum() for day in past)) / HISTORY_DAYS

    def stretch(day: int, price_scale: float) -> Stretch:
        table = synthetic_day(day, rows=DAY_AUCTIONS, seed=seed, price_scale=price_scale)
        return Stretch(day * DAY_AUCTIONS, table.select(KEPT_COLUMNS), predict(model, table), None, history)

    def world(tuning_days: int, price_scale: float) -> World:
        days = [stretch(HISTORY_DAYS + day, price_scale) for day in range(tuning_days + LATER_DAYS)]
        return World(seed, budget, earlier, days[:tuning_days], days[tuning_days:])

    earlier = stretch(HISTORY_DAYS - 1, 1.0)
    return world(TUNING_DAYS, 1.0), world(EARLY_DAYS, 1.5)


def scored_world(file: Path) -> World:
    """A scored log cut into 30 days: 2 of history, 18 to tune on and 10 to score by logged clicks."""
    log = open_log([file])
    table = log.day(log.days[0])
    rows = table.height // 30
    table = table.with_columns(
        time_ms=pl.int_range(pl.len()) * DAY_MS // rows, true_ctr=pl.col("clicked") * 1.0
    )
    past = [sums_of(table[:rows]), sums_of(table[rows : 2 * rows])]
    history = structs.replace(history_of(past, ctr_from_pctr=True), hourly=None)
    whole = Stretch(0, table, table["pctr"].to_numpy(), None, history)
    days = [whole.cut(day * rows, (day + 1) * rows) for day in range(30)]
    budget = BUDGET_SHARE * to_money(int(table["price_micros"].sum())) / 30
    return World(0, budget, days[1], days[2 : 2 + TUNING_DAYS], days[2 + TUNING_DAYS :])
