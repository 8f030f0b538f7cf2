"""Opens auctions when the schedule says so, and writes down what became of each request.

Latency counts from the planned send, so a stalled bidder cannot hide behind requests that we never sent.
"""

import asyncio
from array import array
from collections.abc import Iterator
from math import inf, nan
from time import perf_counter
from typing import BinaryIO

from exchange.auction import Exchange
from exchange.books import LATE, OUTCOMES, SKIPPED
from exchange.bugs import finish_or_raise
from exchange.load.traffic import Traffic
from exchange.sale import Sale

# A record is this many float64: planned seconds, lag, latency and the outcome's index.
# The latency is NaN for a failed connection, and negative for a time-out.
RECORD_FIELDS = 4
BUFFERED_VALUES = 8192 * RECORD_FIELDS
# The finest step of the loop's timers.
TIMER_SECONDS = 0.001
LONGEST_SLEEP_SECONDS = 0.1
# Between bursts the loop reads answers, so when we fall behind, it shows as our lag and not as latency alone.
MAX_BURST = 64
# A request that is this far past its deadline before it has left is dropped, and counts as late.
HOPELESS_SECONDS = 1.0

_OUTCOME_INDEX = {outcome: index for index, outcome in enumerate(OUTCOMES)}


class Generator:
    def __init__(
        self, exchange: Exchange, traffic: Traffic, times: Iterator[tuple[int, float]], records: BinaryIO
    ) -> None:
        self._exchange = exchange
        self._traffic = traffic
        self._times = times
        self._number, self._planned = next(times, (0, inf))
        self._file = records
        self._buffer = array("d")
        self._tmax = (exchange.tmax_ms or inf) / 1000
        # A turn must send fewer than it can read, or our own slowness would queue up as the bidder's.
        self._max_burst = max(1, min(MAX_BURST, exchange.seats[0].endpoint.connections // 4))
        self._unfinished = 0
        self._will_send = False
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._start = 0.0

    async def run(self) -> None:
        """Returns once every answer is in, and the notices are through."""
        self._start = perf_counter()
        self._loop.call_soon(self._tick)
        await finish_or_raise(self._done)
        self._write()

    def stop(self) -> None:
        """Sends no more. What is under way is still awaited."""
        self._planned = inf

    def _tick(self) -> None:
        if self._done.done():
            return
        self._send_what_is_due()
        wait = self._start + self._planned - perf_counter()
        if wait <= 0:
            self._loop.call_soon(self._tick)
        elif wait < inf:
            self._loop.call_later(
                min(max(TIMER_SECONDS, wait - TIMER_SECONDS), LONGEST_SLEEP_SECONDS), self._tick
            )
        elif self._unfinished or any(seat.notices.pending for seat in self._exchange.seats):
            self._loop.call_later(TIMER_SECONDS, self._tick)
        else:
            self._done.set_result(None)

    def _send_after_answers(self) -> None:
        self._will_send = False
        if not self._done.done():
            self._send_what_is_due()

    def _send_what_is_due(self) -> None:
        start, tmax, open_auction, lot = self._start, self._tmax, self._exchange.open, self._traffic.lot
        number, planned = self._number, self._planned
        burst = 0
        while (lag := perf_counter() - start - planned) >= 0 and burst < self._max_burst:
            if lag > tmax + HOPELESS_SECONDS:
                self._buffer.fromlist([planned, lag, nan, _OUTCOME_INDEX[SKIPPED]])
            else:
                burst += 1
                open_auction(lot(number), self, number, start + planned, start + planned + tmax).lag = lag
            number, planned = next(self._times, (0, inf))
        self._number, self._planned = number, planned
        self._unfinished += burst
        if len(self._buffer) >= BUFFERED_VALUES:
            self._write()

    def closed(self, sale: Sale) -> None:
        """An open loop waits for no answer. But timers are coarse, so each waking is a chance to send."""
        if not self._will_send:
            self._will_send = True
            self._loop.call_soon(self._send_after_answers)

    def finished(self, sale: Sale) -> None:
        self._unfinished -= 1
        latency = sale.latencies[0]
        if sale.outcome is LATE and latency != latency:
            # A time-out belongs in the percentiles, with the time that we waited.
            latency = sale.start - perf_counter()
        self._buffer.fromlist([sale.start - self._start, sale.lag, latency, _OUTCOME_INDEX[sale.outcome]])

    def _write(self) -> None:
        self._file.write(self._buffer)
        del self._buffer[:]
