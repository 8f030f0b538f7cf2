"""The bytes of a bid response. What a batch's bids have in common is rendered once, as a template."""

from msgspec.json import encode

from bidder.no_bids import NoBid
from bidder.notices import Signer, price_on_wire
from bidder.plan import Creative
from exchange.openrtb.money import MICROS_PER_CPM
from exchange.openrtb.request import Banner, Deal

_OK = (
    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nx-openrtb-version: 2.6\r\n"
    b"content-length: %d\r\n\r\n%b"
)
_BANNER = 1


class BidWriter:
    """Writes the bids of one batch."""

    __slots__ = ("_rate", "_sign", "_size", "_template", "batch")

    def __init__(self, signer: Signer, campaign: str, creative: Creative) -> None:
        self.batch = signer.batch
        self._sign = signer.sign
        self._rate = signer.batch.label.rate
        self._size = b'"w":%d,"h":%d,' % (creative.width, creative.height or 0) if creative.width else b""
        about = {
            "cid": campaign,
            "crid": creative.id,
            "adomain": [creative.domain],
            "cat": creative.categories,
            "attr": creative.attributes,
            "language": creative.language,
            "mtype": _BANNER,
            "adm": creative.markup,
        }
        self._template = (
            b'{"id":"%x","impid":%b,"price":%d.%06d,%b'
            b'"burl":"%b/win/LABEL/%b/%b?price=${AUCTION_PRICE}",'
            b'"lurl":"%b/loss/LABEL/%b/%b?code=${AUCTION_LOSS}",'
            b'"ext":{"click_url":"%b/click/LABEL/%b/%b"},'
        ).replace(b"LABEL", signer.label) + encode(about)[1:].replace(b"%", b"%%")

    def write(
        self,
        number: int,
        price: int,
        pctr: float,
        impid: str,
        banner: Banner,
        deal: Deal | None,
        origin: bytes,
    ) -> bytes:
        hold, win, loss, click = self._sign(number, price, pctr)
        if self._rate != 1:
            price = price_on_wire(price, self._rate)
        more = self._size
        if not more:
            # A creative with no size fills the slot.
            shape = banner.format[0] if banner.format else banner
            if shape.w and shape.h:
                more = b'"w":%d,"h":%d,' % (shape.w, shape.h)
        if deal is not None:
            more += b'"dealid":%b,' % encode(deal.id)
        return self._template % (
            *(number, encode(impid), price // MICROS_PER_CPM, price % MICROS_PER_CPM, more),
            *(origin, hold, win, origin, hold, loss, origin, hold, click),
        )


def envelope(seat: str, currency: str) -> bytes:
    """A template for `bid_response`."""
    seat_json = encode(seat).replace(b"%", b"%%")
    return b'{"id":%%b,"cur":%b,"seatbid":[{"seat":%b,"bid":[%%b]}]}' % (encode(currency), seat_json)


def bid_response(template: bytes, request_id: str, bids: list[bytes]) -> bytes:
    body = template % (encode(request_id), b",".join(bids))
    return _OK % (len(body), body)


def no_bid_response(request_id: str, reason: NoBid) -> bytes:
    body = b'{"id":%b,"nbr":%d}' % (encode(request_id), reason)
    return _OK % (len(body), body)
