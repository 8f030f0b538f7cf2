"""One auction, from top to bottom: ask every seat, judge each answer, clear, book and notify."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import nan
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING, Self

from exchange.awards import affordable, award
from exchange.books import BID, CONNECTION_ERROR, LATE, SKIPPED, Books
from exchange.clearing import Rules
from exchange.endpoint import Endpoint
from exchange.faults import Faults
from exchange.lot import Lot
from exchange.openrtb.codes import Loss
from exchange.openrtb.money import NO_BID
from exchange.sale import Host, Sale
from exchange.seat import Route, Seat

if TYPE_CHECKING:
    from exchange.playback import Played

# How long after the deadline an answer is still read, so that its bids can be told that they were late.
GRACE_SECONDS = 2.0
PATIENCE_WITHOUT_DEADLINE_SECONDS = 30.0


class Exchange:
    """An async context manager.

    `disclose_price` tells losers what the winner paid. `benching` lets auctions go on without a seat that has
    stopped answering.
    """

    def __init__(
        self,
        seats: Mapping[str, Endpoint],
        *,
        rules: Rules | None = None,
        tmax_ms: float | None = 100,
        faults: Faults | None = None,
        seed: int = 0,
        creative_appeal: Mapping[str, float] | None = None,
        disclose_price: bool = False,
        benching: bool = True,
    ) -> None:
        self.tmax_ms = tmax_ms
        self.auctions = 0
        # Once set, from any thread, `play` opens no more auctions and returns those that it has.
        self.stop = Event()
        self.books = {name: Books(masked=endpoint.masked) for name, endpoint in seats.items()}
        self.seats: list[Seat] = []
        self._accounts = list(self.books.values())
        self._endpoints = seats
        self._rules = rules or Rules()
        self._faults = faults or Faults()
        self._seed = seed
        self._appeal = creative_appeal or {}
        self._disclose_price = disclose_price
        self._benching = benching
        self._no_bids = [NO_BID] * len(seats)
        self._no_latencies = [nan] * len(seats)

    async def __aenter__(self) -> Self:
        timeout = self.tmax_ms / 1000 + GRACE_SECONDS if self.tmax_ms else PATIENCE_WITHOUT_DEADLINE_SECONDS
        self.seats = [
            Seat(name, index, endpoint, self.books[name], timeout, self._faults, self._seed)
            for index, (name, endpoint) in enumerate(self._endpoints.items())
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        for seat in self.seats:
            seat.close()

    async def play(self, lots: Iterable[Lot], *, in_flight: int, speed: float | None = None) -> Played:
        """Sells the lots in order, and returns once their notices are through.

        `speed` is the log's seconds per second. With one auction in flight, each also waits for the notices
        of the one before.
        """
        from exchange.playback import Playback

        return await Playback(self, lots, in_flight, speed).run()

    def open(self, lot: Lot, host: Host, row: int, start: float, deadline: float) -> Sale:
        sale = Sale(lot, host, row, start, deadline, self._no_bids[:], self._no_latencies[:], [])
        for seat in self.seats:
            if not seat.benched:
                route = seat.live[lot.number % len(seat.live)]
            elif probe := seat.route_past_bench(lot.number, start):
                route = probe
            else:
                seat.books.answers[SKIPPED] += 1
                continue
            request = payload = lot.body
            if seat.translates:
                request, payload = seat.translate(request)
            sale.unanswered += 1
            route.pool.send(
                route.template % (len(payload), payload), self._hear, (sale, seat, route, request)
            )
        if not sale.unanswered:
            self.close(sale, start)
            host.finished(sale)
        return sale

    def _hear(self, call: tuple[Sale, Seat, Route, bytes], status: int, body: bytes) -> None:
        sale, seat, route, request = call
        now = perf_counter()
        if status > 0:
            sale.latencies[seat.index] = now - sale.start
        outcome, offers = seat.read(request, status, body, now - sale.start)
        if status > 0 and (sale.closed or now > sale.deadline):
            outcome = LATE
        seat.books.answers[outcome] += 1
        sale.outcome = outcome

        if outcome in (LATE, CONNECTION_ERROR):
            if self._benching:
                seat.missed(route, status, sale.start, now)
        elif route.missing_since is not None:
            seat.recovered(route)

        if len(offers) > 1 and outcome is BID:
            seat.books.partly_invalid += any(offer.breach for offer in offers)
        for offer in offers:
            if outcome is BID and not offer.breach:
                sale.offers.append(offer)
                seat.books.bids += 1
                if offer.price_micros > sale.bids_micros[seat.index]:
                    sale.bids_micros[seat.index] = offer.price_micros
            else:
                offer.loss = offer.loss or Loss.EXPIRED
                seat.notices.lost(offer, sale.lot.number, now)

        sale.unanswered -= 1
        if not sale.unanswered:
            if not sale.closed:
                self.close(sale, now)
            sale.host.finished(sale)

    def close(self, sale: Sale, now: float) -> None:
        """Runs when every seat has answered, or when the host will wait no longer."""
        lot = sale.lot
        if sale.offers:
            award(affordable(sale.offers, self._accounts), lot, self._rules, self._disclose_price)
        for offer in sale.offers:
            seat = self.seats[offer.seat]
            if offer.paid_micros is None:
                seat.notices.lost(offer, lot.number, now)
                continue
            clicked = self._appeal.get(offer.bid.crid or "", 1.0) > lot.click_threshold
            seat.books.wins += 1
            seat.books.clicks += clicked
            seat.books.spend_nanos += offer.paid_micros
            sale.winner = offer.seat
            sale.paid_micros += offer.paid_micros
            sale.clicked |= clicked
            seat.notices.won(offer, lot.number, now, clicked)
        sale.offers.clear()
        sale.closed = True
        self.auctions += 1
        sale.host.closed(sale)
