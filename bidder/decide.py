"""One auction, from the request's bytes to the response's."""

from operator import itemgetter

from msgspec import MsgspecError

from bidder import answers, eligibility
from bidder.budget.holds import Book
from bidder.campaign import LiveCampaign
from bidder.eligibility import OUT_OF_REACH, Terms
from bidder.no_bids import NoBid
from bidder.seat import Seat
from exchange.openrtb.codes import FIRST_PRICE
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import NO_BID
from exchange.openrtb.request import Banner, BidRequest, Imp, decode_request

MAX_IMPRESSIONS = 32
# Looking a member up on its enum is slow for the bid path.
_LEASE = NoBid.lease

# A campaign's price in micros, with the pCTR behind it, its book, its eligible creatives and its terms.
Offer = tuple[int, float, LiveCampaign, Book, tuple[int, ...], list[Terms] | None]


def decide(seat: Seat, body: bytes, origin: bytes) -> bytes:
    """The HTTP response. Raises InputError for a malformed request. Notice URLs start with `origin`."""
    request = _read(body)
    number = seat.start_auction(request.ext)
    currency = seat.currency_for(request.cur)
    bids: list[bytes] = []
    reason = seat.pause
    if currency is None:
        reason = NoBid.currency
    elif (request.wseat and seat.name not in request.wseat) or (request.bseat and seat.name in request.bseat):
        reason = NoBid.seat_blocked
    elif reason is None:
        for imp in request.imp:
            reason = _bid_on(seat, request, imp, number, currency, origin, bids)
        if bids:
            return answers.bid_response(seat.envelopes[currency], request.id, bids)
    reason = reason or NoBid.price
    seat.no_bids[reason] += 1
    return answers.no_bid_response(request.id, reason)


def _read(body: bytes) -> BidRequest:
    """Whatever is wrong with a request must show here, before it has put any money on hold."""
    try:
        request = decode_request(body)
    except (MsgspecError, UnicodeDecodeError) as error:
        raise InputError(str(error)) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    imps = request.imp
    if len(imps) != 1:
        if not 0 < len(imps) <= MAX_IMPRESSIONS:
            raise InputError(f"imp has {len(imps)} entries; send 1 to {MAX_IMPRESSIONS}")
        if len({imp.id for imp in imps}) < len(imps):
            raise InputError("two entries of imp have the same id; give each its own")
    for imp in imps:
        if imp.bidfloor and not imp.bidfloor > 0:
            raise InputError(f"imp {imp.id!r} has bidfloor {imp.bidfloor!r}; send a number of zero or more")
        if imp.ext is not None and imp.ext.pctr and not 0 < imp.ext.pctr <= 1:
            # No probability, so this exchange means something else by the name.
            imp.ext.pctr = None
    return request


def _bid_on(
    seat: Seat, request: BidRequest, imp: Imp, number: int, currency: str, origin: bytes, bids: list[bytes]
) -> NoBid | None:
    """Adds the bid of the campaign that offers most and has the money at hand, or says why there is none."""
    banner = imp.banner
    if banner is None:
        return NoBid.no_banner
    offers: list[Offer] = []
    reason = None
    for campaign in seat.campaigns:
        offer = _offer(seat, campaign, request, imp, banner, number)
        if isinstance(offer, tuple):
            offers.append(offer)
        else:
            reason = reason or offer
    if len(offers) > 1:
        offers.sort(key=itemgetter(0), reverse=True)

    for most, pctr, campaign, book, creatives, terms in offers:
        creative = creatives[0] if len(creatives) == 1 else campaign.choose_creative(number, creatives)
        reason = _LEASE
        for price, deal in ((most, None),) if terms is None else eligibility.prices_on(terms, most, request):
            if seat.covers(campaign.purses, price):
                writer = seat.writers.get((book, creative, currency)) or seat.open_batch(
                    campaign, book, creative, currency
                )
                hold = seat.ledger.reserve(writer.batch, price)
                bids.append(writer.write(hold, price, pctr, imp, deal, origin))
                reason = None
        if reason is None:
            break
    return reason


def _offer(
    seat: Seat, campaign: LiveCampaign, request: BidRequest, imp: Imp, banner: Banner, number: int
) -> Offer | NoBid:
    now_ms, arms = seat.now_ms, campaign.arms
    if now_ms >= arms.until_ms:
        campaign.roll(now_ms)
    local_ms = now_ms + campaign.utc_offset_ms
    if campaign.aim is not None and (miss := campaign.aim.miss(request, local_ms)):
        return miss
    creatives = campaign.creatives_for(request, imp, banner)
    floor = eligibility.floor_of(imp, seat.rates) if imp.bidfloor else 0
    first_price, terms = request.at == FIRST_PRICE, None
    if imp.pmp is not None and creatives:
        terms, creatives = eligibility.market_terms(campaign.settings, creatives, imp, seat.name, seat.rates)
        if not terms:
            return NoBid.private_auction
        floor = min(terms, key=lambda each: each.floor_micros).floor_micros
        # Each of the terms has its own floor and price rule, and is shaded by those.
        first_price = False
    if not creatives:
        return NoBid.no_creative

    pctr = imp.ext.pctr if imp.ext is not None else None
    if seat.model is not None and (pctr is None or not seat.follows_log):
        # A log's time is local already.
        pctr = seat.model.score(request, imp, now_ms if seat.follows_log else local_ms)

    runner = arms.arm_for(now_ms, number)
    book, state = campaign.books[runner], runner.state
    book.tally.auctions += 1
    stake = book.stake
    available = state.budget_nanos - state.spent_nanos - stake.held_nanos
    if seat.window_parts > 1 and arms.window:
        available = min(
            available, state.budget_nanos // seat.window_parts - stake.spent_nanos - stake.held_nanos
        )
    for purse in campaign.purses:
        # The bid is priced on all that is left, so that the size of a lease never shaves it.
        if (left := purse.free_nanos + purse.unleased_nanos) < available:
            available = left
    faults = runner.faults
    price = runner.price(now_ms, number, pctr, floor, available, first_price)
    if price != NO_BID:
        return price, state.pctr, campaign, book, creatives, terms
    if runner.faults > faults:
        return NoBid.technical_error
    if floor == OUT_OF_REACH:
        seller = (terms and terms[0].deal) or imp
        return NoBid.price if (seller.bidfloorcur or "USD") in seat.rates else NoBid.currency
    return NoBid.budget if available < floor or available <= 0 else NoBid.price
