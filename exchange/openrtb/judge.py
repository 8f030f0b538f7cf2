"""Checks an answer against its request. Each bid is charged with the first rule that it breaks."""

from collections.abc import Iterator, Sequence

import msgspec

from exchange.openrtb import rules
from exchange.openrtb.codes import FIXED_PRICE
from exchange.openrtb.money import MAX_CPM, to_micros
from exchange.openrtb.offer import Offer
from exchange.openrtb.request import BidRequest, Deal, Imp, Media, decode_request
from exchange.openrtb.response import Bid, BidResponse, decode_response
from exchange.openrtb.restrictions import blocklist_breach, creative_breach
from exchange.openrtb.rules import Breach

MAX_BIDS = 1000


def judge(request_body: bytes, body: bytes) -> tuple[Sequence[Offer], Breach | None]:
    """The bids of a 200 answer, each with its breach if any; or the breach that made the answer unreadable.

    No bids and no breach is a no-bid.
    """
    try:
        response = decode_response(body)
    except msgspec.ValidationError as error:
        return (), Breach(rules.FIELD_TYPE, str(error))
    except (ValueError, RecursionError) as error:
        return (), Breach(rules.JSON, str(error)) if body.strip() else None
    if not response.seatbid:
        return (), None
    request = decode_request(request_body)
    offers = []
    for seatbid in response.seatbid:
        for bid in seatbid.bid or ():
            offer = Offer(request, response, seatbid, bid)
            offer.breach = _breach(offer, request, response, bid)
            offers.append(offer)
    if len(offers) > MAX_BIDS:
        return (), Breach(rules.ANSWER_SIZE, f"the answer has {len(offers)} bids; the limit is {MAX_BIDS}")
    return offers, None


def advice(bid: Bid) -> Iterator[Breach]:
    """What the specification leaves optional, but exchanges demand."""
    if not bid.adm and not bid.nurl:
        yield Breach(rules.MARKUP, "the bid has no adm, and no nurl to fetch the markup from")
    if not bid.crid:
        yield Breach(rules.CREATIVE_ID, "the bid has no crid")
    if not bid.adomain:
        yield Breach(rules.ADVERTISER_DOMAIN, "the bid has no adomain")


def _breach(offer: Offer, request: BidRequest, response: BidResponse, bid: Bid) -> Breach | None:
    if response.id != request.id:
        return Breach(rules.RESPONSE_ID, f"id is {response.id!r}, but the request's is {request.id!r}")
    currency = response.cur or "USD"
    if request.cur and currency not in request.cur:
        return Breach(rules.CURRENCY, f"the bid is in {currency!r}, but the request allows {request.cur}")
    if not bid.id:
        return Breach(rules.BID_ID, "the bid has no id")
    for imp in request.imp:
        if imp.id == bid.impid:
            break
    else:
        return Breach(rules.IMP_ID, f"impid is {bid.impid!r}, which is no impression of the request")
    if bid.price is None or not 0 <= bid.price <= MAX_CPM:
        return Breach(rules.PRICE, f"price is {bid.price}; send a CPM from 0 to {MAX_CPM:,}")
    offer.price_micros = to_micros(bid.price)
    offer.at = request.at
    if bid.dealid:
        breach = _deal_breach(offer, imp, currency)
    elif imp.pmp and imp.pmp.private_auction:
        breach = Breach(rules.PRIVATE_AUCTION, "the auction is private, but the bid has no dealid")
    else:
        media = imp.video if bid.mtype == 2 else imp.audio if bid.mtype == 3 else None
        if bid.mtype is None and imp.banner is None:
            media = imp.video or imp.audio
        terms = media if media and media.bidfloor is not None else imp
        breach = _floor_breach(offer, terms, currency, rules.FLOOR)
    return breach or creative_breach(imp, bid) or blocklist_breach(request, offer.seatbid.seat, bid)


def _deal_breach(offer: Offer, imp: Imp, currency: str) -> Breach | None:
    bid, seat = offer.bid, offer.seatbid.seat
    deal = next((deal for deal in (imp.pmp and imp.pmp.deals) or () if deal.id == bid.dealid), None)
    if deal is None:
        return Breach(rules.DEAL_ID, f"dealid is {bid.dealid!r}, which is no deal of impression {imp.id!r}")
    if deal.wseat and seat not in deal.wseat:
        return Breach(rules.DEAL_SEAT, f"seat is {seat!r}, but deal {deal.id!r} admits {deal.wseat}")
    if deal.wadomain and not set(bid.adomain or ()) <= set(deal.wadomain):
        return Breach(
            rules.DEAL_ADVERTISER, f"adomain is {bid.adomain}, but deal {deal.id!r} admits {deal.wadomain}"
        )
    offer.at = deal.at or offer.at
    if offer.at == FIXED_PRICE:
        # In another currency the floor is no rule, but at par it is still the price.
        offer.floor_micros = to_micros(max(min(deal.bidfloor or 0, bid.price or 0), 0))
    return _floor_breach(offer, deal, currency, rules.DEAL_FLOOR)


def _floor_breach(offer: Offer, terms: Imp | Media | Deal, currency: str, rule: rules.Rule) -> Breach | None:
    # The exchange has no exchange rates, so it cannot hold a bid to a floor in another currency.
    if terms.bidfloor and terms.bidfloor > 0 and (terms.bidfloorcur or "USD") == currency:
        offer.floor_micros = to_micros(min(terms.bidfloor, MAX_CPM + 1))
        if offer.price_micros < offer.floor_micros:
            return Breach(rule, f"price is {offer.bid.price}, under the floor of {terms.bidfloor} {currency}")
    return None
