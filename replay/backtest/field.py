"""Days held in memory, on which one contender after another bids alone against the logged prices."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bidder.budget.pacing import days_between
from bidder.plan import Arm, Campaign, Plan
from exchange.clearing import NO_WINNER
from exchange.openrtb.clock import DAY_MS, HOUR_MS, HOURS
from exchange.openrtb.money import NO_BID, to_money, to_nanos
from replay.backtest.bound import HindsightBound
from replay.backtest.driver import Backtest
from replay.backtest.protocols import Episodes, ProtocolBacktest, episodes_of
from replay.driver import Outcomes, Stretch
from replay.market import Market
from replay.scenario import Budget, budget_share, daily_budget

# The name that a lone seat has in `bidlab backtest`. Random draws depend on it.
SEAT = "bidder-1"
KEPT_COLUMNS = ("time_ms", "price_micros", "floor_micros", "clicked")
# A budget has run out when this share of it is spent.
RUN_OUT = 0.999


@dataclass(frozen=True)
class Showing:
    """What one contender did."""

    bids: int
    wins: int
    spend_nanos: int
    expected_clicks: float
    # For each clicked auction of the log, whether it won.
    won_clicks: NDArray[np.bool_]
    # The mean gap between spend and planned spend at the end of each hour, as a share of the daily budget.
    pacing_error: float | None
    # The earliest time of day at which a day's budget ran out.
    ran_out_ms: int | None


class Field:
    def __init__(self, market: Market, days: Iterable[Stretch]) -> None:
        self._market = market
        self.days = [replace(day, table=day.table.select(KEPT_COLUMNS).rechunk(), model=None) for day in days]
        self.auctions = sum(map(len, self.days))
        self._price_micros = sum(int(day.table["price_micros"].sum()) for day in self.days)

    def expected_clicks(self, arm: Arm, budget: Budget) -> float:
        return sum(_expected_clicks(day, outcomes) for day, outcomes in self._play(arm, budget))

    def showing(self, arm: Arm, budget: Budget) -> Showing:
        played = list(self._play(arm, budget))
        daily_nanos = 0 if self._market.scenario.protocol else to_nanos(self._daily(budget) or 0)
        pacings = [_pacing(day, outcomes, daily_nanos) for day, outcomes in played if daily_nanos]
        return Showing(
            bids=sum(int((outcomes.bids_micros != NO_BID).sum()) for _, outcomes in played),
            wins=sum(int((outcomes.winners != NO_WINNER).sum()) for _, outcomes in played),
            spend_nanos=sum(int(outcomes.paid_micros.sum()) for _, outcomes in played),
            expected_clicks=sum(_expected_clicks(day, outcomes) for day, outcomes in played),
            won_clicks=np.concatenate(
                [each.clicked[day.table["clicked"].to_numpy()] for day, each in played]
            ),
            pacing_error=float(np.mean([error for error, _ in pacings])) if pacings else None,
            ran_out_ms=min((time for _, time in pacings if time is not None), default=None),
        )

    def whole_budget(self, budget: Budget) -> float | None:
        if episodes := self._episodes(budget):
            return to_money(episodes.budget_over(self.auctions))
        daily = self._daily(budget)
        return None if daily is None else to_money(to_nanos(daily) * len(self.days))

    def bound(self, budget: Budget) -> float:
        """Each day has its own budget, but under a protocol the whole log shares one."""
        each = self.whole_budget(budget) if self._market.scenario.protocol else self._daily(budget)
        return sum(bound.at(to_nanos(each)) for bound in self._bounds)

    @cached_property
    def _bounds(self) -> list[HindsightBound]:
        pctrs = [_pctr_of(day) for day in self.days]
        prices = [day.table["price_micros"].to_numpy() for day in self.days]
        if self._market.scenario.protocol:
            return [HindsightBound(np.concatenate(pctrs), np.concatenate(prices))]
        return [
            HindsightBound(pctr, np.maximum(price, day.table["floor_micros"].to_numpy()))
            for day, pctr, price in zip(self.days, pctrs, prices, strict=True)
        ]

    def _daily(self, budget: Budget) -> float | None:
        """Money is meant for a replayed day, so other days get it in proportion to their traffic."""
        daily = daily_budget(budget, to_money(self._price_micros) / len(self.days))
        if daily is None or budget_share(budget) is not None:
            return daily
        market = self._market
        return daily * (self.auctions * len(market.days) / (market.auctions * len(self.days)))

    def _episodes(self, budget: Budget) -> Episodes | None:
        protocol = self._market.scenario.protocol
        if protocol is None:
            return None
        return episodes_of(protocol, budget, self.days[0].history, self.auctions, self._price_micros)

    def _play(self, arm: Arm, budget: Budget) -> Iterable[tuple[Stretch, Outcomes]]:
        campaigns = (Campaign(budget=self._daily(budget), arms=(arm,)),)
        plans, seed = {SEAT: Plan(campaigns=campaigns)}, self._market.scenario.seed
        episodes = self._episodes(budget)
        driver = (
            ProtocolBacktest(plans, episodes, seed) if episodes else Backtest(plans, self._market.rules, seed)
        )
        for day in self.days:
            driver.apply(SEAT, Plan(campaigns=campaigns, history=day.history))
            yield day, driver.play(day)


def _pctr_of(day: Stretch) -> NDArray[np.float64]:
    return np.full(len(day), day.history.avg_ctr) if day.pctr is None else day.pctr


def _expected_clicks(day: Stretch, outcomes: Outcomes) -> float:
    return float(np.sum(_pctr_of(day) * (outcomes.winners != NO_WINNER)))


def _pacing(day: Stretch, outcomes: Outcomes, budget_nanos: int) -> tuple[float, int | None]:
    """The day's pacing error, and the time of day at which its budget ran out."""
    into_day = day.table["time_ms"].to_numpy() % DAY_MS
    spent = np.concatenate(([0], outcomes.paid_micros)).cumsum() / budget_nanos
    hour_ends = HOUR_MS * np.arange(1, HOURS + 1)
    planned = [days_between(day.history.hourly, 0, int(end)) for end in hour_ends]
    error = np.abs(spent[np.searchsorted(into_day, hour_ends)] - planned).mean()
    last = int(np.searchsorted(spent, RUN_OUT)) - 1
    return float(error), int(into_day[last]) if last < len(into_day) else None
