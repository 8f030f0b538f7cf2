"""What a request allows: which creatives, currencies and deals."""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

from bidder.plan import Campaign, Creative
from bidder.strategies.kernel import shade
from exchange.openrtb.codes import FIRST_PRICE, NO_WORDS
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM
from exchange.openrtb.request import Banner, BidRequest, Deal, Imp, Pmp

# Above any bid, for a floor that is too high or in a currency that we have no rate for.
OUT_OF_REACH = 2 * MAX_CPM * MICROS_PER_CPM


class Terms(NamedTuple):
    """One way to buy an impression: on the open market, or on a deal."""

    floor_micros: int
    deal: Deal | None


def floor_of(offer: Imp | Deal, rates: Mapping[str, float]) -> int:
    """In the currency of the books."""
    floor = offer.bidfloor
    if not floor or not floor > 0:
        return 0
    rate = rates.get(offer.bidfloorcur or "USD")
    if rate is None or floor * rate > MAX_CPM:
        return OUT_OF_REACH
    micros = round(floor * MICROS_PER_CPM)
    return micros if rate == 1 else ceil(micros * rate)


def market_terms(
    campaign: Campaign, creatives: tuple[int, ...], imp: Imp, seat: str, rates: Mapping[str, float]
) -> tuple[list[Terms], tuple[int, ...]]:
    """For an impression with a `pmp`: the cheapest deal that the campaign can take, then the open market
    unless the auction is private; and the creatives that suit both.
    """
    pmp = imp.pmp or Pmp()
    open_market = [] if pmp.private_auction else [Terms(floor_of(imp, rates), None)]
    agreed = [deal for deal in pmp.deals or () if deal.id in campaign.targeting.deals]
    for deal in sorted(agreed, key=lambda deal: floor_of(deal, rates)):
        domains = deal.wadomain
        suited = tuple(n for n in creatives if not domains or campaign.creatives[n].domain in domains)
        if suited and (not deal.wseat or seat in deal.wseat):
            return [Terms(floor_of(deal, rates), deal), *open_market], suited
    return open_market, creatives


def prices_on(terms: list[Terms], most_micros: int, request: BidRequest) -> list[tuple[int, Deal | None]]:
    """The bid on each of the terms whose floor it reaches."""
    return [
        (
            shade(most_micros, floor) if ((deal and deal.at) or request.at) == FIRST_PRICE else most_micros,
            deal,
        )
        for floor, deal in terms
        if floor <= most_micros
    ]


def fits(creative: Creative, banner: Banner) -> bool:
    sizes = [(shape.w, shape.h) for shape in (banner, *(banner.format or ())) if shape.w and shape.h]
    return creative.width is None or not sizes or (creative.width, creative.height) in sizes


def is_allowed(creative: Creative, request: BidRequest, imp: Imp, banner: Banner) -> bool:
    languages = [tag.lower().partition("-")[0] for tag in (*(request.wlang or ()), *(request.wlangb or ()))]
    return not (
        (imp.secure and not creative.secure)
        or _within(creative.domain, request.badv or ())
        or any(_in_categories(category, request.bcat or ()) for category in creative.categories)
        or (request.acat and not all(_in_categories(each, request.acat) for each in creative.categories))
        or not set(creative.attributes).isdisjoint(banner.battr or ())
        or (banner.btype and _banner_type(creative.markup) in banner.btype)
        or (languages and creative.language not in (*languages, NO_WORDS))
    )


def _within(domain: str, parents: Iterable[str]) -> bool:
    """Whether the domain is one of these or under one."""
    dotted = f".{domain.lower()}"
    return any(dotted.endswith(f".{parent.lower()}") for parent in parents)


def _in_categories(category: str, listed: Iterable[str]) -> bool:
    """IAB7 covers IAB7-3."""
    return category in listed or category.partition("-")[0] in listed


def _banner_type(markup: str) -> int:
    """OpenRTB's codes: 2 is a plain banner, 3 JavaScript and 4 an iframe."""
    markup = markup.lower()
    return 3 if "<script" in markup else 4 if "<iframe" in markup else 2
