import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exchange.openrtb.judge import advice, judge
from exchange.openrtb.macros import expand
from exchange.openrtb.response import Bid, decode_response

DEAL = {"pmp": {"deals": [{"id": "d", "bidfloor": 3, "wseat": ["s"], "wadomain": ["a.example"]}]}}
ON_DEAL = {"dealid": "d", "price": 3}


def judged(request=None, imp=None, response=None, bid=None, seat="s"):
    imp = {"id": "1", "banner": {"w": 300, "h": 250}, "bidfloor": 1} | (imp or {})
    bid = {"id": "b", "impid": "1", "price": 2} | (bid or {})
    request = {"id": "r", "imp": [imp]} | (request or {})
    response = {"id": "r", "seatbid": [{"seat": seat, "bid": [bid]}]} | (response or {})
    return judge(json.dumps(request).encode(), json.dumps(response).encode())


def test_a_fixed_price_in_another_currency_is_taken_at_par():
    deal = {"id": "d", "at": 3, "bidfloor": 2, "bidfloorcur": "EUR"}
    [offer], _ = judged(imp={"pmp": {"deals": [deal]}}, bid=ON_DEAL)
    assert (offer.breach, offer.floor_micros) == (None, 2_000_000)


CASES = [
    (None, {}),
    (None, {"bid": {"price": 1, "unknown": [1], "w": None}, "response": {"nbr": 0}}),
    (None, {"bid": {"price": 0}, "imp": {"bidfloor": 0}}),
    ("field-type", {"bid": {"price": "2"}}),
    ("field-type", {"response": {"cur": ["USD"]}}),
    ("response-id", {"response": {"id": None}}),
    ("currency", {"request": {"cur": ["EUR"]}}),
    (None, {"request": {"cur": ["EUR"]}, "response": {"cur": "EUR"}, "bid": {"price": 0.5}}),
    ("bid-id", {"bid": {"id": None}}),
    ("imp-id", {"bid": {"impid": "2"}}),
    ("price", {"bid": {"price": None}}),
    ("price", {"bid": {"price": -1}}),
    ("price", {"bid": {"price": 1e300}}),
    ("floor", {"bid": {"price": 0.999999}}),
    ("floor", {"imp": {"bidfloor": 1e308}}),
    ("floor", {"imp": {"video": {"bidfloor": 3}}, "bid": {"mtype": 2}}),
    (None, {"imp": {"video": {"bidfloor": 3}}, "bid": {"mtype": 1}}),
    ("private-auction", {"imp": {"pmp": {"private_auction": 1}}}),
    ("deal-id", {"bid": ON_DEAL}),
    (None, {"imp": DEAL | {"bidfloor": 9}, "bid": ON_DEAL}),
    ("deal-floor", {"imp": DEAL, "bid": {"dealid": "d"}}),
    ("deal-seat", {"imp": DEAL, "bid": ON_DEAL, "seat": "t"}),
    ("deal-advertiser", {"imp": DEAL, "bid": ON_DEAL | {"adomain": ["b.example"]}}),
    ("media-type", {"bid": {"mtype": 2}}),
    ("size", {"bid": {"w": 728, "h": 90}}),
    (
        None,
        {"imp": {"banner": {"format": [{"w": 1, "h": 1}, {"w": 728, "h": 90}]}}, "bid": {"w": 728, "h": 90}},
    ),
    ("secure", {"imp": {"secure": 1}, "bid": {"adm": "<img src='http://a.example/'>"}}),
    (None, {"imp": {"secure": 1}, "bid": {"adm": "<a href='http://a.example/'>"}}),
    ("blocked-seat", {"request": {"wseat": ["t"]}}),
    ("blocked-seat", {"request": {"bseat": ["s"]}}),
    ("blocked-advertiser", {"request": {"badv": ["a.example"]}, "bid": {"adomain": ["www.A.example"]}}),
    (None, {"request": {"badv": ["a.example"]}, "bid": {"adomain": ["ba.example"]}}),
    ("blocked-category", {"request": {"bcat": ["IAB2"]}, "bid": {"cat": ["IAB2-1"]}}),
    (None, {"request": {"bcat": ["IAB2"]}, "bid": {"cat": ["IAB22"]}}),
    ("blocked-category", {"request": {"acat": ["IAB2"]}, "bid": {"cat": ["IAB3"]}}),
    ("blocked-app", {"request": {"bapp": ["x"]}, "bid": {"bundle": "x"}}),
    ("language", {"request": {"wlang": ["de"]}, "bid": {"language": "en"}}),
    (None, {"request": {"wlangb": ["en-GB"]}, "bid": {"language": "en"}}),
    ("blocked-attribute", {"imp": {"banner": {"battr": [6]}}, "bid": {"attr": [1, 6]}}),
    ("blocked-banner-type", {"imp": {"banner": {"btype": [4]}}, "bid": {"adm": "<IFRAME>"}}),
]


@pytest.mark.parametrize(("rule", "changes"), CASES)
def test_a_bid_is_charged_with_the_rule_that_it_breaks(rule, changes):
    offers, breach = judged(**changes)
    breach = breach or offers[0].breach
    assert (breach and breach.rule.name) == rule


@pytest.mark.parametrize(
    "body",
    [b"", b" \n", b"{}", b'{"id":"r","seatbid":[]}', b'{"id":"r","nbr":2}', b'{"seatbid":[{"bid":[]}]}'],
)
def test_every_form_of_no_bid(body):
    offers, breach = judge(b'{"id":"r","imp":[]}', body)
    assert not offers
    assert breach is None


@pytest.mark.parametrize("body", [b"{", b"<html>", b'{"id":"\xff"}', b'{"ext":' + b"[" * 100_000])
def test_unreadable_answers_break_the_json_rule(body):
    assert judge(b"", body)[1].rule.name == "json"


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)


@given(st.dictionaries(st.sampled_from(Bid.__struct_fields__), VALUES, max_size=2))
def test_any_bid_is_judged_without_a_crash(fields):
    offers, breach = judged(request={"badv": ["a"], "wlang": ["en"]}, imp=DEAL | {"secure": 1}, bid=fields)
    assert len(offers) + (breach is not None) == 1


def test_advice_names_what_exchanges_demand():
    assert [breach.rule.name for breach in advice(Bid(nurl="x"))] == ["creative-id", "advertiser-domain"]


def test_the_specifications_sample_responses_are_read(test_data):
    files = sorted((test_data / "openrtb/samples/prebid-openrtb/bid-response").rglob("*.json"))
    assert files
    assert all(decode_response(file.read_bytes()).seatbid[0].bid[0].price > 0 for file in files)


MACROS = {
    "${AUCTION_ID} ${AUCTION_BID_ID} ${AUCTION_IMP_ID} ${AUCTION_SEAT_ID} ${AUCTION_AD_ID}": "r whole 1 s ",
    "${AUCTION_PRICE} ${AUCTION_CURRENCY} ${AUCTION_MBR} ${AUCTION_MIN_TO_WIN}": "1.5 USD 0.75 0.000001",
    "${AUCTION_LOSS} ${AUCTION_MULTIPLIER} ${AUCTION_DISCOUNT_PCT} ${AUCTION_DISCOUNT_CPM}": "0 1 0 0",
    "${AUCTION_PRICE:B64}": "MS41",
    "${OTHER} ${AUCTION_PRICE": "${OTHER} ${AUCTION_PRICE",
}


@pytest.mark.parametrize("text", MACROS)
def test_macros(text):
    (offer,), _ = judged(response={"bidid": "whole"})
    offer.paid_micros, offer.least_micros = 1_500_000, 1
    assert expand(text, offer) == MACROS[text]
