"""Fits a tuning to its log: the seat, the window, the default limits and the warm start."""

from __future__ import annotations

import logging
from collections import deque
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from bidder.plan import Campaign, Plan
from bidder.plan_check import strategy_files
from bidder.tuning.problem import define_problem, only_arm, tuned_campaign
from bidder.tuning.settings import WINDOW_AUCTIONS, Length, Limit
from bidder.tuning.state import State
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.errors import InputError
from replay.backtest.driver import Backtest
from replay.driver import Driver
from replay.live.driver import LiveRun
from replay.market import Market
from replay.run_folder import RunFolder
from replay.scenario import USUAL_BUDGET, Scenario, Seat, daily_budget
from replay.session import Session
from replay.tuning.traffic import Traffic
from replay.tuning.warm_start import EarlierDay
from replay.tuning.windows import Bookmark, ReplayWindows

if TYPE_CHECKING:
    from bidder.tuning.controller import Controller

USUAL_TRIALS = range(6, 19)
# A log of fewer days is cut into this many windows.
DAYS_FOR_DAILY_WINDOWS = 4
SHORT_LOG_WINDOWS = 8
MAX_LAPS_PER_WINDOW = 100

logger = logging.getLogger(__name__)


class Experiment:
    def __init__(self, scenario: Scenario) -> None:
        self.settings = settings = scenario.tune
        if scenario.protocol:
            raise InputError(f"the {scenario.protocol} protocol is for `bidlab backtest` only")
        if scenario.laps > 1:
            raise InputError("a tuning plays as many laps as its trials take; leave out laps")
        seat = _tuned_seat(scenario)
        if settings.offline and any(each.foreign for each in scenario.seats):
            raise InputError("a seat with a url cannot be backtested; leave out --offline")
        self.seat = seat.name
        self.market = market = Market(_without_usual_budget(scenario, seat), requests=not settings.offline)
        self.campaign = tuned_campaign(market.plans[seat.name], settings.campaign)
        self._day_auctions = market.auctions / len(market.days)
        self.length = self._usual_length() if settings.window is None else Length.parse(settings.window)
        self._window_auctions = self.length.auctions or self._day_auctions * self.length.ms / DAY_MS
        if self._window_auctions > MAX_LAPS_PER_WINDOW * market.auctions:
            raise InputError(f"the log has only {market.auctions:,} auctions; give a shorter --window")
        self._held_out = 0 if settings.frontier else self._last_window_auctions()

        budget = self.budgeted_campaign.budget
        if settings.window_budget is not None and budget == self.campaign.budget:
            market.note("A day's windows may use up its budget, and leave later ones with nothing to spend.")
        self.problem = define_problem(
            replace(settings, constraints=settings.constraints + self._usual_limits()),
            only_arm(self.campaign),
            market.past.history_for(market.days[0]),
            budget_cpm=None if budget is None else 1000 * budget / self._day_auctions,
            trials=self._usual_trials(),
            seed=scenario.seed,
        )

    @property
    def budgeted_campaign(self) -> Campaign:
        """The tuned campaign, with any budget per window put as one per day."""
        if self.settings.window_budget is None:
            return self.campaign
        daily = self.settings.window_budget * self._day_auctions / self._window_auctions
        own = self.campaign.budget
        return replace(self.campaign, budget=daily if own is None else min(daily, own))

    def latest_plan(self) -> Plan:
        """The seat's own plan, with the averages that it had on the log's last day."""
        market = self.market
        return replace(market.plans[self.seat], history=market.past.history_for(market.days[-1]))

    def auctions_left(self, state: State) -> float:
        confirmations = not (state.problem.frontier or state.confirmation)
        return (state.problem.trials - len(state.completed) + confirmations) * self._window_auctions

    def start(self, driver: Driver, folder: RunFolder, saved: State | None) -> tuple[Controller, Session]:
        from bidder.tuning.controller import Controller

        market = self.market
        traffic = Traffic(
            market.stretches(laps=None), self.length, lap_auctions=market.auctions, held_out=self._held_out
        )
        bookmark = msgspec.convert(saved.bookmark, Bookmark) if saved else None
        files = _file_digests(market)
        if bookmark:
            changed = [file for file in files if files[file] != bookmark.files.get(file)]
            if changed or bookmark.log != market.log.day_totals:
                raise InputError(
                    f"{changed[0] if changed else 'the log'} has changed since {folder.path} ran;"
                    " start a new run, without --resume"
                )
            traffic.resume_after(bookmark.position)
        session = Session(market, driver, folder, bookmark.score if bookmark else None)
        live = driver if isinstance(driver, LiveRun) else None
        audits = bookmark.audits if bookmark else {}
        if live:
            live.earlier_audits = audits
        windows = ReplayWindows(
            session,
            traffic,
            self.seat,
            self.campaign,
            self.settings.window_budget,
            self._day_auctions,
            live,
            audits,
            files,
        )
        controller = Controller(saved or State(problem=self.problem), windows, folder.path)
        if self.settings.warm_start and not (controller.state.warm_start or controller.state.trials):
            self._warm_start(controller)
        return controller, session

    def _warm_start(self, controller: Controller) -> None:
        market = self.market
        try:
            Backtest(market.plans, market.rules, market.scenario.seed)
        except InputError:
            market.note("There is no warm start, because a seat's plan cannot be backtested.")
            return
        last = deque(market.history_stretches(), maxlen=1)
        if not last:
            market.note("There is no warm start, because no earlier day is known. --history gives some.")
            return
        stretch, campaign = last[0], self.budgeted_campaign
        if campaign.budget is not None:
            campaign = replace(campaign, budget=campaign.budget * len(stretch) / self._day_auctions)
        logger.info("Warm start: backtesting settings on the last day before the replay.")
        rivals = {name: plan for name, plan in market.plans.items() if name != self.seat}
        earlier = EarlierDay(stretch, campaign, self.seat, rivals, market.rules, market.scenario.seed)
        controller.warm_start(earlier.backtest, len(stretch) / self._window_auctions)

    def _usual_length(self) -> Length:
        """Clicks are rare and follow the time of day, so they get whole days. Impressions need less."""
        market = self.market
        auctions = market.auctions / SHORT_LOG_WINDOWS
        if len(market.days) >= DAYS_FOR_DAILY_WINDOWS:
            if self.settings.goal == "clicks":
                return Length(ms=DAY_MS)
            auctions = self._day_auctions / 4
        return Length(
            auctions=min(max(int(float(f"{auctions:.2g}")), WINDOW_AUCTIONS[0]), WINDOW_AUCTIONS[-1])
        )

    def _usual_trials(self) -> int:
        """One lap, within bounds."""
        lap = round((self.market.auctions - self._held_out) / self._window_auctions)
        return (
            USUAL_TRIALS[-1] if self.settings.arms < 3 else min(max(lap, USUAL_TRIALS[0]), USUAL_TRIALS[-1])
        )

    def _usual_limits(self) -> tuple[str, ...]:
        """A frontier ends at the usual budget, unless a constraint says where."""
        if not self.settings.frontier or any(
            Limit.parse(each)[:2] == ("spend", True) for each in self.settings.constraints
        ):
            return ()
        daily = self.budgeted_campaign.budget or daily_budget(USUAL_BUDGET, self.market.mean_spend) or 0
        return (f"spend <= {max(daily * self._window_auctions / self._day_auctions, 0.001):.3f}",)

    def _last_window_auctions(self) -> int:
        """What to hold out for the confirmation: the log's last window, if that leaves enough to tune on."""
        market = self.market
        if self.length.auctions:
            return min(self.length.auctions, market.auctions // 3)
        whole_days, rest_ms = divmod(self.length.ms, DAY_MS)
        if whole_days:
            auctions = sum(market.log.totals(day).rows for day in market.days[-whole_days:])
        else:
            times_ms = market.log.day(market.days[-1], ["time_ms"])["time_ms"]
            auctions = int((times_ms // rest_ms == times_ms[-1] // rest_ms).sum())
        return auctions if auctions <= 0.6 * market.auctions else 0


def _file_digests(market: Market) -> dict[str, str]:
    files = {name.rpartition(":")[0] for plan in market.plans.values() for name in strategy_files(plan)}
    files.update(filter(None, [market.scenario.model]))
    return {file: sha256(Path(file).read_bytes()).hexdigest() for file in sorted(files)}


def _tuned_seat(scenario: Scenario) -> Seat:
    own = {seat.name: seat for seat in scenario.seats if not seat.foreign}
    name = scenario.tune.seat or next(iter(own), None)
    if name not in own:
        known = f"choose from {', '.join(own)}" if own else "add one with a strategy"
        raise InputError(f"there is no seat {name or ''!r} of ours to tune; {known}")
    return own[name]


def _without_usual_budget(scenario: Scenario, tuned: Seat) -> Scenario:
    """A frontier, or a budget per window, replaces the default daily budget but never one that was given."""
    given = [scenario.budget, *(seat.budget for seat in scenario.seat if seat.name == tuned.name)]
    replaced = scenario.tune.frontier or scenario.tune.window_budget is not None
    if not replaced or tuned.campaigns or any(budget is not None for budget in given):
        return scenario
    seats = tuple(
        replace(seat, budget="none") if seat.name == tuned.name else seat for seat in scenario.seats
    )
    return replace(scenario, seat=seats, bidders=None)
