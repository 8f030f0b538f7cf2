"""How many auctions a replay keeps open when a seat is a server that it knows nothing about.

Too many would queue at the seat until its answers are late, which would be the replay's fault. So the number
starts at one and follows the queueing delay: how much longer a seat's slowest answers take than they can.
"""

from collections.abc import Sequence
from math import inf

from exchange.seat import Seat

# Within the listen queue of the smallest stock servers, which is 5. A connection past it costs a second.
WITHOUT_KEEP_ALIVE = 4
AUCTIONS_PER_STEP = 32
# Shares of the time that a seat has to spare.
GROW_BELOW = 0.2
SHRINK_ABOVE = 0.4


class Throttle:
    def __init__(self, seats: Sequence[Seat], most: int, tmax_seconds: float) -> None:
        self.in_flight = 1
        self._seats = seats
        self._most = most
        self._tmax_seconds = tmax_seconds
        # Each seat's slowest answer in this step, and the least that this has been.
        self._slowest = [0.0] * len(seats)
        self._unqueued = [inf] * len(seats)
        self._auctions = 0
        self._opened = self._connections_opened()

    def observe(self, latencies: Sequence[float]) -> int:
        """Takes an auction's latencies by seat, NaN for no answer. Returns the change in `in_flight`."""
        self._auctions += 1
        if self._auctions > 0:
            self._slowest = list(map(max, self._slowest, latencies))
        if self._auctions < AUCTIONS_PER_STEP:
            return 0

        before, opened = self.in_flight, self._connections_opened()
        keeps_alive = opened - self._opened < AUCTIONS_PER_STEP / 2
        strain = max(map(self._strain_on, range(len(self._seats))))
        if strain > SHRINK_ABOVE:
            self.in_flight = max(1, before * 3 // 4)
        elif strain < GROW_BELOW and (keeps_alive or before < WITHOUT_KEEP_ALIVE):
            self.in_flight = min(self._most, before + 1 + before // 8)
        # After a cut, the auctions that are still open say nothing about the new number.
        self._auctions = -before if self.in_flight < before else 0
        self._slowest, self._opened = [0.0] * len(self._seats), opened
        return self.in_flight - before

    def _strain_on(self, seat: int) -> float:
        slowest = self._slowest[seat]
        if not slowest or not self._seats[seat].live:
            return 0.0
        # With one in flight nothing queues, so however long that takes is the seat's own pace.
        unqueued = self._unqueued[seat] = (
            slowest if self.in_flight == 1 else min(self._unqueued[seat], slowest)
        )
        if unqueued >= self._tmax_seconds:
            return 0.0 if self.in_flight == 1 else inf
        return (slowest - unqueued) / (self._tmax_seconds - unqueued)

    def _connections_opened(self) -> int:
        return sum(route.pool.opened for seat in self._seats for route in seat.routes)
