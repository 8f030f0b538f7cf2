"""What a worker answers over HTTP: `POST /bid`, and its notices by GET or POST."""

import re
from bisect import bisect_left

from bidder.budget.ledger import Outcome
from bidder.decide import decide
from bidder.no_bids import NoBid
from bidder.notices import KINDS
from bidder.seat import Seat
from bidder.settings import LATENCY_BOUNDS
from exchange.http.reader import Request
from exchange.http.server import NO_CONTENT, refusal
from exchange.openrtb.errors import InputError

_HOST = re.compile(rb"([\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(:\d{1,5})?")
_SHED = b"HTTP/1.1 204 No Content\r\nx-bidlab-no-bid: overloaded\r\n\r\n"
_NOT_FOUND = refusal(404, "bid requests go to POST /bid")
_NOT_ALLOWED = refusal(405, "use POST, or GET for a notice").replace(b"\r\n", b"\r\nallow: POST\r\n", 1)
# Anything else is acknowledged, so that the exchange stops retrying.
_REFUSED_NOTICES = {
    None: _NOT_FOUND,
    Outcome.FORGED: refusal(403, "this worker did not sign that URL"),
    Outcome.BAD_PRICE: refusal(400, "the price must be a number from zero to the bid"),
}


class Service:
    def __init__(self, seat: Seat, fallback_origin: str, fixed: bool, own_port: int | None) -> None:
        """Notice URLs name the host that the request was sent to, at `own_port` if the worker has one.

        They start with `fallback_origin` if that is `fixed`, or if the request names no host.
        """
        self._seat = seat
        self._receive_notice = seat.notices.receive
        self._fallback_origin = self._origin = fallback_origin.encode()
        self._fixed = fixed
        self._own_port = own_port
        self._host = b""
        self._requests = self._timed_requests = self._malformed = 0
        self._latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self._latency_seconds = 0.0

    def respond(self, request: Request, overloaded: bool) -> bytes:
        url = request.url
        if url != b"/bid" and not url.startswith(b"/bid?"):
            if request.method != b"GET" and request.method != b"POST":
                return _NOT_ALLOWED
            return _REFUSED_NOTICES.get(self._receive_notice(url), NO_CONTENT)
        if request.method != b"POST":
            return _NOT_ALLOWED
        self._requests += 1
        # A replay waits for its answers, so it cannot overload us. Notices carry money and are never shed.
        if overloaded and not self._seat.follows_log:
            self._seat.no_bids[NoBid.overloaded] += 1
            return _SHED
        if request.host != self._host:
            self._host, self._origin = request.host, self._origin_for(request.host)
        try:
            return decide(self._seat, request.body, self._origin)
        except InputError as error:
            self._malformed += 1
            return refusal(400, str(error))

    def answered(self, seconds: float) -> None:
        if requests := self._requests - self._timed_requests:
            self._timed_requests = self._requests
            self._latencies[bisect_left(LATENCY_BOUNDS, seconds)] += requests
            self._latency_seconds += seconds * requests

    def counts(self) -> dict[str, int]:
        """Running counts, in a flat form that adds up over workers."""
        counts: dict[str, int] = {
            "requests": self._requests,
            "auctions": self._seat.auctions,
            "malformed": self._malformed,
            "latency_ns": round(self._latency_seconds * 1e9),
        }
        counts |= {f"latency/{bucket}": count for bucket, count in enumerate(self._latencies)}
        counts |= {f"no_bids/{reason.name}": count for reason, count in self._seat.no_bids.items()}
        for kind, outcomes in zip(KINDS, self._seat.notices.counts, strict=True):
            counts |= {f"notices/{kind}/{outcome}": count for outcome, count in outcomes.items()}
        return counts

    def _origin_for(self, host: bytes) -> bytes:
        match = _HOST.fullmatch(host)
        if self._fixed or match is None:
            return self._fallback_origin
        return b"http://" + (host if self._own_port is None else b"%b:%d" % (match[1], self._own_port))
