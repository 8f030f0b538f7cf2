import json

import pytest

from exchange.awards import affordable, award
from exchange.books import Books
from exchange.clearing import Rules
from exchange.openrtb.judge import judge
from tests.exchange.bidders import lot

TWO_IMPS = [{"id": "1", "bidfloor": 1}, {"id": "2", "bidfloor": 1}]


def offers_for(sale, *seatbids):
    """Each seatbid comes from a seat of its own."""
    offers = []
    for seat, seatbid in enumerate(seatbids):
        for offer in judge(sale.body, json.dumps({"id": "0", "seatbid": [seatbid]}).encode())[0]:
            assert offer.breach is None
            offer.seat = seat
            offers.append(offer)
    return offers


def bids(*prices, imps="1111", **fields):
    return {
        "bid": [
            {"id": "b", "impid": imp, "price": price, **fields}
            for price, imp in zip(prices, imps, strict=False)
        ]
    }


def sold(sale, *seatbids):
    offers = offers_for(sale, *seatbids)
    award(offers, sale, Rules(), False)
    return [
        (o.loss, o.paid_micros and o.paid_micros / 1e6, o.least_micros and o.least_micros / 1e6)
        for o in offers
    ]


def test_second_price():
    assert sold(lot(0, floor=0.85), bids(1), bids(0.9)) == [(0, 0.9, 0.9), (102, None, 1)]


def test_first_price():
    assert sold(lot(0, floor=0.85, at=1), bids(1), bids(0.9)) == [(0, 1, 0.9), (102, None, 1)]


def test_the_outside_bid_can_win():
    assert sold(lot(0, outside=3), bids(2)) == [(102, None, 3)]


def test_a_buyer_does_not_set_its_own_price():
    assert sold(lot(0, floor=1), bids(4, 5)) == [(102, None, 5), (0, 1, 1)]


@pytest.mark.parametrize(("at", "price"), [(None, 3), (1, 5), (3, 3)])
def test_a_deal_has_its_own_floor_and_price_rule(at, price):
    sale = lot(0, imp=[{"id": "1", "pmp": {"deals": [{"id": "d", "bidfloor": 3, "at": at}]}}])
    assert sold(sale, bids(5, dealid="d"), bids(4 if at else 2))[0][:2] == (0, price)
    assert sold(sale, bids(5, dealid="d"), bids(2))[1][0] == 103


def test_each_impression_is_sold_apart():
    results = sold(lot(0, imp=TWO_IMPS), bids(5, 2, imps="12"), bids(3, 4, imps="12"))
    assert [result[:2] for result in results] == [(0, 3), (102, None), (102, None), (0, 2)]


def test_a_group_wins_all_or_nothing():
    results = sold(lot(0, imp=TWO_IMPS), bids(5, 2, imps="12") | {"group": 1}, bids(3, 4, imps="12"))
    assert [result[:2] for result in results] == [(500, None), (102, None), (0, 1), (0, 1)]


def test_a_tie_does_not_depend_on_who_answered_first():
    winners = []
    for number in range(40):
        sale = lot(0)
        sale.number = number
        forward, backward = offers_for(sale, bids(2), bids(2)), offers_for(sale, bids(2), bids(2))
        award(forward, sale, Rules(), False)
        award(backward[::-1], sale, Rules(), False)
        assert forward[0].loss == backward[0].loss
        winners.append(forward[0].loss)
    assert set(winners) == {0, 102}


def test_a_kept_budget_covers_all_impressions_of_an_auction():
    offers = offers_for(lot(0, imp=TWO_IMPS), bids(3, 3, imps="12"))
    assert affordable(offers, [Books(spend_limit_nanos=5_000_000)]) == offers[:1]
    assert offers[1].loss == 501
