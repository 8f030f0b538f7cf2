"""Holds, in a form whose memory does not grow with the bids that are waiting for a notice.

A hold's price and pCTR travel in its notice URL. What stays here is one byte for each bid, and the sum of
each batch: the bids of one second with the same account, creative and currency. A batch expires as a whole.
"""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, Protocol

import numpy as np

from bidder.budget.purse import Purse
from bidder.budget.reports import Account, Receipts, Tally

# A bid's number is its worker's incarnation, then this many bits of sequence.
SEQUENCE_BITS = 40
# What has been heard of a bid.
LOST, WON, CLICKED, DISPUTED = 1, 2, 4, 8


class Learner(Protocol):
    def won(self, bid_micros: int, price_micros: int, pctr: float) -> None: ...

    def clicked(self) -> None: ...


@dataclass(slots=True)
class Stake:
    """What one arm has on hold and has spent in one period and worker, over all versions of the plan."""

    learner: Learner | None = None
    held_nanos: int = 0
    spent_nanos: int = 0


@dataclass(slots=True, eq=False)
class Book:
    """One account's running tally in one worker."""

    account: Account
    # Where the other workers read it, to pace together.
    topic: str | None = None
    stake: Stake = field(default_factory=Stake)
    # The window's, if it has one, which a late win is charged to.
    window_purses: tuple[Purse, ...] = ()
    tally: Tally = field(default_factory=Tally)
    reported: Tally = field(default_factory=Tally)


class Label(NamedTuple):
    """What a notice must carry to be credited when its batch is gone."""

    first_number: int
    account: Account
    creative: str
    # What one unit of the bid's currency is worth in the books.
    rate: float


@dataclass(slots=True, eq=False)
class Batch:
    label: Label
    book: Book
    # The day's, and then the window's if that has a budget. A bid takes its price from each.
    purses: tuple[Purse, ...]
    creative_tally: Tally
    # False once it has expired.
    is_live: bool
    holds: int = 0
    held_nanos: int = 0
    # The part of that for bids which were billed at a price that was refused.
    disputed_nanos: int = 0
    expires_s: float = inf


class Inheritance:
    """The wins and clicks that this worker's predecessors booked, and those that it has booked for them."""

    def __init__(self, receipts: Receipts) -> None:
        self.since = receipts.since
        self._theirs = np.sort(np.frombuffer(receipts.events, np.int64))
        self._ours: set[int] = set()

    def add(self, event: int) -> bool:
        """Whether the event is new."""
        place = int(self._theirs.searchsorted(event))
        if event in self._ours or event in self._theirs[place : place + 1]:
            return False
        self._ours.add(event)
        return True
