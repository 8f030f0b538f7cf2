"""The bytes of a bid response. What a batch's bids share is rendered once, and a bid joins the pieces."""

from functools import lru_cache

from msgspec.json import encode

from bidder.no_bids import NoBid
from bidder.notices import Signer, price_on_wire
from bidder.plan import Creative
from exchange.openrtb.money import MICROS_PER_CPM
from exchange.openrtb.request import Deal, Imp

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nx-openrtb-version: 2.6\r\ncontent-length: "
_OPENING = b'{"id":'
_CLOSING = b"]}]}"
_BRACKETS = len(_OPENING + _CLOSING)
_NO_BID_ENDINGS = {reason: b',"nbr":%d}' % reason for reason in NoBid}
_BANNER = 1


class BidWriter:
    """Writes the bids of one batch."""

    __slots__ = (
        "_about",
        "_click",
        "_label",
        "_loss",
        "_origin",
        "_rate",
        "_sign",
        "_sized",
        "_win",
        "batch",
    )

    def __init__(self, signer: Signer, campaign: str, creative: Creative) -> None:
        self.batch = signer.batch
        self._sign, self._label = signer.sign, signer.label
        self._rate = signer.batch.label.rate
        self._sized = creative.width is not None
        about = {
            "cid": campaign,
            "crid": creative.id,
            "adomain": [creative.domain],
            "cat": creative.categories,
            "attr": creative.attributes or None,
            "language": creative.language,
            "mtype": _BANNER,
            "w": creative.width,
            "h": creative.height,
            "adm": creative.markup,
        }
        self._about = b'"},' + encode({key: value for key, value in about.items() if value is not None})[1:]
        self._point_to(b"")

    def write(
        self, number: int, price: int, pctr: float, imp: Imp, deal: Deal | None, origin: bytes
    ) -> bytes:
        hold, (win, loss, click) = self._sign(number, price, pctr)
        if origin != self._origin:
            self._point_to(origin)
        if self._rate != 1:
            price = price_on_wire(price, self._rate)
        more = b""
        if not self._sized and (banner := imp.banner) is not None:
            # A creative with no size fills the slot.
            shape = banner.format[0] if banner.format else banner
            more = _size(shape.w, shape.h)
        if deal is not None:
            more += b',"dealid":' + encode(deal.id)
        return b"".join((
            b'{"id":"%x","impid":' % number, encode(imp.id), more,
            b',"price":', encode(price / MICROS_PER_CPM),
            self._win, hold, win, self._loss, hold, loss, self._click, hold, click, self._about,
        ))  # fmt: skip

    def _point_to(self, origin: bytes) -> None:
        self._origin = origin
        place = (origin, self._label)
        self._win = b',"burl":"%b/win/%b/' % place
        self._loss = b'?price=${AUCTION_PRICE}","lurl":"%b/loss/%b/' % place
        self._click = b'?code=${AUCTION_LOSS}","ext":{"click_url":"%b/click/%b/' % place


@lru_cache(maxsize=1024)
def _size(width: int | None, height: int | None) -> bytes:
    return b',"w":%d,"h":%d' % (width, height) if width and height and width > 0 and height > 0 else b""


def envelope(seat: str, currency: str) -> bytes:
    """What comes between a response's id and its bids."""
    return b',"cur":%b,"seatbid":[{"seat":%b,"bid":[' % (encode(currency), encode(seat))


def bid_response(envelope: bytes, request_id: str, bids: list[bytes]) -> bytes:
    name, listed = encode(request_id), b",".join(bids)
    length = encode(_BRACKETS + len(name) + len(envelope) + len(listed))
    return b"".join((_HEAD, length, b"\r\n\r\n", _OPENING, name, envelope, listed, _CLOSING))


def no_bid_response(request_id: str, reason: NoBid) -> bytes:
    body = _OPENING + encode(request_id) + _NO_BID_ENDINGS[reason]
    return b"".join((_HEAD, encode(len(body)), b"\r\n\r\n", body))
