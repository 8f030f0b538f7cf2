"""Cuts a log into windows, lap after lap, and keeps its last auctions back for the confirmation."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidder.tuning.settings import Length
from exchange.openrtb.clock import DAY_MS
from replay.driver import Stretch


@dataclass(frozen=True)
class Piece:
    stretch: Stretch
    # The size of the day that it was cut from.
    day_auctions: int
    fresh: bool


@dataclass(frozen=True)
class Cut:
    """One window's auctions."""

    pieces: list[Piece]
    start_ms: int
    end_ms: int

    @property
    def auctions(self) -> int:
        return sum(len(piece.stretch) for piece in self.pieces)


class Traffic:
    def __init__(self, days: Iterator[Stretch], length: Length, *, lap_auctions: int, held_out: int) -> None:
        """`days` never ends. The last `held_out` auctions of each lap are for the confirmation alone."""
        # The auctions passed so far, played or skipped.
        self.position = 0
        self.length = length
        self._days = days
        self._lap_auctions = lap_auctions
        self._held_out = held_out
        self._rest_of_day: Stretch | None = None
        self._day_auctions = 0
        self._end_ms = 0

    def resume_after(self, position: int) -> None:
        """Goes on with a new day, because restarted seats would otherwise get that day's budget twice."""
        self._skip(position)
        self._skip(len(self._rest_of_day) if self._rest_of_day else 0)

    def next_window(self) -> Cut:
        return self._cut(self.length.auctions, avoid_held_out=True)

    def confirmation_window(self) -> Cut:
        """The next window while the first lap lasts, and after that the auctions that were held out."""
        needed = self.length.auctions or self._held_out
        if self.position + needed <= self._lap_auctions or not self._held_out:
            return self._cut(self.length.auctions, avoid_held_out=False)
        self._skip((-self._held_out - self.position) % self._lap_auctions)
        return self._cut(self._held_out, avoid_held_out=False)

    def _cut(self, auctions: int, avoid_held_out: bool) -> Cut:
        """Ends after so many auctions, unless that is 0, or when a timed window's time is up."""
        pieces: list[Piece] = []
        start_ms = end_ms = taken = 0
        while not auctions or taken < auctions:
            room = self._lap_auctions - self.position % self._lap_auctions - self._held_out
            if avoid_held_out and room <= 0:
                self._skip(room + self._held_out)
                continue
            times_ms = self._upcoming().table["time_ms"]
            if not pieces:
                start_ms = self._start_of_window_at(times_ms[0])
                end_ms = start_ms + self.length.ms
            count = int(times_ms.search_sorted(end_ms, side="left")) if self.length.ms else len(times_ms)
            count = min(count, room if avoid_held_out else count, auctions - taken if auctions else count)
            if not count:
                break
            fresh = self.position < self._lap_auctions or room <= 0
            pieces.append(Piece(self._take(count), self._day_auctions, fresh))
            taken += count
            # Looking at the next day would train its model, which may never be needed.
            if self.length.ms and not self._rest_of_day and end_ms <= (times_ms[-1] // DAY_MS + 1) * DAY_MS:
                break
        self._end_ms = end_ms if self.length.ms else pieces[-1].stretch.table["time_ms"][-1] + 1
        return Cut(pieces, start_ms, self._end_ms)

    def _start_of_window_at(self, time_ms: int) -> int:
        """Timed windows follow each other from midnight on, and those without traffic are left out."""
        if not self.length.ms:
            return time_ms
        origin_ms = self._end_ms or time_ms - time_ms % DAY_MS
        return time_ms - (time_ms - origin_ms) % self.length.ms

    def _upcoming(self) -> Stretch:
        while not self._rest_of_day:
            self._rest_of_day = next(self._days)
            self._day_auctions = len(self._rest_of_day)
        return self._rest_of_day

    def _take(self, count: int) -> Stretch:
        rest = self._upcoming()
        self._rest_of_day = rest.cut(count, len(rest))
        self.position += count
        return rest.cut(0, count)

    def _skip(self, count: int) -> None:
        while count:
            count -= len(self._take(min(count, len(self._upcoming()))))
