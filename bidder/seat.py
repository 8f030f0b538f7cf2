"""A seat as one worker sees it: the plan in force, its clock and its ledger. It does no I/O."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from bidder import answers
from bidder.budget.holds import SEQUENCE_BITS, Book
from bidder.budget.ledger import Ledger
from bidder.budget.purse import Purse
from bidder.budget.reports import Enrolment, Report, Statement
from bidder.campaign import LiveCampaign
from bidder.no_bids import NoBid
from bidder.notices import Notices
from bidder.plan import LATEST_MS, Plan
from bidder.settings import BidderSettings
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.draws import stream_of
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_micros
from exchange.openrtb.request import RequestExt

if TYPE_CHECKING:
    from bidder.ctr.model import Model

log = logging.getLogger(__name__)

# On the wall clock nothing waits for a lease, so even a tiny budget's covers a few everyday bids.
_LEAST_LEASE_NANOS = 8 * to_micros(100)


class BankLine(Protocol):
    def ask(self) -> None:
        """Have a report sent soon."""

    def wait(self) -> None:
        """Have a report sent now, and wait a bounded time for its statement."""


class Seat:
    def __init__(
        self, settings: BidderSettings, enrolment: Enrolment, bank: BankLine, wall_ns: Callable[[], int]
    ) -> None:
        self.name = settings.seat
        self.follows_log = settings.clock == "log"
        self.ledger = Ledger(enrolment, settings.hold_seconds, settings.memory_bits, bank.ask)
        self.notices = Notices(self.ledger, enrolment.signing_key)
        self.plan = Plan()
        self.model: Model | None = None
        self.campaigns: list[LiveCampaign] = []
        self.rates: dict[str, float] = {}
        self.envelopes: dict[str, bytes] = {}
        # The open batch of each book, creative and currency.
        self.writers: dict[tuple[Book, int, str], answers.BidWriter] = {}
        # Why no request gets a bid for now.
        self.pause: NoBid | None = None
        # 0 until a log has told the time.
        self.now_ms = 0
        self.auctions = 0
        self.no_bids = dict.fromkeys(NoBid, 0)
        self.window_parts = settings.workers if settings.dealt_evenly else 1
        self._part = (enrolment.position if settings.dealt_evenly else 0, self.window_parts)
        self._settings = settings
        self._bank = bank
        self._wall_ns = wall_ns
        self._workers = settings.workers
        self._warned = False

    def adopt(self, plan: Plan, model: Model | None) -> None:
        """The plan has been checked. A campaign of the same name carries on."""
        if model:
            plan = replace(plan, history=plan.history.beside_model(model.avg_ctr))
        earlier = {campaign.name: campaign for campaign in self.campaigns}
        stream = stream_of(self._settings.seed, self.name)
        self.campaigns = []
        for campaign in plan.campaigns:
            if live := earlier.pop(campaign.name, None):
                live.replan(campaign, plan)
            self.campaigns.append(
                live or LiveCampaign(campaign, plan, stream, self.ledger, self._part, self._catch_up)
            )
        for live in earlier.values():
            live.retire()
        self.plan, self.model = plan, model
        self.rates = plan.all_rates
        self.envelopes = {currency: answers.envelope(self.name, currency) for currency in self.rates}
        self.writers.clear()
        self._follow_wall_clock()

    def start_auction(self, ext: RequestExt | None) -> int:
        """Sets the clock, and returns the number that this auction's random draws come from."""
        self.auctions += 1
        if not self.follows_log:
            self.now_ms = self._wall_ns() // 1_000_000
        elif ext is not None and ext.log_ms is not None:
            if not 0 <= ext.log_ms < LATEST_MS:
                raise InputError(f"ext.log_ms is {ext.log_ms}; send milliseconds since 1970")
            if ext.log_ms < self.now_ms - DAY_MS // 2:
                self._warn_of_a_second_replay()
            self.now_ms = ext.log_ms
            if ext.auction_number is not None:
                return ext.auction_number
        return (self.ledger.incarnation << SEQUENCE_BITS) + self.auctions

    def currency_for(self, allowed: list[str] | None) -> str | None:
        """The currency of the books if it is allowed, or else the first that we have a rate for."""
        if not allowed:
            return "USD" if "USD" in self.rates else self.plan.currency
        if self.plan.currency in allowed:
            return self.plan.currency
        for currency in allowed:
            if currency in self.rates:
                return currency
        return None

    def open_batch(
        self, campaign: LiveCampaign, book: Book, position: int, currency: str
    ) -> answers.BidWriter:
        creative = campaign.settings.creatives[position]
        batch = self.ledger.open_batch(book, campaign.purses, creative.id, self.rates[currency])
        writer = answers.BidWriter(self.notices.signer(batch), campaign.name, creative)
        self.writers[book, position, currency] = writer
        return writer

    def covers(self, purses: tuple[Purse, ...], price_micros: int) -> bool:
        """Whether the leases have this much free. If not, more is asked for."""
        for purse in purses:
            if price_micros > purse.free_nanos:
                return self._refill(purses, price_micros)
        return True

    def tick(self, now_s: float) -> None:
        """Call it about once a second, with a monotonic clock."""
        self.writers.clear()
        for batch in self.ledger.expire(now_s):
            self.notices.forget(batch)
        if self.pause is not NoBid.draining:
            self.pause = NoBid.too_many_holds if self.ledger.is_full else None
            self._follow_wall_clock()

    def drain(self) -> None:
        """Stop bidding. The next report gives back what is not on hold."""
        self.pause = NoBid.draining
        for campaign in self.campaigns:
            campaign.retire()

    def report(self, now_s: float) -> Report:
        books = [book for campaign in self.campaigns for book in campaign.books.values()]
        topics = {topic for campaign in self.campaigns for topic in campaign.topics}
        return self.ledger.report(self._lease_of, books, topics, now_s)

    def receive(self, report: Report, statement: Statement) -> None:
        self._workers = max(self._settings.workers, statement.workers)
        self.ledger.receive(report, statement)
        for campaign in self.campaigns:
            campaign.absorb(statement.others)

    def _refill(self, purses: tuple[Purse, ...], price_micros: int) -> bool:
        for purse in purses:
            purse.need(price_micros)
        self._catch_up()
        return all(price_micros <= purse.free_nanos for purse in purses)

    def _warn_of_a_second_replay(self) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "The log's clock went back. Days only move forward, so these auctions count against the"
                " latest day's budget. To replay the same dates again, restart with a new --bank."
            )

    def _lease_of(self, purse: Purse) -> int:
        is_own = self.window_parts > 1 and not purse.is_day
        fair = purse.budget_nanos // (1 if is_own else self._workers)
        lease = int(fair * self._settings.lease_share)
        return lease if self.follows_log else max(lease, min(fair, _LEAST_LEASE_NANOS))

    def _catch_up(self) -> None:
        """Hours of a replay can pass while the bank writes, so a log's clock waits. The wall's cannot."""
        if self.follows_log:
            self._bank.wait()
        else:
            self._bank.ask()

    def _follow_wall_clock(self) -> None:
        if not self.follows_log:
            self.now_ms = self._wall_ns() // 1_000_000
            for campaign in self.campaigns:
                if self.now_ms >= campaign.arms.until_ms:
                    campaign.roll(self.now_ms)
                campaign.look_ahead(self.now_ms)
