"""What the live page remembers of a run, in bounded memory."""

from dataclasses import dataclass
from math import inf

from replay.report.tables import ratio
from replay.watch.readings import Reading, quantile

MAX_MOMENTS = 400


@dataclass(frozen=True, slots=True)
class SeatMoment:
    clicks: float
    day_spend: float | None
    planned_spend: float | None
    # These three are since the reading before.
    auctions_per_second: float | None
    win_rate: float | None
    p99_seconds: float | None


@dataclass(frozen=True, slots=True)
class Moment:
    seconds: float
    seats: dict[str, SeatMoment]


class History:
    """Covers the whole run, by halving its resolution whenever it is full."""

    def __init__(self) -> None:
        self.now = Reading(())
        self._kept: list[Moment] = []
        self._newest = Moment(0, {})
        self._stride = 1
        self._count = 0

    @property
    def books(self) -> str:
        """Money and clicks come from one set of books: the exchange's, where this process has them."""
        return "exchange" if self.now.values("exchange_wins_total") else "bidder"

    @property
    def moments(self) -> list[Moment]:
        return self._kept if self._newest in self._kept[-1:] else [*self._kept, self._newest]

    def age(self, seconds: float) -> float:
        """How old the newest reading is at that time."""
        return seconds - self._newest.seconds if self._kept else inf

    def count(self, name: str, **labels: str) -> float:
        return self.now.total(f"{self.books}_{name}_total", **labels)

    def auctions(self, reading: Reading, seat: str) -> float:
        if self.books == "exchange":
            return reading.total("exchange_auctions_total")
        return reading.total("bidder_requests_total", seat=seat)

    def add(self, seconds: float, reading: Reading) -> None:
        before, self.now = self.now, reading
        seats = reading.by("seat", f"{self.books}_wins_total")
        self._newest = Moment(seconds, {seat: self._seat_moment(seat, seconds, before) for seat in seats})
        if self._count % self._stride == 0:
            self._kept.append(self._newest)
        if len(self._kept) > MAX_MOMENTS:
            del self._kept[1::2]
            self._stride *= 2
        self._count += 1

    def _seat_moment(self, seat: str, seconds: float, before: Reading) -> SeatMoment:
        # Counters start again when a bidder does, and its first reading has nothing before it.
        auctions = max(0, self.auctions(self.now, seat) - self.auctions(before, seat))
        elapsed = seconds - self._newest.seconds if seat in self._newest.seats else None
        wins = self.count("wins", seat=seat) - before.total(f"{self.books}_wins_total", seat=seat)
        earlier, latest = (
            each.buckets(f"{self.books}_latency_seconds", seat=seat) for each in (before, self.now)
        )
        return SeatMoment(
            clicks=self.count("clicks", seat=seat),
            day_spend=self.now.shared("bidder_day_spend", seat),
            planned_spend=self.now.shared("bidder_planned_spend", seat),
            auctions_per_second=ratio(auctions, elapsed),
            win_rate=ratio(wins, auctions),
            p99_seconds=quantile(
                0.99, {edge: count - earlier.get(edge, 0) for edge, count in latest.items()}
            ),
        )
