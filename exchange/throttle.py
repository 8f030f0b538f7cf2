"""How many auctions a replay keeps open when a seat is a server that it knows nothing about.

Too many would queue at the seat until its answers are late, which would be the replay's fault. So the number
starts low and follows the queueing delay: the latency beyond the least that the seat has shown.
"""

from collections.abc import Sequence
from math import inf

from exchange.seat import Seat

# Within the listen queue of the smallest stock servers, which is 5. A connection past it costs a second.
LEAST_IN_FLIGHT = 4
AUCTIONS_PER_STEP = 32
# Shares of the time that a seat has to spare.
GROW_BELOW = 0.2
SHRINK_ABOVE = 0.4


class Throttle:
    def __init__(self, seats: Sequence[Seat], most: int, tmax_seconds: float) -> None:
        self.in_flight = min(LEAST_IN_FLIGHT, most)
        self._seats = seats
        self._most = most
        self._tmax_seconds = tmax_seconds
        self._quickest = [inf] * len(seats)
        self._strain = 0.0
        self._auctions = 0
        self._opened = self._connections_opened()

    def observe(self, latencies: Sequence[float]) -> int:
        """Takes an auction's latencies by seat, NaN for no answer. Returns the change in `in_flight`."""
        for seat, seconds in enumerate(latencies):
            quickest = self._quickest[seat] = min(self._quickest[seat], seconds)
            if quickest < min(seconds, self._tmax_seconds):
                self._strain = max(self._strain, (seconds - quickest) / (self._tmax_seconds - quickest))
        self._auctions += 1
        if self._auctions % AUCTIONS_PER_STEP:
            return 0

        before, opened = self.in_flight, self._connections_opened()
        keeps_alive = opened - self._opened < AUCTIONS_PER_STEP / 2
        if self._strain > SHRINK_ABOVE:
            self.in_flight = max(1, before * 3 // 4)
        elif self._strain < GROW_BELOW and (keeps_alive or before < LEAST_IN_FLIGHT):
            self.in_flight = min(self._most, before + 1 + before // 8)
        self._strain, self._opened = 0.0, opened
        return self.in_flight - before

    def _connections_opened(self) -> int:
        return sum(route.pool.opened for seat in self._seats for route in seat.routes)
