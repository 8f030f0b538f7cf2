"""One arm in one period: a strategy with its settings, around the kernel's steps."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import inf, nan
from numbers import Real
from typing import NamedTuple

from bidder.budget.pacing import advance
from bidder.strategies.kernel import NO_PCTR, learn, limit, observe
from bidder.strategies.outside import fault_of
from bidder.strategies.state import State
from bidder.strategies.strategy import Strategy
from exchange.openrtb.money import NO_BID, UNLIMITED_NANOS

log = logging.getLogger(__name__)

# float comes first because it is far quicker to test for than Real.
REAL = (float, Real)


class Delta(NamedTuple):
    """What other workers, or this one before a restart, did for an arm. Bids are summed over wins."""

    auctions: int = 0
    wins: int = 0
    bid_micros: int = 0
    spend_nanos: int = 0
    clicks: int = 0
    expected_clicks: float = 0.0


@dataclass(frozen=True)
class Pricer:
    """A strategy that is ready to bid."""

    strategy: Strategy
    settings: dict[str, float]
    table: Sequence[float] | None = None

    @property
    def arguments(self) -> tuple[object, ...]:
        """What the strategy's function takes after `state`."""
        values = tuple(self.settings.values())
        return values if self.table is None else (self.table, *values)


class ArmRunner:
    """Outcomes go to the runner that made the bid, so a late one does not touch the next period's spend."""

    __slots__ = ("_arguments", "_function", "fault", "faults", "name", "pricer", "state")

    def __init__(self, name: str, pricer: Pricer, state: State) -> None:
        self.name = name
        self.state = state
        # Auctions passed up because the strategy raised or returned something other than a price.
        self.faults = 0
        self.fault = ""
        self.use(pricer)

    def use(self, pricer: Pricer) -> None:
        self.pricer = pricer
        self._function = pricer.strategy.function
        self._arguments = pricer.arguments

    def planned_nanos(self, now_ms: int) -> int | None:
        """The spend that is due by then, with or without traffic; None without a budget."""
        state = copy(self.state)
        advance(state, now_ms)
        return None if state.budget_nanos == UNLIMITED_NANOS else int(state.budget_nanos * state.progress)

    def price(
        self,
        now_ms: int,
        number: int,
        pctr: float | None,
        floor_micros: int,
        available_nanos: int,
        first_price: bool = False,
    ) -> int:
        """The bid in micros, or NO_BID. Call it even with no money left, since it counts the auctions.

        `state.pctr` is then the pCTR that was used, which is the average CTR for a request without one.
        """
        state = self.state
        pctr = observe(state, now_ms, number, NO_PCTR if pctr is None else pctr, floor_micros)
        cpm = self.ask(pctr)
        if cpm != cpm:
            if not self.faults:
                log.error("%s. Arm %s makes no bid when that happens.", self.fault, self.name)
            self.faults += 1
            return NO_BID
        return limit(state, cpm, available_nanos, first_price)

    def ask(self, pctr: float) -> float:
        """The strategy's price: negative for no bid, and NaN for a fault, which `fault` then describes."""
        outcome: object
        try:
            outcome = cpm = self._function(pctr, self.state, *self._arguments)
            if cpm is None:
                return -1.0
            if isinstance(cpm, REAL) and -inf < cpm < inf:
                return float(cpm)
        except Exception as error:
            outcome = error
        self.fault = fault_of(self.pricer.strategy, outcome)
        return nan

    def won(self, bid_micros: int, price_micros: int, pctr: float) -> None:
        learn(self.state, 1, bid_micros, price_micros, pctr, 0)

    def clicked(self) -> None:
        learn(self.state, 0, 0, 0, 0.0, 1)

    def absorb(self, delta: Delta) -> None:
        self.state.auctions += delta.auctions
        learn(
            self.state, delta.wins, delta.bid_micros, delta.spend_nanos, delta.expected_clicks, delta.clicks
        )
