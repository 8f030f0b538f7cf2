"""What the live run and the backtest have in common: both play stretches of a log against seats' plans."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

    from bidder.ctr.model import Model
    from bidder.history import History
    from bidder.plan import Plan
    from bidder.totals import ArmTotals


@dataclass(frozen=True)
class Stretch:
    """Consecutive auctions of one day."""

    first_number: int
    # The log's rows, with `time_ms` moved forward on each lap.
    table: pl.DataFrame
    # From the log or from `model`. Without either, each seat bids with its average CTR.
    pctr: NDArray[np.float64] | None
    model: Model | None
    history: History
    lap: int = 0

    def __len__(self) -> int:
        return self.table.height

    def cut(self, start: int, stop: int) -> Stretch:
        return replace(
            self,
            first_number=self.first_number + start,
            table=self.table[start:stop],
            pctr=None if self.pctr is None else self.pctr[start:stop],
        )


@dataclass(frozen=True)
class Outcomes:
    """What happened in a stretch. Arrays have a row per auction, and some a column per seat."""

    # Per seat; NO_BID where no valid bid came in time.
    bids_micros: NDArray[np.int64]
    # A seat's index, or NO_WINNER.
    winners: NDArray[np.int16]
    paid_micros: NDArray[np.int64]
    clicked: NDArray[np.bool_]
    # Per seat; only a live run has them. NaN where no answer came.
    latency_ms: NDArray[np.float32] | None = None


class Driver(Protocol):
    def apply(self, seat: str, plan: Plan, model: Model | None) -> None:
        """Return once the seat has acknowledged the plan. A model of None keeps the one that it has."""

    def play(self, stretch: Stretch) -> Outcomes:
        """Return once every auction is settled and its notices are through."""

    def totals(self, seat: str) -> list[ArmTotals]:
        """The seat's own books."""
