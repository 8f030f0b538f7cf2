"""One worker's money. It does no I/O, and time arrives as an argument.

A bid reserves its price. A win settles the hold at the clearing price, a loss releases it, and it expires
otherwise. The exchange bills regardless of our holds, so a late win is charged too.
"""

from array import array
from collections import deque
from collections.abc import Callable, Iterable
from copy import copy
from enum import StrEnum
from math import inf

from bidder.budget.holds import CLICKED, DISPUTED, LOST, SEQUENCE_BITS, WON, Batch, Book, Inheritance, Label
from bidder.budget.purse import Purse
from bidder.budget.reports import (
    UNKNOWN_BUDGET,
    Account,
    Enrolment,
    Period,
    Receipts,
    Report,
    Statement,
    Tally,
    Topics,
)
from exchange.openrtb.money import NANOS_PER_UNIT, UNLIMITED_NANOS


class Outcome(StrEnum):
    BOOKED = "booked"
    # Its hold had expired or been released. A late win is charged.
    LATE = "late"
    # A dead worker made the bid. A win goes in the books, but that worker's lease already paid for it.
    INHERITED = "inherited"
    REPEATED = "repeated"
    # Signed by this worker, but about a bid that it no longer remembers.
    UNKNOWN = "unknown"
    FORGED = "forged"
    # Not a price, or one above the bid.
    BAD_PRICE = "bad_price"
    # The exchange left the price out, so the win is charged at the bid.
    UNPRICED = "unpriced"


# Looking a member up on its enum is slow for the bid path.
BOOKED, LATE, REPEATED = Outcome.BOOKED, Outcome.LATE, Outcome.REPEATED


def creatives_topic(campaign: str) -> str:
    return f"creatives/{campaign}"


class Ledger:
    def __init__(
        self,
        enrolment: Enrolment,
        hold_seconds: float,
        memory_bits: int,
        ask_for_refill: Callable[[], None],
    ) -> None:
        self.incarnation = enrolment.incarnation
        self.next_number = self._first_number = self._reported_number = self.incarnation << SEQUENCE_BITS
        self.purses: dict[tuple[str, Period], Purse] = {}
        # Everything reported so far, and this incarnation's part of each topic.
        self.reported = Tally()
        self.shared: Topics = {}
        # Set while another bid would push one that is still on hold out of memory.
        self.is_full = False
        self._hold_seconds = hold_seconds
        self._ask_for_refill = ask_for_refill
        self._heard = bytearray(2**memory_bits)
        self._mask = 2**memory_bits - 1
        self._batches: deque[Batch] = deque()
        self._books: dict[Account, Book] = {}
        # Books for outcomes that no arm is left to learn from. They last until the next report.
        self._strays: dict[Account, Book] = {}
        self._inheritance = Inheritance(enrolment.receipts)
        self._events = array("q")
        self._reports = 0

    def purse(self, campaign: str, period: Period) -> Purse:
        """A new one has no money until it is given a budget."""
        if (campaign, period) not in self.purses:
            self.purses[campaign, period] = Purse(campaign, period, UNKNOWN_BUDGET)
        return self.purses[campaign, period]

    def book(self, new: Book) -> Book:
        """The account's book, which is `new` unless it has one."""
        book = self._books.setdefault(new.account, new)
        book.topic, book.stake = new.topic, new.stake
        return book

    def open_batch(self, book: Book, purses: tuple[Purse, ...], creative: str, rate: float) -> Batch:
        """It takes bids until the next call of `expire`."""
        label = Label(self.next_number, book.account, creative, rate)
        batch = Batch(label, book, purses, self._creative_tally(label), is_live=True)
        self._batches.append(batch)
        return batch

    def past_batch(self, label: Label) -> Batch:
        """Stands in for a batch that has expired, or that died with an earlier incarnation."""
        account = label.account
        if label.first_number < self._first_number:
            book, purse = None, Purse(account.campaign, account.day, UNLIMITED_NANOS)
        else:
            book, purse = self._books.get(account), self.purse(account.campaign, account.day)
        book = book or self._strays.setdefault(account, Book(account))
        return Batch(label, book, (purse, *book.window_purses), self._creative_tally(label), is_live=False)

    def reserve(self, batch: Batch, price_micros: int) -> int:
        """The bid's number. The caller has seen that each purse has this much free."""
        number = self.next_number
        self.next_number = number + 1
        self._heard[number & self._mask] = 0
        batch.holds += 1
        batch.held_nanos += price_micros
        book = batch.book
        book.tally.bids += 1
        book.stake.held_nanos += price_micros
        for purse in batch.purses:
            purse.held_nanos += price_micros
            purse.free_nanos -= price_micros
            if purse.free_nanos < purse.refill_below_nanos:
                purse.stop_asking()
                self._ask_for_refill()
        return number

    def release(self, batch: Batch, number: int, bid_micros: int) -> Outcome:
        if not self._remembers(number):
            return Outcome.INHERITED if number < self._first_number else Outcome.UNKNOWN
        slot = number & self._mask
        if self._heard[slot] & (LOST | WON):
            return REPEATED
        self._heard[slot] |= LOST
        if not batch.is_live:
            return LATE
        if self._heard[slot] & DISPUTED:
            batch.disputed_nanos -= bid_micros
        _free(batch, 1, bid_micros)
        return BOOKED

    def dispute(self, batch: Batch, number: int, bid_micros: int) -> None:
        """A real bill came with a price that is refused. The exchange may collect all the same, so unless a
        better notice follows, the money stays on hold for the rest of its day.
        """
        slot = number & self._mask
        if batch.is_live and self._remembers(number) and not self._heard[slot] & (LOST | WON | DISPUTED):
            self._heard[slot] |= DISPUTED
            batch.disputed_nanos += bid_micros

    def settle(self, batch: Batch, number: int, bid_micros: int, cost_nanos: int, pctr: float) -> Outcome:
        if self._remembers(number):
            slot = number & self._mask
            heard = self._heard[slot]
            if heard & WON:
                return REPEATED
            self._heard[slot] = heard | WON
            outcome = BOOKED if batch.is_live and not heard & LOST else LATE
            if outcome is BOOKED:
                _free(batch, 1, bid_micros)
                if heard & DISPUTED:
                    batch.disputed_nanos -= bid_micros
            elif heard & DISPUTED and not heard & LOST:
                for purse in batch.purses:
                    purse.thaw(bid_micros)
        elif (outcome := self._inherit(number, 2 * number)) is not Outcome.INHERITED:
            return outcome
        self._events.append(2 * number)
        for purse in batch.purses:
            purse.free_nanos -= cost_nanos
            purse.spent_nanos += cost_nanos
        batch.book.stake.spent_nanos += cost_nanos
        batch.creative_tally.wins += 1
        tally = batch.book.tally
        tally.wins += 1
        tally.spend_nanos += cost_nanos
        tally.won_bids_micros += bid_micros
        tally.expected_clicks += pctr
        tally.pctr_squares += pctr * pctr
        tally.cost_squares += (cost_nanos / NANOS_PER_UNIT) ** 2
        if (learner := batch.book.stake.learner) is not None:
            learner.won(bid_micros, cost_nanos, pctr)
        return outcome

    def click(self, batch: Batch, number: int) -> Outcome:
        """A click may overtake its win, so it does not wait for one."""
        if self._remembers(number):
            if self._heard[number & self._mask] & CLICKED:
                return REPEATED
            self._heard[number & self._mask] |= CLICKED
            outcome = BOOKED
        elif (outcome := self._inherit(number, 2 * number + 1)) is not Outcome.INHERITED:
            return outcome
        self._events.append(2 * number + 1)
        batch.creative_tally.clicks += 1
        batch.book.tally.clicks += 1
        if (learner := batch.book.stake.learner) is not None:
            learner.clicked()
        return outcome

    def expire(self, now_s: float) -> list[Batch]:
        """Closes the open batches to new bids, and returns those that have now expired or emptied."""
        for batch in reversed(self._batches):
            if batch.expires_s != inf:
                break
            batch.expires_s = now_s + self._hold_seconds
        ended = []
        while self._batches and (self._batches[0].expires_s <= now_s or not self._batches[0].holds):
            batch = self._batches.popleft()
            _free(batch, batch.holds, batch.held_nanos)
            for purse in batch.purses:
                purse.freeze(batch.disputed_nanos)
            batch.is_live = False
            ended.append(batch)
        oldest = self._batches[0].label.first_number if self._batches else self.next_number
        # The margin is for the bids that are made before the next call.
        self.is_full = self.next_number - oldest > len(self._heard) * 15 // 16
        return ended

    @property
    def holds(self) -> int:
        return sum(batch.holds for batch in self._batches)

    @property
    def total(self) -> Tally:
        """All that this incarnation has booked."""
        return sum((book.tally - book.reported for book in self._all_books()), self.reported)

    def report(
        self, lease_of: Callable[[Purse], int], books: Iterable[Book], topics: set[str], now_s: float
    ) -> Report:
        """The news since the last report. `books` and `topics` are in use; others may be dropped."""
        entries = []
        for book in self._all_books():
            if book.tally != book.reported:
                news, book.reported = book.tally - book.reported, copy(book.tally)
                entries.append((book.account, news))
                self.reported += news
                if book.topic is not None:
                    post = self.shared.setdefault(book.topic, {})
                    post[book.account.arm] = post.get(book.account.arm, Tally()) + news
        kept = {*books, *(batch.book for batch in self._batches)}
        self._books = {account: book for account, book in self._books.items() if book in kept}
        self._strays.clear()
        shared = {topic: self.shared.get(topic, {}) for topic in sorted(topics | self.shared.keys())}
        topics = topics | {book.topic for book in kept if book.topic is not None}
        self.shared = {topic: post for topic, post in self.shared.items() if topic in topics}

        receipts = Receipts(self._reported_number, self._events.tobytes())
        self._reported_number, self._events = self.next_number, array("q")
        self._reports += 1
        claims = [purse.claim(lease_of(purse), now_s) for purse in self.purses.values()]
        return Report(self.incarnation, self._reports, claims, entries, receipts, shared)

    def receive(self, report: Report, statement: Statement) -> None:
        needed = {purse for batch in self._batches for purse in batch.purses}
        for claim, grant in zip(report.claims, statement.grants, strict=True):
            purse = self.purses[claim.campaign, claim.period]
            purse.receive(claim, grant)
            if purse.is_closed and not claim.held_nanos + claim.free_nanos and purse not in needed:
                del self.purses[claim.campaign, claim.period]

    def _remembers(self, number: int) -> bool:
        return number >= self._first_number and 0 <= self.next_number - 1 - number <= self._mask

    def _inherit(self, number: int, event: int) -> Outcome:
        if not self._inheritance.since <= number < self._first_number:
            return Outcome.UNKNOWN
        return Outcome.INHERITED if self._inheritance.add(event) else REPEATED

    def _all_books(self) -> list[Book]:
        return [*self._books.values(), *self._strays.values()]

    def _creative_tally(self, label: Label) -> Tally:
        post = self.shared.setdefault(creatives_topic(label.account.campaign), {})
        return post.setdefault(label.creative, Tally())


def _free(batch: Batch, holds: int, nanos: int) -> None:
    batch.holds -= holds
    batch.held_nanos -= nanos
    batch.book.stake.held_nanos -= nanos
    for purse in batch.purses:
        purse.held_nanos -= nanos
        purse.free_nanos += nanos
