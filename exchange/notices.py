"""Tells one seat how its bids ended, with retries, and commits the faults that were asked for.

A win's click follows its `burl`. No retry starts later than LIFETIME_SECONDS after the auction.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter

from msgspec import Struct
from msgspec.structs import replace

from exchange.books import NOTICE_KINDS, Books
from exchange.faults import Faults
from exchange.http.client import Pool
from exchange.http.connection import Failure
from exchange.notice_routes import NoticeRoutes
from exchange.openrtb.draws import draw, stream_of
from exchange.openrtb.errors import InputError
from exchange.openrtb.macros import expand
from exchange.openrtb.offer import Offer
from exchange.openrtb.request import Device

LIFETIME_SECONDS = 10.0
# A replay is faster than life, so the first retries come within milliseconds.
RETRY_SECONDS = (0.002, 0.008, 0.03, 0.12, 0.5, 1.0)
# A redirect or a 4xx status will hardly change.
MAX_REFUSALS = 3
# So that `drop` alone never loses a notice.
MAX_DROPS = 4
REORDER_SECONDS = 0.02
MAX_PENDING = 100_000
_TIMED_OUT = Failure.TIMED_OUT.value


class Notice(Struct, gc=False):
    kind: str
    pool: Pool
    message: bytes
    number: int
    closed_at: float
    paid_micros: int | None
    # The offer whose click follows. Others are not kept, since freeing them later, out of cache, is slow.
    clicked: Offer | None
    failures: int = 0
    is_copy: bool = False


class Notices:
    def __init__(self, routes: NoticeRoutes, books: Books, faults: Faults, seed: str) -> None:
        # Notices that have not ended, and those of them that wait for a timer rather than for the seat.
        self.pending = 0
        self.resting = 0
        # Whether the latest attempt got no answer at all.
        self.stalled = False
        self.on_quiet: Callable[[], None] | None = None
        self._routes = routes
        self._books = books
        self._names_device = routes.names_device
        self._counts = books.notices
        self._delivered = books.notices["delivered"]
        self._faults = faults or None
        self._streams = {
            (fault, kind): stream_of(0, f"{seed}/{fault}/{kind}")
            for fault in faults.__struct_fields__
            for kind in NOTICE_KINDS
        }
        self._overtaken: Notice | None = None
        self._closed = False

    def won(self, offer: Offer, number: int, now: float, clicked: bool) -> None:
        bid = offer.bid
        if bid.nurl:
            self._send("nurl", bid.nurl, offer, number, now, False)
        if bid.burl:
            self._send("burl", bid.burl, offer, number, now, clicked)
        elif clicked:
            self._click(offer, number, now)

    def lost(self, offer: Offer, number: int, now: float) -> None:
        if offer.bid.lurl:
            self._send("lurl", offer.bid.lurl, offer, number, now, False)

    def close(self) -> None:
        self._closed = True

    def _click(self, offer: Offer, number: int, now: float) -> None:
        if offer.bid.ext and offer.bid.ext.click_url:
            self._send("click", offer.bid.ext.click_url, offer, number, now, False)

    def _send(self, kind: str, url: str, offer: Offer, number: int, now: float, click_follows: bool) -> None:
        try:
            pool, message = self._routes.resolve(expand(url, offer))
        except InputError as error:
            self._undelivered("blocked", kind, offer.paid_micros, str(error))
            if click_follows:
                self._click(offer, number, now)
            return
        if self._names_device and kind == "burl":
            message = _on_behalf_of(offer.request.device, message)
        notice = Notice(kind, pool, message, number, now, offer.paid_micros, offer if click_follows else None)
        self.pending += 1
        if self.pending > MAX_PENDING:
            self._give_up(notice, f"more than {MAX_PENDING:,} notices were waiting")
        elif self._faults is None:
            pool.send(message, self._answered, notice)
        else:
            self._send_with_faults(notice, self._faults)

    def _answered(self, notice: Notice, status: int, body: bytes) -> None:
        self.stalled = status == _TIMED_OUT
        if notice.is_copy:
            self._end(notice)
        elif 200 <= status < 300:
            self._delivered[notice.kind] += 1
            if self._faults is not None and self._strikes("repeat", self._faults.repeat, notice):
                self._repeat(notice)
            self._end(notice)
        else:
            reason = f"status {status}" if status > 0 else body.decode()
            if notice.kind == "nurl" or (300 <= status < 500 and notice.failures + 1 >= MAX_REFUSALS):
                self._give_up(notice, reason)
            else:
                self._retry(notice, reason)

    def _retry(self, notice: Notice, reason: str) -> None:
        wait = RETRY_SECONDS[min(notice.failures, len(RETRY_SECONDS) - 1)]
        notice.failures += 1
        if perf_counter() + wait > notice.closed_at + LIFETIME_SECONDS:
            self._give_up(notice, reason)
        else:
            self._counts["retried"][notice.kind] += 1
            self._rest(wait, self._attempt, notice)

    def _give_up(self, notice: Notice, reason: str) -> None:
        self._undelivered("lost", notice.kind, notice.paid_micros, reason)
        self._end(notice)

    def _undelivered(self, outcome: str, kind: str, paid_micros: int | None, reason: str) -> None:
        self._counts[outcome][kind] += 1
        self._books.note(f"{outcome} {kind}", reason)
        if kind == "burl":
            self._books.unbilled_nanos += paid_micros or 0

    def _end(self, notice: Notice) -> None:
        if notice.clicked:
            self._click(notice.clicked, notice.number, notice.closed_at)
        self.pending -= 1
        if self.on_quiet and self.pending == self.resting:
            self.on_quiet()

    def _rest(self, seconds: float, then: Callable[[Notice], None], notice: Notice) -> None:
        def wake() -> None:
            self.resting -= 1
            if not self._closed:
                then(notice)

        self.resting += 1
        asyncio.get_running_loop().call_later(seconds, wake)
        if self.on_quiet and self.pending == self.resting:
            self.on_quiet()

    def _attempt(self, notice: Notice) -> None:
        if self._faults and notice.failures < MAX_DROPS and self._strikes("drop", self._faults.drop, notice):
            self._counts["dropped"][notice.kind] += 1
            self._retry(notice, "dropped on purpose")
        else:
            notice.pool.send(notice.message, self._answered, notice)

    def _send_with_faults(self, notice: Notice, faults: Faults) -> None:
        overtaken, self._overtaken = self._overtaken, None
        if self._strikes("lose", faults.lose, notice):
            self._give_up(notice, "lost on purpose")
        elif self._strikes("delay", faults.delay, notice):
            self._counts["delayed"][notice.kind] += 1
            self._rest(self._draw("delay_ms", notice) * faults.delay_ms / 1000, self._attempt, notice)
        elif overtaken is None and self._strikes("reorder", faults.reorder, notice):
            self._counts["reordered"][notice.kind] += 1
            self._overtaken = notice
            asyncio.get_running_loop().call_later(REORDER_SECONDS, self._stop_waiting, notice)
        else:
            self._attempt(notice)
        if overtaken is not None:
            self._attempt(overtaken)

    def _stop_waiting(self, notice: Notice) -> None:
        if self._overtaken is notice and not self._closed:
            self._overtaken = None
            self._attempt(notice)

    def _repeat(self, notice: Notice) -> None:
        self._counts["repeated"][notice.kind] += 1
        self.pending += 1
        copy = replace(notice, clicked=None, is_copy=True)
        copy.pool.send(copy.message, self._answered, copy)

    def _strikes(self, fault: str, share: float, notice: Notice) -> bool:
        return share > 0 and self._draw(fault, notice) < share

    def _draw(self, fault: str, notice: Notice) -> float:
        return draw(self._streams[fault, notice.kind] + notice.failures, notice.number)


def _on_behalf_of(device: Device | None, message: bytes) -> bytes:
    """A billing notice that a server sends should say which device saw the ad."""
    headers = {"X-Forwarded-For": device.ip, "X-Device-User-Agent": device.ua} if device else {}
    lines = "".join(
        f"{name}: {value}\r\n" for name, value in headers.items() if value and value.isprintable()
    )
    return message.removesuffix(b"\r\n") + lines.encode() + b"\r\n"
