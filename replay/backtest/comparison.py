"""Compares strategies across budgets. Each plays alone, and its settings are picked on earlier days only."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from multiprocessing.pool import ThreadPool
from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from bidder.plan import Arm
from bidder.strategies.registry import BUILT_IN, find_strategy
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_money
from replay.backtest.compiled import warm_up
from replay.backtest.field import Field, Showing
from replay.backtest.picking import Mapper, Settings, pick_settings, searchable
from replay.backtest.whole_run import offline_market
from replay.scenario import USUAL_BUDGET, Budget, Scenario, Seat, daily_budget

MAX_ROWS = 2000
DAYS_TO_PICK_ON = 3
RESAMPLES = 10_000
# Each thread holds the outcomes of all the days.
MAX_THREADS = 8

Chosen = Literal["history", "given", "default", "sweep"]


class Row(Struct, kw_only=True):
    name: str
    strategy: str
    budget_label: str
    budget: float | None
    settings: Settings
    chosen: Chosen
    bids: int
    wins: int
    clicks: int
    clicks_low: int
    clicks_high: int
    # Clicks more than the first row at this budget, with an interval from the same resampled auctions.
    baseline: str
    gain: int
    gain_low: int
    gain_high: int
    expected_clicks: float
    bound: float
    share_of_bound: float | None
    spend: float
    cpm: float | None
    cpc: float | None
    pacing_error: float | None
    ran_out: str | None


@dataclass(frozen=True)
class Contender:
    name: str
    strategy: str
    # A point of a sweep each, or the one set of fixed settings.
    candidates: list[Settings]
    # Whether the parameters that it leaves out are picked on history.
    picks: bool
    budget: Budget | None = None


class Comparison:
    """Everything that can be refused is refused on creation.

    With no `strategies`, the contenders are the scenario's seats as they stand, or else the built-in ones.
    """

    def __init__(
        self,
        scenario: Scenario,
        strategies: Sequence[str] = (),
        budgets: Sequence[Budget] = (),
        settings: Mapping[str, float] | None = None,
        sweep: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if scenario.laps > 1:
            raise InputError("a comparison plays its log once; leave out laps")
        self.contenders = _contenders(scenario, strategies, settings or {}, sweep or {})
        self.budgets = list(dict.fromkeys(budgets))
        for budget in budgets:
            daily_budget(budget, mean_spend=0)
        self.row_count = sum(len(each.candidates) for each in self.contenders) * max(len(self.budgets), 1)
        if self.row_count > MAX_ROWS:
            raise InputError(
                f"that makes {self.row_count:,} rows; sweep fewer values, for {MAX_ROWS:,} at most"
            )

        # The market needs to know only which strategies play.
        one_each = {each.strategy: each.candidates[0] for each in self.contenders}
        seats = tuple(
            Seat(name=str(n), strategy=key, settings=one_each[key]) for n, key in enumerate(one_each)
        )
        self.market = offline_market(replace(scenario, seat=seats, bidders=None, settings={}))
        self._scored = Field(self.market, self.market.stretches())
        picks = any(each.picks or len(each.candidates) > 1 for each in self.contenders)
        earlier = deque(self.market.history_stretches() if picks else (), maxlen=DAYS_TO_PICK_ON)
        self._earlier = Field(self.market, earlier) if earlier else None
        for budget, _ in self._entries():
            self._scored.whole_budget(budget)

    def play(self, progress: Callable[[float], None] = lambda rows: None) -> dict[str, Any]:
        """The summary, whose `rows` are Rows."""
        started = time.perf_counter()
        rows: list[Row] = []
        baselines: dict[Budget, tuple[str, Showing]] = {}
        with ThreadPool(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
            for budget, contender in self._entries():
                each = _mapper_for(contender, pool)
                picked, reasons = zip(*self._settings_of(contender, budget, each), strict=True)
                arms = [Arm(strategy=contender.strategy, settings=settings) for settings in picked]
                showings = each(partial(self._scored.showing, budget=budget), arms)
                for arm, chosen, showing in zip(arms, reasons, showings, strict=True):
                    baseline = baselines.setdefault(budget, (contender.name, showing))
                    rows.append(self._row(contender.name, arm, budget, chosen, showing, baseline))
                    progress(len(rows))
        return {
            "auctions": self.market.auctions,
            "seconds": time.perf_counter() - started,
            "synthetic": self.market.log.synthetic,
            "notes": self.market.notes,
            "days": [day.isoformat() for day in self.market.days],
            "protocol": self.market.scenario.protocol,
            "rows": rows,
        }

    def _entries(self) -> list[tuple[Budget, Contender]]:
        if self.budgets:
            return list(product(self.budgets, self.contenders))
        return [(USUAL_BUDGET if each.budget is None else each.budget, each) for each in self.contenders]

    def _settings_of(
        self, contender: Contender, budget: Budget, each: Mapper
    ) -> Iterator[tuple[Settings, Chosen]]:
        earlier, candidates = self._earlier, contender.candidates
        strategy = find_strategy(contender.strategy)
        has_choice = len(candidates) > 1 or (contender.picks and bool(searchable(strategy, candidates[0])))
        if has_choice and earlier is None:
            self.market.note(
                "There are no earlier days to pick settings on; --history LOG would supply some."
            )

        def score(settings: Settings) -> float:
            assert earlier is not None
            return earlier.expected_clicks(Arm(strategy=contender.strategy, settings=settings), budget)

        if len(candidates) > 1:
            best = candidates[np.argmax(list(each(score, candidates)))] if earlier else None
            for settings in candidates:
                yield settings, "history" if settings is best else "sweep"
        elif has_choice and earlier:
            yield (
                pick_settings(strategy, candidates[0], earlier.days[0].history.mean_price, score, each),
                "history",
            )
        else:
            yield candidates[0], "given" if candidates[0] else "default"

    def _row(
        self,
        name: str,
        arm: Arm,
        budget: Budget,
        chosen: Chosen,
        showing: Showing,
        baseline: tuple[str, Showing],
    ) -> Row:
        won, baseline_won = showing.won_clicks, baseline[1].won_clicks
        clicks, spend, bound = int(won.sum()), to_money(showing.spend_nanos), self._scored.bound(budget)
        interval, gain = paired_intervals(won, baseline_won, self.market.auctions, self.market.scenario.seed)
        minute = None if showing.ran_out_ms is None else showing.ran_out_ms // 60_000
        return Row(
            name=name,
            strategy=arm.strategy,
            budget_label=budget if isinstance(budget, str) else f"{budget:.10g}",
            budget=self._scored.whole_budget(budget),
            settings=find_strategy(arm.strategy).resolve(arm.settings),
            chosen=chosen,
            bids=showing.bids,
            wins=showing.wins,
            clicks=clicks,
            clicks_low=interval[0],
            clicks_high=interval[1],
            baseline=baseline[0],
            gain=clicks - int(baseline_won.sum()),
            gain_low=gain[0],
            gain_high=gain[1],
            expected_clicks=showing.expected_clicks,
            bound=bound,
            share_of_bound=showing.expected_clicks / bound if bound else None,
            spend=spend,
            cpm=1000 * spend / showing.wins if showing.wins else None,
            cpc=spend / clicks if clicks else None,
            pacing_error=showing.pacing_error,
            ran_out=None if minute is None else f"{minute // 60:02d}:{minute % 60:02d}",
        )


def _mapper_for(contender: Contender, pool: ThreadPool) -> Mapper:
    """Compiled strategies play side by side. Plain Python may keep state of its own, and tables are large."""
    strategy = find_strategy(contender.strategy)
    if not strategy.compilable or strategy.tabulate:
        return map
    warm_up([strategy])
    return pool.imap


def paired_intervals(
    won: NDArray[np.bool_], baseline_won: NDArray[np.bool_], auctions: int, seed: int
) -> tuple[list[int], list[int]]:
    """95% bootstrap intervals of a contender's clicks, and of its gain on the baseline.

    An auction brings a click to both, one, the other or neither, so a resample is one multinomial draw.
    """
    counts = [int(each.sum()) for each in (won & baseline_won, won & ~baseline_won, ~won & baseline_won)]
    chances = np.array([*counts, auctions - sum(counts)]) / auctions
    both, own, other, _ = np.random.default_rng(seed).multinomial(auctions, chances, RESAMPLES).T
    clicks, gain = np.quantile([both + own, own - other], [0.025, 0.975], axis=1, method="nearest").T.tolist()
    return clicks, gain


def table_of(rows: Sequence[Row]) -> pl.DataFrame:
    """Settings become one text column, since strategies differ in theirs."""
    flat = [asdict(row) | {"settings": settings_text(row.settings)} for row in rows]
    maybe_empty = dict.fromkeys(("budget", "share_of_bound", "cpm", "cpc", "pacing_error"), pl.Float64)
    return pl.DataFrame(flat, schema_overrides={**maybe_empty, "ran_out": pl.String})


def settings_text(settings: Settings) -> str:
    return " ".join(f"{key}={value:.10g}" for key, value in settings.items())


def _contenders(
    scenario: Scenario,
    strategies: Sequence[str],
    fixed: Mapping[str, float],
    sweep: Mapping[str, Sequence[float]],
) -> list[Contender]:
    if scenario.seat and not strategies:
        seats = scenario.seats
        for seat in seats:
            if seat.strategy is None:
                raise InputError(
                    f"seat {seat.name!r} has no strategy to compare; replay it with `bidlab run`"
                )
    else:
        seats = tuple(
            Seat(
                name=name,
                strategy=name,
                settings=scenario.settings if name == scenario.strategy else {},
                budget=scenario.budget,
            )
            for name in dict.fromkeys(strategies or [*BUILT_IN, scenario.strategy])
        )

    contenders, unused = [], {*fixed, *sweep}
    for seat in seats:
        strategy = find_strategy(str(seat.strategy))
        # A key is a parameter, for every contender that has it, or NAME.parameter for one.
        meant = {key: name for name in strategy.parameters for key in (name, f"{seat.name}.{name}")}
        unused -= meant.keys()
        own = seat.settings | {name: fixed[key] for key, name in meant.items() if key in fixed}
        swept = {name: dict.fromkeys(sweep[key]) for key, name in meant.items() if key in sweep}
        if not 0 < (points := prod(map(len, swept.values()))) <= MAX_ROWS:
            raise InputError(f"the sweep of {seat.name} has {points:,} points; give it 1 to {MAX_ROWS:,}")
        candidates = [own | dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
        for settings in candidates:
            strategy.resolve(settings)
        picks = not swept and bool(strategies or not scenario.seat)
        contenders.append(Contender(seat.name, str(seat.strategy), candidates, picks, seat.budget))
    if unused:
        raise InputError(f"no compared strategy has the parameter {min(unused)!r}; check its name")
    return contenders
