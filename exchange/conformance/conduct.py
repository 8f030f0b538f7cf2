"""What one answer does wrong.

The rules for bids are the auction's own. Those added here are about conduct that costs an auction nothing
more than that answer, so only a conformance test has a use for them.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from exchange.http.address import split_url
from exchange.http.client import Reply
from exchange.http.connection import Failure
from exchange.openrtb import rules
from exchange.openrtb.codes import NoBid
from exchange.openrtb.errors import InputError
from exchange.openrtb.judge import advice
from exchange.openrtb.macros import expand
from exchange.openrtb.offer import Offer
from exchange.openrtb.response import BidResponse, decode_response
from exchange.openrtb.rules import Breach, Rule

DEADLINE = Rule("tmax", "3.2.1")
UNKNOWN_FIELDS = Rule("unknown-fields", "2.6")
OFTEN_LATE = DEADLINE._replace(must=False)
STATUS = Rule("status", "2.1", must=False)
MALFORMED_REQUEST = Rule("malformed-request", "2.1", must=False)
KEEP_ALIVE = Rule("keep-alive", "2.1", must=False)
CONTENT_TYPE = Rule("content-type", "2.3", must=False)
COMPRESSION = Rule("compression", "2.4", must=False)
EMPTY_SEATBID = Rule("empty-seatbid", "4.2.2", must=False)
MACRO = Rule("macro", "4.4", must=False)
NOTICE_URL = Rule("notice-url", "4.2.3", must=False)

_UNFILLED_MACRO = re.compile(r"(?:\$\{|%24%7[Bb])AUCTION_\w*")


@dataclass(frozen=True)
class Answer:
    probe: str
    request: bytes
    reply: Reply
    latency_ms: float
    offers: Sequence[Offer] = ()

    @property
    def outcome(self) -> str:
        status = self.reply.status
        return f"status {status}" if status > 0 else self.reply.body.decode(errors="replace")

    @property
    def response(self) -> BidResponse:
        """Empty where the body is not one."""
        try:
            return decode_response(self.reply.body)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return BidResponse()

    @property
    def calls_request_invalid(self) -> bool:
        return self.reply.status == 400 or (not self.offers and self.response.nbr == NoBid.INVALID_REQUEST)

    @property
    def is_refusal(self) -> bool:
        return self.reply.status not in (200, 204) or self.calls_request_invalid


def transport_breach(answer: Answer) -> Breach | None:
    """For a valid request. A time-out is left to the caller, since one alone may be the network's."""
    status = answer.reply.status
    if status in (200, 204, Failure.TIMED_OUT, Failure.UNREACHABLE):
        return None
    if status > 0:
        return Breach(STATUS, f"a valid request got status {status}; answer 200, or 204 for no bid")
    return Breach(rules.ANSWER_SIZE if status == Failure.TOO_LARGE else rules.HTTP, answer.outcome)


def content_breaches(answer: Answer, *, gzip_allowed: bool) -> Iterator[Breach]:
    if answer.reply.status != 200 or not answer.reply.body:
        return
    content_type = answer.reply.headers.get(b"content-type", b"").decode("latin-1")
    if content_type.partition(";")[0].strip().lower() not in ("", "application/json"):
        yield Breach(CONTENT_TYPE, f"Content-Type is {content_type!r}, not application/json")
    if answer.reply.headers.get(b"content-encoding", b"").lower() == b"gzip" and not gzip_allowed:
        yield Breach(COMPRESSION, "the answer is compressed, but the request had no Accept-Encoding")
    if any(not seatbid.bid for seatbid in answer.response.seatbid or ()):
        yield Breach(EMPTY_SEATBID, "a seatbid holds no bid; leave it out")
    for offer in answer.offers:
        if offer.breach:
            yield offer.breach
        yield from advice(offer.bid)
        for field in ("nurl", "burl", "lurl", "adm"):
            if left := _UNFILLED_MACRO.search(expand(getattr(offer.bid, field) or "", offer)):
                yield Breach(MACRO, f"{field} has {left[0]!r}, which no exchange would fill in")
        for field in ("nurl", "burl", "lurl"):
            try:
                if url := getattr(offer.bid, field):
                    split_url(expand(url, offer))
            except InputError as error:
                yield Breach(NOTICE_URL, f"{field}: {error}")
