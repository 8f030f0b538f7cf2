import json
import re

import jsonschema
import pytest

from bidder.no_bids import NoBid
from bidder.plan import Arm, Campaign, Creative, Targeting
from tests.bidder.one_worker import NOON_MS, OneWorker, bids_in, constant, plan_of, request, win_url

DEAL = {"id": "agreed", "bidfloor": 30}
# The request, and the price bid or the reason for none. The campaign bids 100 USD.
CASES = {
    "plain": (request(), 100),
    "at the floor": (request({"bidfloor": 100}), 100),
    "under the floor": (request({"bidfloor": 100.01}), NoBid.price),
    "absurd floor": (request({"bidfloor": 1e308}), NoBid.price),
    "floor in euros": (request({"bidfloor": 51, "bidfloorcur": "EUR"}), NoBid.price),
    "floor in dollars whatever cur says": (request({"bidfloor": 99}, cur=["EUR"]), 50),
    "floor in an unknown currency": (request({"bidfloor": 1, "bidfloorcur": "JPY"}), NoBid.currency),
    "unknown currency": (request(cur=["JPY"]), NoBid.currency),
    "first price": (request({"bidfloor": 20}, at=1), 76),
    "quoted numbers and nulls": (request({"bidfloor": "5", "secure": True, "pmp": None}, at="2"), 100),
    "video": ({"id": "r", "imp": [{"id": "1", "video": {}}]}, NoBid.no_banner),
    "other size": (request({"banner": {"w": 728, "h": 90}}), NoBid.no_creative),
    "size in format": (request({"banner": {"format": [{"w": 1, "h": 1}, {"w": 300, "h": 250}]}}), 100),
    "blocked advertiser": (request(badv=["Example"]), NoBid.no_creative),
    "another blocked advertiser": (request(badv=["tiser.example"]), 100),
    "blocked parent category": (request(bcat=["IAB7"]), NoBid.no_creative),
    "category not allowed": (request(acat=["IAB1"]), NoBid.no_creative),
    "blocked attribute": (request({"banner": {"battr": [3]}}), NoBid.no_creative),
    "blocked type": (request({"banner": {"btype": [2]}}), NoBid.no_creative),
    "other language": (request(wlang=["fr"]), NoBid.no_creative),
    "own language": (request(wlangb=["en-GB"]), 100),
    "blocked seat": (request(bseat=["bidlab"]), NoBid.seat_blocked),
    "seat not listed": (request(wseat=["other"]), NoBid.seat_blocked),
    "blocked site": (request(site={"domain": "www.bad.example"}), NoBid.blocked_site),
    "private, not our deal": (
        request({"pmp": {"private_auction": 1, "deals": [{"id": "other"}]}}),
        NoBid.private_auction,
    ),
    "private, for other seats": (
        request({"pmp": {"private_auction": 1, "deals": [DEAL | {"wseat": ["other"]}]}}),
        NoBid.private_auction,
    ),
    "deal floor replaces the imp's": (
        request({"bidfloor": 500, "pmp": {"private_auction": 1, "deals": [DEAL]}}),
        100,
    ),
}


@pytest.fixture(scope="module")
def worker():
    creative = Creative(width=300, height=250, categories=("IAB7-3",), attributes=(3,))
    targeting = Targeting(deals=frozenset({"agreed"}), blocked_domains=frozenset({"bad.example"}))
    return OneWorker(plan_of(constant(creatives=(creative,), targeting=targeting), rates={"EUR": 2.0}))


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_a_request_gets_the_bid_that_it_allows_or_a_reason(worker, body, expected):
    answer = worker.answer(body)
    if isinstance(expected, NoBid):
        assert answer == {"id": "r", "nbr": expected}
    else:
        assert [bid["price"] for bid in bids_in(answer)] == [expected]
        assert answer["cur"] == body.get("cur", ["USD"])[0]


@pytest.mark.parametrize("entry", ["bad.example", "https://Bad.Example/", "*.bad.example", "bad.example."])
def test_a_blocked_domain_is_blocked_however_either_side_writes_it(entry):
    worker = OneWorker(plan_of(constant(targeting=Targeting(blocked_domains=frozenset({entry})))))
    for place in (
        {"site": {"domain": "WWW.bad.example."}},
        {"site": {"domain": "network.example", "page": "https://bad.example:443/a?b"}},
        {"site": None, "dooh": {"domain": "bad.example"}},
        {"app": {"bundle": "com.game", "domain": "bad.example"}},
    ):
        assert worker.answer(request(**place))["nbr"] == NoBid.blocked_site
    assert bids_in(worker.answer(request(site={"domain": "notbad.example"})))


def test_an_open_auction_with_our_deal_gets_a_bid_on_each(worker):
    bids = bids_in(worker.answer(request({"pmp": {"deals": [DEAL]}})))
    assert [bid.get("dealid") for bid in bids] == ["agreed", None]


def test_each_impression_gets_its_own_bid(worker):
    imps = [
        {"id": 'a"%s', "banner": {}},
        {"id": "b", "banner": {}, "bidfloor": 500},
        {"id": "é", "banner": {}},
    ]
    bids = bids_in(worker.answer({"id": "r", "imp": imps}))
    assert [bid["impid"] for bid in bids] == ['a"%s', "é"]
    assert bids[0]["id"] != bids[1]["id"]


MALFORMED = {
    "empty": (b"", "truncated"),
    "no id": (b'{"imp": []}', "`id`"),
    "no impressions": (b'{"id": "r", "imp": []}', "send 1 to 32"),
    "too many": (json.dumps({"id": "r", "imp": [{"id": str(n)} for n in range(33)]}).encode(), "33 entries"),
    "same ids": (b'{"id": "r", "imp": [{"id": "1"}, {"id": "1"}]}', "same id"),
    "negative floor": (json.dumps(request({"bidfloor": -1})).encode(), "bidfloor -1"),
    "NaN floor": (json.dumps(request({"bidfloor": "nan"})).encode(), "bidfloor nan"),
    "deep": (b'{"x":' + b"[" * 100_000, "nested"),
    "not UTF-8": (b'{"id": "\xff", "imp": []}', "(?i)utf-8"),
}


@pytest.mark.parametrize(("body", "reason"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_request_gets_400_with_its_reason(worker, body, reason):
    status, head = worker.call(b"POST", b"/bid", body)
    assert status == 400
    assert re.search(reason, head)


def test_the_campaign_that_offers_most_among_those_targeted_bids():
    def aimed(name, price, **targets):
        return constant(
            price, name=name, targeting=Targeting(**{k: frozenset(v) for k, v in targets.items()})
        )

    worker = OneWorker(
        plan_of(
            constant(10, name="anywhere"),
            aimed("news", 20, domains={"news.example"}),
            aimed("north", 30, regions={"7"}),
            aimed("night", 40, hours={3}),
        )
    )
    news, north = {"site": {"domain": "m.news.example"}}, {"device": {"geo": {"region": 7}}}
    winners = [worker.bid(request(**fields))["cid"] for fields in ({}, news, news | north)]
    assert winners == ["anywhere", "news", "north"]
    worker.pass_time(15 * 3600)
    assert worker.bid()["cid"] == "night"


def test_a_bid_in_another_currency_is_booked_in_ours():
    worker = OneWorker(plan_of(rates={"EUR": 1.25}))
    bid = worker.bid(request(cur=["EUR"]))
    assert (bid["price"], worker.notify(win_url(bid, 80.01)), worker.notify(win_url(bid, 40))) == (
        80,
        400,
        204,
    )
    assert worker.spend() == 0.05


@pytest.mark.parametrize("ext", [{"visibility": 0.73}, {"format": ["banner"]}, {"pctr": -1}, {"pctr": 2}, []])
def test_another_exchanges_ext_is_passed_over(ext):
    plain, odd = (OneWorker(plan_of(Campaign())).bid(request(imp)) for imp in ({}, {"ext": ext}))
    assert odd["price"] == plain["price"]


def test_an_odd_ext_of_an_impression_leaves_the_logs_clock():
    worker = OneWorker(clock="log")
    assert worker.bid(request({"ext": {"pctr": "n/a"}}, ext={"log_ms": 5}))
    assert worker.seat.now_ms == 5


def test_the_pctr_in_a_request_prices_the_bid():
    worker = OneWorker(plan_of(Campaign(budget=None, arms=(Arm(strategy="lin"),))))
    low, high = (worker.bid(request({"ext": {"pctr": pctr}}))["price"] for pctr in (0.0008, 0.0016))
    assert high / low == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(("clock", "day"), [("wall", 20_000), ("log", 19_990)])
def test_the_time_in_a_request_is_trusted_only_when_following_a_log(clock, day):
    worker = OneWorker(clock=clock)
    worker.bid(request(ext={"log_ms": NOON_MS - 10 * 86_400_000}))
    worker.sync()
    assert [row.day for row in worker.bank.totals()] == [day]


@pytest.mark.parametrize(
    ("host", "origin"), [(b"pod-7:9000", "http://pod-7:9000"), (b'x","a":"', "http://fallback")]
)
def test_notices_go_to_the_host_that_the_request_was_sent_to(worker, host, origin):
    assert bids_in(worker.answer(host=host))[0]["burl"].startswith(f"{origin}/win/")


def test_overload_sheds_requests_but_not_notices():
    worker = OneWorker()
    url = win_url(worker.bid(), 30).removeprefix("http://bidder").encode()
    assert "no-bid: overloaded" in worker.answer(overloaded=True)
    worker.call(b"GET", url, overloaded=True)
    assert worker.spend() == 0.03


def test_every_public_sample_gets_a_valid_answer_or_400(test_data):
    folder = test_data / "openrtb"
    schema = json.loads(next(folder.glob("schemas/*response*")).read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    worker, bids = OneWorker(), 0
    for sample in json.loads((folder / "samples/MANIFEST.json").read_text()):
        if sample["kind"] == "request":
            status, answer = worker.call(b"POST", b"/bid", (folder / "samples" / sample["file"]).read_bytes())
            assert status == 200 or (status == 400 and (sample.get("quirks") or not sample["valid_json"])), (
                sample,
                answer,
            )
            if status == 200:
                validator.validate(answer)
                bids += len(bids_in(answer))
    assert bids > 10


@pytest.mark.parametrize(
    ("at", "deal", "prices"),
    [(1, {"at": 2}, [100, 70]), (2, {"at": 1, "bidfloor": 80}, [94, 100])],
)
def test_a_deal_and_the_open_market_are_each_shaded_by_their_own_terms(worker, at, deal, prices):
    body = request({"pmp": {"deals": [{"id": "agreed", **deal}]}}, at=at)
    assert [bid["price"] for bid in bids_in(worker.answer(body))] == prices


@pytest.mark.parametrize(
    "site",
    [{"domain": "http://bad.example"}, {"domain": "www.bad.example/"}, {"page": "https://bad.example:8/a?b"}],
)
def test_a_blocked_site_is_known_by_its_url_too(worker, site):
    assert worker.answer(request(site=site))["nbr"] == NoBid.blocked_site


def test_only_default_books_take_cny_at_par():
    assert OneWorker().bid(request(cur=["CNY"]))
    assert OneWorker(plan_of(currency="JPY")).answer(request(cur=["CNY"]))["nbr"] == NoBid.currency
