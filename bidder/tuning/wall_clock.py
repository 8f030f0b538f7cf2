"""Windows on bidders that are serving, by their own clock. Traffic does not wait while Ax thinks.

A trial's arms are in its window, and the campaign's own stay the operator's. If the controller dies, the open
window runs out and those bid again.
"""

import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bidder.plan import Arm, Campaign, Plan, Window
from bidder.tuning.problem import tuned_campaign
from bidder.tuning.replicas import Replicas
from bidder.tuning.settings import MAX_WINDOW_MS, Length
from bidder.tuning.windows import Played, WindowFailed
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.errors import InputError

FIRST_TRAFFIC_SECONDS = 600
STALL_SECONDS = 15
# Notices still under way get this long. Later ones are counted when the next window ends.
SETTLE_SECONDS = 0.25
LAST_SETTLE_SECONDS = 3.0
# A window of so many auctions is closed once it has taken this many times as long as expected.
PATIENCE = 10

logger = logging.getLogger(__name__)


class Reading(NamedTuple):
    now_ms: int
    auctions: int
    versions: list[int]
    incarnations: list[int]


class WallClockWindows:
    def __init__(
        self, replicas: Replicas, campaign: Campaign, length: Length, window_budget: float | None
    ) -> None:
        """`campaign` has the seat's own arms."""
        self.campaign = campaign
        self._replicas = replicas
        self._length = length
        self._window_budget = window_budget
        # The bidders' books may hold windows of earlier runs.
        self._run = secrets.token_hex(4)
        self._first: Reading | None = None

    def run(self, name: str, arms: Sequence[Arm], *, held_out: bool = False) -> Played:
        try:
            self._replicas.wait_until_ready()
            # A bidder that was down when the last window ended still has it.
            self.close()
            start = self._await_traffic()
            self.follow_operator()
            window = replace(self._window(f"{name}-{self._run}", start), arms=tuple(arms))
            try:
                self._change(window=window)
                end_ms = self._watch(window, start)
            finally:
                self.close()
            time.sleep(LAST_SETTLE_SECONDS if held_out else SETTLE_SECONDS)
            totals = [row for row in self._replicas.totals() if row.campaign == self.campaign.name]
        except InputError as error:
            raise WindowFailed(str(error)) from error
        return Played(window.name, window.start_ms, end_ms, totals, size=1.0 if self._window_budget else None)

    def bookmark(self) -> None:
        """Real traffic has no place to go back to."""

    def adopt(self, arms: tuple[Arm, ...]) -> None:
        self._change(arms=arms)

    def take_over(self) -> None:
        """Ends a window that a killed controller left."""
        self._change(window=None)

    def follow_operator(self) -> None:
        """Takes in changes to the campaign's own arms and budget."""
        current, *others = (tuned_campaign(plan, self.campaign.name) for plan in self._replicas.plans())
        if current.window:
            raise WindowFailed(f"another controller has window {current.window.name!r} open")
        if any(other.arms != current.arms for other in others):
            raise WindowFailed("the replicas have different strategies or settings; give them all the same")
        self.campaign = current

    def close(self) -> None:
        """Ends our window wherever it is still open."""
        self._replicas.change_plans(
            lambda plan: self._with(plan, window=None) if self._is_open(plan) else plan
        )

    def _change(self, **fields: object) -> None:
        self._replicas.change_plans(lambda plan: self._with(plan, **fields))

    def _with(self, plan: Plan, **fields: object) -> Plan:
        old = tuned_campaign(plan, self.campaign.name)
        new = replace(old, **fields)
        return replace(plan, campaigns=tuple(new if each is old else each for each in plan.campaigns))

    def _is_open(self, plan: Plan) -> bool:
        return any(each.window and each.window.name.endswith(self._run) for each in plan.campaigns)

    def _await_traffic(self) -> Reading:
        if self._replicas.clock == "wall" and self._length.ms:
            return self._read()
        if not self._first:
            logger.info("Waiting for bid requests.")
            self._first = next(self._progress(FIRST_TRAFFIC_SECONDS))
        first_ms = self._first.now_ms
        return next(each for each in self._progress(STALL_SECONDS) if each.now_ms > first_ms)

    def _window(self, name: str, start: Reading) -> Window:
        """Replicas with banks of their own each get their part of the auctions and the money."""
        banks = len(self._replicas.banks)
        budget = self._window_budget and self._window_budget / banks
        if not self._first or self._length.ms:
            return Window(
                name=name, start_ms=start.now_ms, end_ms=start.now_ms + self._length.ms, budget=budget
            )
        count = self._length.auctions
        expected_ms = (
            count * (start.now_ms - self._first.now_ms) / max(start.auctions - self._first.auctions, 1)
        )
        daily = self.campaign.budget
        if budget is None and daily is not None:
            budget = daily * min(expected_ms, MAX_WINDOW_MS) / DAY_MS
        end_ms = start.now_ms + round(min(PATIENCE * expected_ms + 1000, MAX_WINDOW_MS))
        return Window(
            name=name, start_ms=start.now_ms, end_ms=end_ms, budget=budget, auctions=max(count // banks, 1)
        )

    def _watch(self, window: Window, start: Reading) -> int:
        """Returns the time at which the window ended."""
        opened = self._read()
        versions = start.versions
        # The wall clock moves with or without traffic.
        for reading in self._progress(STALL_SECONDS if self._replicas.clock == "log" else None):
            if reading.incarnations != start.incarnations:
                raise WindowFailed("a bidder's worker was restarted in it")
            if reading.versions != versions:
                versions = reading.versions
                plans = self._replicas.plans()
                if not all(window in (each.window for each in plan.campaigns) for plan in plans):
                    raise WindowFailed("someone else replaced its plan")
            full = window.auctions and reading.auctions - opened.auctions >= self._length.auctions
            if full or reading.now_ms >= window.end_ms:
                break
        return min(reading.now_ms, window.end_ms)

    def _progress(self, stall_seconds: float | None) -> Iterator[Reading]:
        """Readings that have new auctions, or with None all readings. They come less often as time passes."""
        started = moved = time.monotonic()
        auctions = self._read().auctions
        while True:
            time.sleep(min(0.02 + (time.monotonic() - started) / 50, 1.0))
            reading = self._read()
            if stall_seconds is None or reading.auctions != auctions:
                auctions, moved = reading.auctions, time.monotonic()
                yield reading
            elif time.monotonic() - moved > stall_seconds:
                raise WindowFailed(f"no bid request came for {stall_seconds:g} s")

    def _read(self) -> Reading:
        statuses = self._replicas.statuses()
        return Reading(
            max(status.now_ms for status in statuses),
            sum(status.auctions for status in statuses),
            [status.version for status in statuses],
            [status.incarnation for status in statuses],
        )
