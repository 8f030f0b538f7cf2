"""Applies `clear` to an auction's valid bids: per impression, with deals and all-or-nothing groups.

Deal bids and open bids compete on price. A buyer, which is one `seatbid.seat` of one seat, never sets its
own second price.
"""

from collections.abc import Sequence

from exchange.books import Books
from exchange.clearing import NO_WINNER, Rules, clear
from exchange.lot import Lot
from exchange.openrtb.codes import FIRST_PRICE, FIXED_PRICE, Loss
from exchange.openrtb.money import UNLIMITED_NANOS
from exchange.openrtb.offer import Offer

_OUTBID = Loss.OUTBID.value


def affordable(offers: list[Offer], accounts: Sequence[Books]) -> list[Offer]:
    """Sets aside the bids that could take a seat past a budget that the exchange keeps for it."""
    kept: list[Offer] = []
    for offer in offers:
        books = accounts[offer.seat]
        if books.spend_limit_nanos != UNLIMITED_NANOS:
            elsewhere = [
                other.price_micros
                for other in kept
                if other.seat == offer.seat and other.bid.impid != offer.bid.impid
            ]
            if books.spend_nanos + offer.price_micros + sum(elsewhere) > books.spend_limit_nanos:
                offer.loss = Loss.OVER_BUDGET
                continue
        kept.append(offer)
    return kept


def award(offers: list[Offer], lot: Lot, rules: Rules, disclose: bool) -> None:
    """Sets each offer's loss code, price and least bid to win."""
    if len(offers) == 1:
        _sell(offers, offers, lot, rules, disclose)
        return
    # Ties are drawn in the order of the seats, not of their answers.
    standing = sorted(offers, key=lambda offer: offer.seat)
    while True:
        by_impression: dict[str | None, list[Offer]] = {}
        for offer in standing:
            by_impression.setdefault(offer.bid.impid, []).append(offer)
        for rivals in by_impression.values():
            _sell(rivals, _best_of_each_buyer(rivals), lot, rules, disclose)
        group = _incomplete_group(standing)
        if not group:
            return
        for offer in group:
            if not offer.loss:
                offer.loss, offer.paid_micros, offer.least_micros = Loss.GROUP_INCOMPLETE, None, None
        standing = [offer for offer in standing if offer.seatbid is not group[0].seatbid]


def _sell(offers: list[Offer], contenders: list[Offer], lot: Lot, rules: Rules, disclose: bool) -> None:
    """Sells one impression."""
    bids = [offer.price_micros for offer in contenders]
    position, paid, least = clear(bids, lot.floor_micros, lot.outside_micros, rules, lot.number)
    winner = None
    if position != NO_WINNER:
        winner = contenders[position]
        floor = winner.floor_micros
        if winner.at == FIRST_PRICE:
            paid = winner.price_micros
        elif winner.at == FIXED_PRICE or floor > paid:
            paid = floor
        winner.loss = 0
        winner.paid_micros = paid
        winner.least_micros = least if least > floor else floor
    for offer in offers:
        if offer is not winner:
            to_deal = winner and winner.bid.dealid and not offer.bid.dealid
            offer.loss = Loss.LOST_TO_DEAL if to_deal else _OUTBID
            if offer.price_micros < lot.floor_micros:
                offer.loss = Loss.BELOW_FLOOR
            to_tie = winner.price_micros if winner else least
            offer.least_micros = to_tie if to_tie > offer.floor_micros else offer.floor_micros
            offer.paid_micros = None
            if disclose:
                offer.disclosed_micros = paid if winner else least


def _best_of_each_buyer(offers: list[Offer]) -> list[Offer]:
    best: dict[tuple[int, str | None], Offer] = {}
    for offer in offers:
        buyer = offer.seat, offer.seatbid.seat
        if buyer not in best or offer.price_micros > best[buyer].price_micros:
            best[buyer] = offer
    return list(best.values())


def _incomplete_group(offers: list[Offer]) -> Sequence[Offer]:
    """The first group that won some of its impressions but not all."""
    groups: dict[int, list[Offer]] = {}
    for offer in offers:
        if offer.seatbid.group:
            groups.setdefault(id(offer.seatbid), []).append(offer)
    for group in groups.values():
        won = {offer.bid.impid for offer in group if not offer.loss}
        if won and won != {bid.impid for bid in group[0].seatbid.bid or ()}:
            return group
    return ()
