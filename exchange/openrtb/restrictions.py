"""What a request says about creatives and buyers: media, sizes and blocklists.

A bid is held only to what it declares. A blocked domain covers its subdomains, and a blocked category or
language its subdivisions.
"""

import re
from collections.abc import Iterable

from exchange.openrtb import rules
from exchange.openrtb.codes import NO_WORDS
from exchange.openrtb.request import Banner, BidRequest, Imp
from exchange.openrtb.response import Bid
from exchange.openrtb.rules import Breach

_MEDIA = {1: "banner", 2: "video", 3: "audio", 4: "native"}
_BANNER_TYPE_TAGS = {3: "<script", 4: "<iframe"}
# Assets that the page would load. A link that the user may follow is not one.
_INSECURE_ASSET = re.compile(r"""(?:\bsrc\s*=|\burl\()\s*["']?http://""", re.IGNORECASE)


def creative_breach(imp: Imp, bid: Bid) -> Breach | None:
    kind = _MEDIA.get(bid.mtype) if bid.mtype else None
    media = getattr(imp, kind) if kind else imp.banner or imp.video or imp.audio or imp.native
    if media is None:
        return (
            Breach(rules.MEDIA_TYPE, f"the bid is {kind}, which {imp.id!r} does not offer") if kind else None
        )
    if media.battr and (blocked := set(media.battr).intersection(bid.attr or ())):
        return Breach(rules.ATTRIBUTE, f"attr has {sorted(blocked)}, which battr blocks")
    if imp.secure and _INSECURE_ASSET.search(bid.adm or ""):
        return Breach(rules.SECURE, "the impression is secure, but the markup loads an asset over http://")
    # Without mtype, a bid for an impression with several offers may be meant for any of them.
    if isinstance(media, Banner) and (kind or not (imp.video or imp.audio or imp.native)):
        return _banner_breach(media, bid)
    return None


def _banner_breach(banner: Banner, bid: Bid) -> Breach | None:
    if bid.w and bid.h and (bid.w != banner.w or bid.h != banner.h):
        sizes = [(size.w, size.h) for size in (banner, *(banner.format or ())) if size.w and size.h]
        if sizes and (bid.w, bid.h) not in sizes:
            allowed = ", ".join(f"{w}x{h}" for w, h in sizes)
            return Breach(rules.SIZE, f"the creative is {bid.w}x{bid.h}, but the slot takes {allowed}")
    for banner_type in banner.btype or ():
        if (tag := _BANNER_TYPE_TAGS.get(banner_type)) and tag in (bid.adm or "").lower():
            return Breach(rules.BANNER_TYPE, f"the markup has {tag}>, which btype {banner_type} blocks")
    return None


def blocklist_breach(request: BidRequest, seat: str | None, bid: Bid) -> Breach | None:
    if request.wseat and seat not in request.wseat:
        return Breach(rules.SEAT, f"seat is {seat!r}, but wseat admits {request.wseat}")
    if request.bseat and seat in request.bseat:
        return Breach(rules.SEAT, f"seat is {seat!r}, which bseat blocks")
    if request.badv:
        for domain in bid.adomain or ():
            if f".{domain.lower()}".endswith(tuple(f".{blocked.lower()}" for blocked in request.badv)):
                return Breach(rules.ADVERTISER, f"adomain has {domain!r}, which badv blocks")
    if request.bcat or request.acat:
        for category in bid.cat or ():
            if request.bcat and _within(category, request.bcat):
                return Breach(rules.CATEGORY, f"cat has {category!r}, which bcat blocks")
            if request.acat and not _within(category, request.acat):
                return Breach(rules.CATEGORY, f"cat has {category!r}, but acat admits {request.acat}")
    if request.bapp and bid.bundle in request.bapp:
        return Breach(rules.APP, f"bundle is {bid.bundle!r}, which bapp blocks")
    if request.wlang or request.wlangb:
        language = bid.langb or bid.language or NO_WORDS
        allowed = (request.wlang or []) + (request.wlangb or [])
        # A plain "en" fits a list that has "en-GB".
        if language != NO_WORDS and not any(_related(language, each) for each in allowed):
            return Breach(rules.LANGUAGE, f"language is {language!r}, but the request admits {allowed}")
    return None


def _related(language: str, other: str) -> bool:
    return _within(language, [other]) or _within(other, [language])


def _within(code: str, parents: Iterable[str]) -> bool:
    return f"{code.lower()}-".startswith(tuple(f"{parent.lower()}-" for parent in parents))
