"""The designed requests. Each changes one thing in a request that drew a bid.

The limits are aimed at that bid: a floor above its price, its own advertiser blocked. A bidder that ignores
one bids as before, and so breaks it. What a bid does not declare cannot be held against it, and is skipped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from exchange.conformance.openers import CURRENCIES, LOW_FLOOR, MEDIA, OTHER_MEDIA, Json, banner
from exchange.openrtb.money import MAX_CPM
from exchange.openrtb.offer import Offer

ODD_SIZE = (123, 45)
# From 500 up, the values of most lists are a party's own, so no bidder knows this one.
UNKNOWN_CODE = 599


@dataclass(frozen=True)
class Probe:
    name: str
    request: Json
    # The limit is new in 2.6, so a bidder on 2.5 rightly skips it as an unknown field.
    advisory: bool = False


@dataclass(frozen=True)
class Skipped:
    reason: str


class Designer:
    def __init__(self, request: Json, offer: Offer) -> None:
        imps = request["imp"]
        self._imp: Json = next((imp for imp in imps if imp["id"] == offer.bid.impid), imps[0])
        self._bid = offer.bid
        deals = (self._imp.get("pmp") or {}).get("deals") or ()
        # The deal that it bid on, since it may bid on no other.
        self._deal: Json = next((deal for deal in deals if deal["id"] == offer.bid.dealid), {})
        self._seat = offer.seatbid.seat
        self._currency = offer.response.cur or "USD"
        self._base: Json = request | {"cur": [self._currency]}
        self._price = min(max(offer.bid.price or 0, LOW_FLOOR), MAX_CPM)
        self._high_floor = round(self._price * 20 + 1, 2)

    def limits(self) -> Iterator[Probe | Skipped]:
        yield from self._floors()
        yield from self._currencies()
        yield from self._creatives()
        yield from self._deals()
        yield from self._blocklists()
        yield from self._shapes()

    def plain(self) -> Probe:
        return self._probe("the first request again")

    def unknowns(self) -> Iterator[Probe]:
        extra: Json = {
            "not_yet_specified": {"list": [1, "two", 3.5], "flag": True},
            "ext": {"partner": {"key": 1}},
        }
        device = self._base.get("device") or {}
        imp = extra | self._in_media(**extra)
        yield self._probe("unknown fields", imp, device=device | extra, **extra)
        imp = self._in_media(api=[UNKNOWN_CODE], battr=[UNKNOWN_CODE])
        yield self._probe("unknown enum values", imp, device=device | {"devicetype": UNKNOWN_CODE})

    def _floors(self) -> Iterator[Probe]:
        yield self._probe("a floor at its bid", self._floor(self._price))
        # The last digit catches a bidder that rounds the floor down.
        yield self._probe("a floor just over its bid", self._floor(round(self._price * 1.1, 2) + 0.0141))
        yield self._probe("a floor far over its bid", self._floor(self._high_floor))
        yield self._probe("no floor", self._floor_in(None, None))
        yield self._probe("a floor in the default currency", self._floor_in(self._high_floor, None))

    def _currencies(self) -> Iterator[Probe]:
        other = next(currency for currency in CURRENCIES if currency != self._currency)
        yield self._probe(f"only {other} allowed", self._floor_in(LOW_FLOOR, other), cur=[other])
        yield self._probe("two currencies allowed", cur=[other, self._currency])
        yield self._probe("no currency named", cur=None)

    def _creatives(self) -> Iterator[Probe | Skipped]:
        no_media = dict.fromkeys(MEDIA)
        width, height = ODD_SIZE
        formats = [{"w": width, "h": height}, {"w": 728, "h": 90}]
        yield self._probe("an unusual size", no_media | {"banner": banner(width, height)})
        yield self._probe("sizes in format only", no_media | {"banner": {"format": formats}})
        yield self._probe("a size in w and h only", no_media | {"banner": {"w": 160, "h": 600}})
        yield self._probe(
            "banner and video offered", {"video": OTHER_MEDIA["video"], "banner": banner(300, 250)}
        )
        yield self._probe("a secure impression", {"secure": 1})
        if offered := self._imp.get("banner"):
            yield self._probe("scripts and frames blocked", {"banner": offered | {"btype": [3, 4]}})
        if not (self._bid.w and self._bid.h):
            yield Skipped("sizes: the bid has no w and h")
        if not self._bid.mtype:
            yield Skipped("media types: the bid has no mtype")

    def _deals(self) -> Iterator[Probe]:
        def deal(name: str, private: int = 1, **terms: Any) -> Probe:
            terms = {
                "id": "deal-1",
                **self._deal,
                "bidfloor": LOW_FLOOR,
                "bidfloorcur": self._currency,
                **terms,
            }
            return self._probe(name, {"pmp": {"private_auction": private, "deals": [terms]}})

        yield deal("an open auction with a deal", private=0)
        yield deal("a private auction")
        yield deal("a deal with a high floor", bidfloor=self._high_floor)
        yield deal("a deal at a fixed price", at=3, bidfloor=self._price)
        if self._seat:
            yield deal("a deal for another seat", wseat=[f"not-{self._seat}"])
        if self._bid.adomain:
            yield deal("a deal for another advertiser", wadomain=["another-advertiser.example"])

    def _blocklists(self) -> Iterator[Probe | Skipped]:
        bid, seat = self._bid, self._seat
        language = bid.langb or bid.language
        declared = {
            "adomain": bid.adomain,
            "cat": bid.cat,
            "attr": bid.attr,
            "bundle": bid.bundle,
            "language": language,
            "seat": seat,
        }
        if undeclared := [field for field, value in declared.items() if not value]:
            yield Skipped(f"blocklists for what the bid leaves out: {', '.join(undeclared)}")
        if bid.adomain:
            yield self._probe("its advertiser blocked", badv=["another-advertiser.example", *bid.adomain])
        if bid.cat:
            other = "IAB9" if bid.cat[0].startswith("IAB8") else "IAB8"
            yield self._probe("its category blocked", bcat=[other, *bid.cat], acat=None)
            yield self._probe("only another category allowed", advisory=True, acat=[other], bcat=None)
        if bid.attr:
            yield self._probe("its attributes blocked", self._in_media(battr=bid.attr))
        if bid.bundle:
            yield self._probe("its app blocked", bapp=[bid.bundle])
        if language:
            other = "sv" if language.startswith("fi") else "fi"
            yield self._probe("only another language allowed", advisory=not bid.language, wlang=[other])
        if seat:
            yield self._probe("its seat blocked", bseat=[seat], wseat=None)
            yield self._probe("only another seat allowed", wseat=[f"not-{seat}"], bseat=None)

    def _shapes(self) -> Iterator[Probe]:
        dear = self._floor(self._high_floor)
        imps = [{"id": "top"}, {"id": "side", **dear}, {"id": "foot", "banner": banner(728, 90)}]
        yield Probe("three impressions", self._base | {"imp": [self._imp | imp for imp in imps]})
        yield self._probe("an impression with another id", {"id": "slot-7"})
        yield self._probe("a first-price auction", at=1)
        yield self._probe("an id that needs escaping", id='"check" \\ é 竞价')
        offered = {key: self._imp[key] for key in ("id", *MEDIA) if key in self._imp}
        yield Probe("required fields only", {"imp": [offered]})

    def _floor(self, cpm: float) -> Json:
        return self._floor_in(round(cpm, 6), self._currency)

    def _floor_in(self, cpm: float | None, currency: str | None) -> Json:
        """A floor on the deal or the media overrides the impression's, so it is set on those too."""
        floor: Json = {"bidfloor": cpm, "bidfloorcur": currency}
        media = {kind: offered for kind in MEDIA if "bidfloor" in (offered := self._imp.get(kind) or {})}
        changes = floor | {kind: _present(offered | floor) for kind, offered in media.items()}
        if self._deal:
            changes["pmp"] = self._imp["pmp"] | {"deals": [_present(self._deal | floor)]}
        return changes

    def _in_media(self, **fields: Any) -> Json:
        return {kind: self._imp[kind] | fields for kind in MEDIA if self._imp.get(kind) is not None}

    def _probe(self, name: str, imp: Json | None = None, *, advisory: bool = False, **fields: Any) -> Probe:
        """None removes a field."""
        request = self._base | fields | {"imp": [_present(self._imp | (imp or {}))]}
        return Probe(name, _present(request), advisory)


def malformed(request: Json) -> Iterator[tuple[str, bytes]]:
    """Bodies that are not bid requests, each with its name."""
    encode = msgspec.json.encode
    whole = request | {"id": "malformed"}
    yield "an empty body", b""
    yield "JSON that is cut off", encode(whole)[:-20]
    yield "a JSON array", b"[]"
    yield "a request without id", encode(_present(whole | {"id": None}))
    yield "a request without imp", encode(_present(whole | {"imp": None}))
    yield "an empty imp", encode(whole | {"imp": []})
    yield "imp as a string", encode(whole | {"imp": "banner"})


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
