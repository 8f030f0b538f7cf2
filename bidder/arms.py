"""A campaign's arms through time. The live bidder and the backtest both keep their strategies here.

Arms pace over a period: the open window if there is one, and otherwise the day in the campaign's time zone.
Each has its share of the period's traffic and budget. Time only moves forward: a request from before the
period counts as its first instant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from math import inf
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from bidder.budget.pacing import curve_of, days_between
from bidder.history import History
from bidder.plan import Arm, Campaign, Window
from bidder.strategies.kernel import learn
from bidder.strategies.registry import find_strategy
from bidder.strategies.runner import ArmRunner, Delta, Pricer
from bidder.strategies.state import MEMORY_SIZE, State
from exchange.openrtb.draws import draw, stream_of
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import UNLIMITED_NANOS, to_nanos

__all__ = ["ArmRunner", "CampaignArms", "Delta"]

EPOCH = date(1970, 1, 1)
# Sizes a strategy's table when there is no forecast: a day of iPinYou's advertiser 1458.
USUAL_AUCTIONS_PER_DAY = 434_000
# History's CTR counts for as many wins as it has impressions, within these bounds.
HISTORY_WEIGHTS = (100_000, 1_000_000)
# What an arm has learned from its wins fades by this factor at each new day.
DAILY_FADE = 0.5


@dataclass(frozen=True)
class Period:
    # A window's name, or "" for a day.
    window: str
    start_ms: int
    end_ms: int
    budget_nanos: int
    # The auctions expected; 0 without a forecast.
    forecast: float
    forecast_is_exact: bool = False
    paces_by_count: bool = False


class CampaignArms:
    def __init__(self, campaign: Campaign, history: History, stream: int) -> None:
        self.stream = stream
        self.split_stream = stream_of(stream, "arms")
        # Days since 1970-01-01 in the campaign's time zone, and the open window's name or "".
        self.day = -1
        self.window = ""
        self.runners: list[ArmRunner] = []
        # A runner takes the auctions whose draw is below its bound and not below the one before.
        self.bounds: list[float] = []
        self._zone: ZoneInfo | None = None
        self._day_ms = (0, 0)
        self._period: Period | None = None
        self._latest_ms = 0
        # The day's auctions and spend, less those of the present runners.
        self._other_auctions = self._other_nanos = 0
        self.replan(campaign, history)

    def replan(self, campaign: Campaign, history: History) -> None:
        """Takes effect at the next auction. Within a period, an arm of the same name keeps its state.

        Raises InputError, and changes nothing, if the campaign is wrong.
        """
        zone, window = _zone_of(campaign), campaign.window
        if window and window.arms:
            own = _prepare(campaign, campaign.arms, None, history)
            in_window = _prepare(campaign, window.arms, window, history)
        else:
            own = in_window = _prepare(campaign, campaign.arms, window, history)
        self._own_pricers, self._window_pricers = own, in_window
        # Of the arms that bid, or that will at the next auction.
        self.pricers = in_window
        if zone != self._zone:
            # The day is worked out again, as a worker that started now would.
            self._zone, self._day_ms = zone, (0, 0)
        self._campaign, self._history = campaign, history
        # The runners stand until this time.
        self.until_ms = -(2**63)

    @property
    def budget_nanos(self) -> int:
        """Of the period, for all its arms."""
        return self._period.budget_nanos if self._period else 0

    def arm_for(self, now_ms: int, number: int) -> ArmRunner:
        if now_ms >= self.until_ms:
            self.roll(now_ms)
        if len(self.runners) == 1:
            return self.runners[0]
        return self.runners[pick(self.bounds, 0, self.split_stream, number)]

    def roll(self, now_ms: int) -> None:
        """Brings `day`, `window` and `runners` up to this time and to the latest plan."""
        if now_ms < self.until_ms:
            return
        now_ms = self._latest_ms = max(now_ms, self._latest_ms)
        if now_ms >= self._day_ms[1]:
            self._start_day(now_ms)
        window, arms = self._campaign.window, self._campaign.arms
        self.until_ms = self._day_ms[1]
        if window is not None and window.start_ms <= now_ms < window.end_ms:
            self.until_ms, self.pricers = min(self.until_ms, window.end_ms), self._window_pricers
            self._open(_window_period(self._campaign, window, self._history), window.arms or arms)
            return
        if window is not None and now_ms < window.start_ms:
            self.until_ms = min(self.until_ms, window.start_ms)
        self.pricers = self._own_pricers
        self._open(_day_period(self._campaign, self._history, *self._day_ms), arms)

    def _start_day(self, now_ms: int) -> None:
        today = datetime.fromtimestamp(now_ms // 1000, self._zone).date()
        start, end = (datetime.combine(today + timedelta(days), time(), self._zone) for days in (0, 1))
        self.day = (today - EPOCH).days
        self._day_ms = (int(start.timestamp()) * 1000, int(end.timestamp()) * 1000)
        self._other_auctions = -sum(runner.state.auctions for runner in self.runners)
        self._other_nanos = -sum(runner.state.spent_nanos for runner in self.runners)
        for runner in self.runners:
            _fade(runner.state)

    def _open(self, period: Period, arms: Sequence[Arm]) -> None:
        last = self._period
        continues = last is not None and (last.window, last.start_ms) == (period.window, period.start_ms)
        earlier = {runner.name: runner for runner in self.runners}
        day_auctions = self._other_auctions + sum(runner.state.auctions for runner in self.runners)
        day_nanos = self._other_nanos + sum(runner.state.spent_nanos for runner in self.runners)

        total = sum(arm.share for arm in arms)
        shares = [arm.share / total for arm in arms]
        hourly = None if period.paces_by_count else self._history.hourly
        traffic_curve = curve_of(hourly, period.start_ms, period.end_ms)
        spend_curve = curve_of(
            hourly and (self._history.hourly_spend or hourly), period.start_ms, period.end_ms
        )
        runners = [self._runner(arm.name, earlier.get(arm.name), continues) for arm in arms]
        for runner, share in zip(runners, shares, strict=True):
            runner.state.traffic_curve, runner.state.spend_curve = traffic_curve, spend_curve
            _set_period(runner.state, period, share)
            _set_history(runner.state, self._history)
        if not period.window:
            _share_out(runners, shares, day_auctions, day_nanos)

        self._other_auctions = day_auctions - sum(runner.state.auctions for runner in runners)
        self._other_nanos = day_nanos - sum(runner.state.spent_nanos for runner in runners)
        self._period, self.window, self.runners = period, period.window, runners
        self.bounds = [*accumulate(shares[:-1]), inf]

    def _runner(self, name: str, earlier: ArmRunner | None, continues: bool) -> ArmRunner:
        pricer = self.pricers[name]
        if earlier is not None and continues:
            if earlier.pricer.strategy is not pricer.strategy:
                earlier.state.memory = [0.0] * MEMORY_SIZE
            earlier.use(pricer)
            return earlier
        if earlier and (earlier.pricer.strategy, earlier.pricer.settings) == (
            pricer.strategy,
            pricer.settings,
        ):
            memory = list(earlier.state.memory)
            state = replace(
                earlier.state, spent_nanos=0, auctions=0, clicks=0, expected_clicks=0.0, memory=memory
            )
            state.progress, state.first_progress, state.pace = 0.0, 0.0, 1.0
        else:
            # What other settings learned from their wins would colour this trial. The mean pCTR would not.
            state = State(stream=self.stream)
            if self.runners:
                state.base_ctr, state.pctrs_seen = (
                    self.runners[0].state.base_ctr,
                    self.runners[0].state.pctrs_seen,
                )
        return ArmRunner(name, pricer, state)


def pick(bounds: Sequence[float], first: int, stream: int, number: int) -> int:
    """The place of the arm that takes this auction, among those from `first` on. Part of the kernel."""
    chance = draw(stream, number)
    while chance >= bounds[first]:
        first += 1
    return first


def _prepare(
    campaign: Campaign, arms: Sequence[Arm], window: Window | None, history: History
) -> dict[str, Pricer]:
    """Checks arms, and does their slow work: loading files and working out tables."""
    if window is not None and window.end_ms <= window.start_ms:
        raise InputError(
            f"window {window.name!r} ends at {window.end_ms}; end it after its start, {window.start_ms}"
        )
    if window is not None and window.budget is not None and window.auctions is not None:
        cpm_per_auction = 1000 * window.budget / window.auctions
    else:
        budget = inf if campaign.budget is None else campaign.budget
        cpm_per_auction = 1000 * budget / (history.auctions_per_day or USUAL_AUCTIONS_PER_DAY)

    pricers = {}
    for arm in arms:
        if arm.name in pricers:
            raise InputError(f"campaign {campaign.name!r} has two arms named {arm.name!r}; rename one")
        strategy = find_strategy(arm.strategy)
        settings = strategy.resolve(arm.settings)
        table = strategy.tabulate(history, cpm_per_auction, settings) if strategy.tabulate else None
        pricers[arm.name] = Pricer(strategy, settings, table)
    return pricers


def _zone_of(campaign: Campaign) -> ZoneInfo:
    try:
        return ZoneInfo(campaign.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"campaign {campaign.name!r} has timezone {campaign.timezone!r}; give one like Asia/Shanghai"
        ) from None


def _day_period(campaign: Campaign, history: History, start_ms: int, end_ms: int) -> Period:
    forecast = history.auctions_per_day or 0.0
    exact = history.traffic_is_exact and forecast > 0
    return Period("", start_ms, end_ms, to_nanos(campaign.budget), forecast, exact)


def _window_period(campaign: Campaign, window: Window, history: History) -> Period:
    """A window with no budget of its own gets the day's in proportion to its traffic."""
    days = days_between(history.hourly, window.start_ms, window.end_ms)
    if window.auctions and history.auctions_per_day:
        days = window.auctions / history.auctions_per_day
    budget = window.budget
    if budget is None and campaign.budget is not None:
        budget = campaign.budget * days
    counted = window.auctions is not None
    forecast = window.auctions or days * (history.auctions_per_day or 0.0)
    budget_nanos = min(to_nanos(budget), UNLIMITED_NANOS)
    return Period(
        window.name, window.start_ms, window.end_ms, budget_nanos, float(forecast), counted, counted
    )


def _set_period(state: State, period: Period, share: float) -> None:
    whole = share == 1 or period.budget_nanos == UNLIMITED_NANOS
    state.budget_nanos = period.budget_nanos if whole else int(period.budget_nanos * share)
    state.start_ms, state.length_ms = period.start_ms, period.end_ms - period.start_ms
    state.forecast = period.forecast * share
    state.forecast_is_exact, state.paces_by_count = period.forecast_is_exact, period.paces_by_count


def _set_history(state: State, history: History) -> None:
    state.has_history = history.impressions > 0
    if state.has_history or not state.pctrs_seen:
        state.base_ctr = history.avg_ctr
    state.base_ratio, state.mean_price = history.ratio, history.mean_price
    state.history_weight = float(min(max(history.impressions, HISTORY_WEIGHTS[0]), HISTORY_WEIGHTS[1]))
    # Learning nothing works the averages out afresh.
    learn(state, 0, 0, 0, 0.0, 0)


def _share_out(
    runners: Sequence[ArmRunner], shares: Sequence[float], auctions: int, spent_nanos: int
) -> None:
    """Charges the day's arms with what windows and departed arms did earlier in the day."""
    auctions -= sum(runner.state.auctions for runner in runners)
    spent_nanos -= sum(runner.state.spent_nanos for runner in runners)
    for runner, share in zip(runners, shares, strict=True):
        runner.state.auctions += int(auctions * share)
        runner.state.spent_nanos += int(spent_nanos * share)


def _fade(state: State) -> None:
    state.pctrs_seen *= DAILY_FADE
    state.recent_wins *= DAILY_FADE
    state.recent_clicks *= DAILY_FADE
    state.recent_bid_micros *= DAILY_FADE
    state.recent_paid_micros *= DAILY_FADE
