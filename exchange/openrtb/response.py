"""The parts of an OpenRTB 2.6 bid response that bidlab reads. Unknown fields are skipped.

Types are exact, as in the decoders of real exchanges. Required fields are optional here, so that the
rules can name what is missing and still send the bid its loss notice.
"""

import msgspec
from msgspec import Struct


class BidExt(Struct, gc=False, omit_defaults=True):
    """OpenRTB has no click notice, so ours is a GET to this URL."""

    click_url: str | None = None


class Bid(Struct, gc=False, omit_defaults=True):
    id: str | None = None
    impid: str | None = None
    price: float | None = None
    nurl: str | None = None
    burl: str | None = None
    lurl: str | None = None
    adm: str | None = None
    adid: str | None = None
    adomain: list[str] | None = None
    bundle: str | None = None
    cid: str | None = None
    crid: str | None = None
    cat: list[str] | None = None
    attr: list[int] | None = None
    language: str | None = None
    langb: str | None = None
    dealid: str | None = None
    w: int | None = None
    h: int | None = None
    mtype: int | None = None
    ext: BidExt | None = None


class SeatBid(Struct, gc=False, omit_defaults=True):
    bid: list[Bid] | None = None
    seat: str | None = None
    group: int | None = None


class BidResponse(Struct, gc=False, omit_defaults=True):
    id: str | None = None
    seatbid: list[SeatBid] | None = None
    bidid: str | None = None
    cur: str | None = None
    nbr: int | None = None


decode_response = msgspec.json.Decoder(BidResponse).decode
