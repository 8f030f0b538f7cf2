"""The state of one auction, and what its host wants to hear of it."""

from typing import Protocol

from msgspec import Struct

from exchange.clearing import NO_WINNER
from exchange.lot import Lot
from exchange.openrtb.offer import Offer


class Sale(Struct, gc=False):
    """Times are seconds of `perf_counter`. With several impressions, `winner` has the last one sold."""

    lot: Lot
    host: "Host"
    row: int
    # Latency counts from here.
    start: float
    # Answers after this are late, even if the auction is still open.
    deadline: float
    # Per seat: its best valid bid, and the seconds that its answer took.
    bids_micros: list[int]
    latencies: list[float]
    offers: list[Offer]
    # How long after `start` the requests were sent.
    lag: float = 0.0
    unanswered: int = 0
    closed: bool = False
    winner: int = NO_WINNER
    paid_micros: int = 0
    clicked: bool = False
    # Of the latest answer.
    outcome: str = ""


class Host(Protocol):
    """Decides when auctions open: a replay, or a load test."""

    def closed(self, sale: Sale) -> None:
        """The auction is settled, and its notices are on their way."""

    def finished(self, sale: Sale) -> None:
        """It is closed, and even the late answers are in."""
