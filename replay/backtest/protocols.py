"""The rules under which published results were scored.

Both ignore floors, charge the logged price and cut bids down to whole numbers. Both are played as episodes of
a fixed number of auctions, each with its own budget, and pay no heed to days.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from bidder.history import TOP_PRICE, History
from bidder.plan import Plan, Window
from exchange.clearing import Rules
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MICROS_PER_CPM, to_money
from replay.backtest.driver import Backtest, column_of
from replay.backtest.loop import Auctions, Terms
from replay.driver import Stretch
from replay.scenario import Budget, budget_share

if TYPE_CHECKING:
    from bidder.ctr.model import Model

RLB_EPISODE = 1000
END_OF_TIME_MS = 2**53


@dataclass(frozen=True)
class Episodes:
    auctions: int
    budget_nanos: int
    rules: Rules
    terms: Terms

    def budget_over(self, auctions: int) -> int:
        """A short last episode has a whole budget."""
        return math.ceil(auctions / self.auctions) * self.budget_nanos


def episodes_of(
    protocol: str, budget: Budget, history: History, auctions: int, price_micros: int
) -> Episodes:
    """`auctions` and `price_micros` are the totals of the log that is played."""
    share = budget_share(budget)
    if share is None or share > 1000:
        raise InputError(f"the budget is {budget!r}; the {protocol} protocol takes a share, such as 1/32")
    if protocol == "optimal-rtb":
        terms = Terms(whole_bids=True, may_overspend=True)
        return Episodes(auctions, math.ceil(share * price_micros), Rules(tie_beats_outside=False), terms)
    if not history.price_counts and not history.impressions:
        raise InputError("the rlb protocol takes its budget from training prices; pass --history info.json")
    whole = int(Fraction(history.mean_price) * share * RLB_EPISODE)
    return Episodes(RLB_EPISODE, whole * MICROS_PER_CPM, Rules(), Terms(True, float(TOP_PRICE)))


class ProtocolBacktest(Backtest):
    """Each episode is a window, so strategies pace over it as they would over any other."""

    def __init__(self, plans: Mapping[str, Plan], episodes: Episodes, seed: int) -> None:
        if len(plans) != 1:
            raise InputError("a published protocol has one bidder; `bidlab compare` plays several in turn")
        super().__init__(plans, episodes.rules, seed)
        self.terms = episodes.terms
        self._episodes = episodes
        [(self._seat, self._plan)] = plans.items()
        self._played = 0

    def apply(self, seat: str, plan: Plan, model: "Model | None" = None) -> None:
        self._plan = plan
        number, length = self._played // self._episodes.auctions, self._episodes.auctions
        window = Window(
            name=f"episode-{number}",
            start_ms=0,
            end_ms=END_OF_TIME_MS,
            budget=to_money(self._episodes.budget_nanos),
            auctions=length,
        )
        campaigns = tuple(replace(campaign, budget=None, window=window) for campaign in plan.campaigns)
        super().apply(seat, replace(plan, campaigns=campaigns))

    def auctions_of(self, stretch: Stretch) -> Auctions:
        return super().auctions_of(stretch)._replace(floor_micros=column_of(np.zeros(len(stretch)), np.int64))

    def play_rows(self, log: Auctions, first_number: int, start: int, stop: int) -> None:
        length = self._episodes.auctions
        while start < stop:
            self.apply(self._seat, self._plan)
            end = min(stop, start + length - self._played % length)
            super().play_rows(log, first_number, start, end)
            self._played += end - start
            start = end
