"""The parts of an OpenRTB 2.6 bid request that bidlab reads. Unknown fields are skipped.

Live exchanges quote numbers, send booleans for flags and null for absent values, so decoding takes those.
"""

import re

import msgspec
from msgspec import Struct

Flag = int | bool | None
Text = str | int | None


class Format(Struct, gc=False):
    w: int | None = None
    h: int | None = None


class Banner(Struct, gc=False):
    w: int | None = None
    h: int | None = None
    format: list[Format] | None = None
    pos: int | None = None
    battr: list[int] | None = None
    btype: list[int] | None = None


class Media(Struct, gc=False):
    """A video, audio or native offer."""

    bidfloor: float | None = None
    bidfloorcur: str | None = None
    battr: list[int] | None = None


class Deal(Struct, gc=False):
    id: str
    bidfloor: float | None = None
    bidfloorcur: str | None = None
    at: int | None = None
    wseat: list[str] | None = None
    wadomain: list[str] | None = None


class Pmp(Struct, gc=False):
    private_auction: Flag = None
    deals: list[Deal] | None = None


class ImpExt(Struct, gc=False):
    """What a replayed log says about the slot. A scored log has a pCTR and no features."""

    visibility: Text = None
    format: Text = None
    pctr: float | None = None


class Imp(Struct, gc=False):
    id: str
    banner: Banner | None = None
    video: Media | None = None
    audio: Media | None = None
    native: Media | None = None
    pmp: Pmp | None = None
    tagid: Text = None
    bidfloor: float | None = None
    bidfloorcur: str | None = None
    secure: Flag = None
    ext: ImpExt | None = None


class Site(Struct, gc=False):
    domain: Text = None
    page: Text = None


class App(Struct, gc=False):
    bundle: Text = None
    domain: Text = None


class Geo(Struct, gc=False):
    region: Text = None
    city: Text = None


class Device(Struct, gc=False):
    ua: str | None = None
    ip: str | None = None
    geo: Geo | None = None


class User(Struct, gc=False):
    id: Text = None
    keywords: Text = None


class RequestExt(Struct, gc=False):
    """The replay's clock, in epoch milliseconds, the auction's number in the run, and the logged exchange."""

    log_ms: int | None = None
    auction_number: int | None = None
    ad_exchange: Text = None


class BidRequest(Struct, gc=False):
    id: str
    imp: list[Imp]
    site: Site | None = None
    app: App | None = None
    # A screen out of home has a domain too.
    dooh: Site | None = None
    device: Device | None = None
    user: User | None = None
    test: Flag = None
    at: int | None = None
    tmax: float | None = None
    cur: list[str] | None = None
    wseat: list[str] | None = None
    bseat: list[str] | None = None
    wlang: list[str] | None = None
    wlangb: list[str] | None = None
    acat: list[str] | None = None
    bcat: list[str] | None = None
    badv: list[str] | None = None
    bapp: list[str] | None = None
    ext: RequestExt | None = None


_decode = msgspec.json.Decoder(BidRequest, strict=False).decode


def decode_request(body: bytes | str) -> BidRequest:
    try:
        return _decode(body)
    except msgspec.ValidationError as error:
        place = str(error).rpartition(" - at `$")[2]
        if not (found := re.match(r"(?:\.imp\[(\d+)\])?\.ext", place)):
            raise
    # An `ext` is the exchange's own, and another exchange may use our names for other things.
    fields = msgspec.json.decode(body)
    for holder in fields["imp"] if found[1] and isinstance(fields["imp"], list) else [fields]:
        if isinstance(holder, dict):
            holder.pop("ext", None)
    return decode_request(msgspec.json.encode(fields))
