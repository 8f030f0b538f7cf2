"""Plays lots as fast as the seats answer, with a bounded number of auctions open, and keeps their outcomes.

Notices that are delayed or retried hold no auction open. They are only waited for at the end. A seat that is
slow to take its notices slows the replay, since they would time out in our own queue.
"""

from __future__ import annotations

import asyncio
from array import array
from collections import deque
from collections.abc import Iterable
from itertools import islice
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exchange.bugs import finish_or_raise
from exchange.lot import Lot
from exchange.sale import Sale
from exchange.throttle import Throttle

if TYPE_CHECKING:
    from exchange.auction import Exchange

TICK_SECONDS = 0.002
# Refilling in parts keeps the seats at work on one while we work on another.
BATCHES_IN_FLIGHT = 3
# With every seat down, waiting stalls nobody, and a restarted bidder finds its day still there.
WAIT_FOR_ANY_SEAT_SECONDS = 10.0


class Played(NamedTuple):
    """A row per lot. Bids and latencies have a column per seat, with NO_BID or NaN where there was none."""

    bids_micros: NDArray[np.int64]
    winners: NDArray[np.int16]
    paid_micros: NDArray[np.int64]
    clicked: NDArray[np.bool_]
    latency_ms: NDArray[np.float32]


class Playback:
    def __init__(self, exchange: Exchange, lots: Iterable[Lot], in_flight: int, speed: float | None) -> None:
        self._exchange = exchange
        self._seats = exchange.seats
        self._lots = iter(lots)
        self._in_flight = in_flight
        self._throttle = None
        if exchange.tmax_ms and in_flight > 1 and not all(seat.endpoint.pipelining for seat in self._seats):
            self._throttle = Throttle(self._seats, in_flight, exchange.tmax_ms / 1000)
        # Batches save system calls only on a pipelined connection.
        self._batch = 1 if self._throttle else -(-in_flight // BATCHES_IN_FLIGHT)
        self._speed = speed
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()

        self._opened = 0
        self._room = self._throttle.in_flight if self._throttle else in_flight
        self._exhausted = False
        self._filling = False
        # Taken from the lots, but not yet due.
        self._ahead: deque[Lot] = deque()
        self._log_start: tuple[int, float] | None = None
        self._by_deadline: deque[Sale] = deque()
        self._last_tick = perf_counter()

        # In the order in which auctions finish: row, winner, price, click, and each seat's bid.
        self._results = array("q")
        self._latencies = array("f")

    async def run(self) -> Played:
        for seat in self._seats:
            seat.notices.on_quiet = self._fill_soon if self._in_flight == 1 else None
        self._loop.call_soon(self._tick)
        try:
            await finish_or_raise(self._done)
        finally:
            # Sales refer back to us, and the collector does not see them.
            self._by_deadline.clear()
            for seat in self._seats:
                seat.notices.on_quiet = None
        seats = len(self._seats)
        results = np.frombuffer(self._results, np.int64).reshape(-1, 4 + seats)
        order = np.argsort(results[:, 0], kind="stable")
        return Played(
            results[order, 4:],
            results[order, 1].astype(np.int16),
            results[order, 2],
            results[order, 3].astype(np.bool_),
            np.frombuffer(self._latencies, np.float32).reshape(-1, seats)[order] * np.float32(1000),
        )

    def closed(self, sale: Sale) -> None:
        self._room += 1
        if self._room >= self._batch:
            self._fill()

    def finished(self, sale: Sale) -> None:
        self._results.fromlist([sale.row, sale.winner, sale.paid_micros, sale.clicked, *sale.bids_micros])
        self._latencies.fromlist(sale.latencies)
        if self._throttle:
            self._room += self._throttle.observe(sale.latencies)
        if self._exhausted:
            self._fill_soon()

    def _fill_soon(self) -> None:
        self._loop.call_soon(self._fill)

    def _fill(self) -> None:
        if self._filling or self._done.done():
            return
        self._filling = True
        try:
            self._open_auctions()
        except Exception as error:
            # The lots may come from a file that turns out to be damaged.
            self._done.set_exception(error)
        self._filling = False
        if self._exhausted and not self._done.done():
            all_in = len(self._latencies) == self._opened * len(self._seats)
            if all_in and not any(seat.notices.pending for seat in self._seats):
                self._done.set_result(None)

    def _open_auctions(self) -> None:
        if self._in_flight == 1 and any(seat.notices.pending > seat.notices.resting for seat in self._seats):
            return
        room = self._room if any(seat.live for seat in self._seats) else self._room_with_every_seat_down()
        if self._throttle:
            room = min(room, self._free_notice_connections() - (self._throttle.in_flight - self._room))
        lots = self._take(max(room, 0))
        if not lots:
            return
        # Read after taking the lots, so that the time spent making them is not the seats'.
        now = perf_counter()
        self._room -= len(lots)
        open_auction, waiting = self._exchange.open, self._by_deadline
        while waiting and waiting[0].closed:
            waiting.popleft()
        waiting.extend([open_auction(lot, self, row, now, inf) for row, lot in enumerate(lots, self._opened)])
        self._opened += len(lots)
        for seat in self._seats:
            for route in seat.routes:
                route.pool.flush()
        if waiting[-1].closed:
            self._fill_soon()

    def _free_notice_connections(self) -> int:
        """A seat that has stopped answering its notices is not waited for."""
        free = (
            seat.endpoint.connections - (seat.notices.pending - seat.notices.resting)
            for seat in self._seats
            if not (seat.endpoint.pipelining or seat.notices.stalled)
        )
        return min(free, default=self._in_flight)

    def _room_with_every_seat_down(self) -> int:
        now = perf_counter()
        routes = [route for seat in self._seats for route in seat.routes]
        if all(now - (route.missing_since or now) > WAIT_FOR_ANY_SEAT_SECONDS for route in routes):
            return self._room
        return min(self._room, sum(now >= route.probe_at for route in routes))

    def _take(self, count: int) -> list[Lot]:
        ahead = self._ahead
        if self._exchange.stop.is_set():
            self._lots = iter(())
            ahead.clear()
        ahead.extend(islice(self._lots, max(0, count + 1 - len(ahead))))
        count = min(count, len(ahead))
        if self._speed and ahead:
            now = perf_counter()
            first_ms, started = self._log_start = self._log_start or (ahead[0].time_ms, now)
            due_ms = first_ms + (now - started) * 1000 * self._speed
            count = sum(lot.time_ms <= due_ms for lot in islice(ahead, count))
        lots = [ahead.popleft() for _ in range(count)]
        # We look one lot further than needed, so none ahead means none left.
        self._exhausted = not ahead
        return lots

    def _tick(self) -> None:
        if self._done.done():
            return
        self._loop.call_later(TICK_SECONDS, self._tick)
        now = perf_counter()
        if self._exchange.tmax_ms:
            # Judged as of the last tick: if we were paused since, answers may be waiting unread.
            opened_before = self._last_tick - self._exchange.tmax_ms / 1000
            waiting = self._by_deadline
            while waiting and waiting[0].start <= opened_before:
                sale = waiting.popleft()
                if not sale.closed:
                    self._exchange.close(sale, now)
        self._last_tick = now
        self._fill()
