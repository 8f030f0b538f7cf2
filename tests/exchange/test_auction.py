import asyncio
import gc
from collections import Counter
from contextlib import AsyncExitStack

import numpy as np
import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry

from exchange import auction, notice_routes, notices, playback, seat
from exchange.auction import Exchange
from exchange.endpoint import Endpoint
from exchange.faults import Faults
from exchange.metrics import ExchangeCollector
from exchange.openrtb.errors import InputError
from tests.exchange.bidders import Bidder, lot, on_our_loop, unused_url

# No answer is late by accident, however busy the machine.
PATIENT_MS = 20_000


async def play(bidders, lots, *, in_flight=16, endpoint=None, tmax_ms=PATIENT_MS, speed=None, **options):
    async with AsyncExitStack() as stack:
        seats = {}
        for name, bidder in bidders.items():
            url = (
                bidder if isinstance(bidder, str) else (await stack.enter_async_context(bidder.serving())).url
            )
            seats[name] = Endpoint(url=url, **endpoint or {})
        exchange = await stack.enter_async_context(Exchange(seats, tmax_ms=tmax_ms, **options))
        return exchange, await exchange.play(lots, in_flight=in_flight, speed=speed)


@pytest.mark.parametrize(("in_flight", "pipelining"), [(1, False), (1, True), (16, False), (16, True)])
@on_our_loop
async def test_two_seats_and_the_outside_market(in_flight, pipelining):
    low, high = Bidder(3), Bidder(5.000001)
    lots = [lot(number, outside=number % 8, clicked=number % 3 == 0) for number in range(48)]
    exchange, played = await play(
        {"low": low, "high": high}, lots, in_flight=in_flight, endpoint={"pipelining": pipelining}
    )
    outside = np.arange(48) % 8
    won = outside <= 5
    assert played.winners.tolist() == np.where(won, 1, -1).tolist()
    assert played.paid_micros.tolist() == (won * np.maximum(outside, 3) * 1_000_000).tolist()
    assert played.clicked.tolist() == (won & (np.arange(48) % 3 == 0)).tolist()
    assert played.bids_micros.tolist() == [[3_000_000, 5_000_001]] * 48
    assert (played.latency_ms > 0).all()
    books = exchange.books["high"]
    assert (books.wins, books.clicks) == (len(high.got("burl")), len(high.got("click"))) == (36, 12)
    assert books.spend_nanos == high.spend_nanos() == played.paid_micros.sum()
    assert {(notice["loss"], notice["price"]) for notice in low.got("lurl")} == {("102", "")}


@on_our_loop
async def test_lockstep_waits_for_each_auctions_notices():
    bidder, seen = Bidder(), []

    async def answer(request):
        seen.append(len(bidder.notices))
        return web.json_response(bidder.response(request))

    bidder.answer = answer
    await play({"a": bidder}, [lot(number, clicked=True) for number in range(5)], in_flight=1, tmax_ms=None)
    assert seen == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("pipelining", [False, True])
@on_our_loop
async def test_the_books_agree_under_faults_and_clicks_follow_their_burl(pipelining):
    bidder, faults = Bidder(), Faults.parse("drop=0.3,repeat=0.2,delay=0.2,reorder=0.2")
    lots = [lot(number, outside=number % 7, clicked=number % 2) for number in range(300)]
    exchange, _ = await play({"a": bidder}, lots, faults=faults, endpoint={"pipelining": pipelining})
    books = exchange.books["a"]
    assert books.spend_nanos == bidder.spend_nanos()
    assert all(books.notices[fault]["burl"] > 20 for fault in ("dropped", "repeated", "delayed", "reordered"))
    assert len(bidder.got("burl")) == books.wins + books.notices["repeated"]["burl"]
    assert len({notice["id"] for notice in bidder.got("click")}) == books.clicks
    billed = set()
    for notice in bidder.notices:
        assert notice["kind"] != "click" or notice["id"] in billed
        billed.add(notice["id"])


@on_our_loop
async def test_lost_notices_explain_the_difference_between_the_books():
    bidder = Bidder()
    exchange, _ = await play({"a": bidder}, [lot(n, outside=2) for n in range(100)], faults=Faults(lose=0.3))
    books = exchange.books["a"]
    assert 15 < books.undelivered("burl") < 45
    assert books.spend_nanos - books.unbilled_nanos == bidder.spend_nanos()


@on_our_loop
async def test_a_delayed_notice_holds_no_auction_open():
    bidder, notices_seen = Bidder(), []

    async def answer(request):
        notices_seen.append(len(bidder.notices))
        return web.json_response(bidder.response(request))

    bidder.answer = answer
    await play({"a": bidder}, map(lot, range(40)), in_flight=2, faults=Faults(delay=1, delay_ms=1000))
    assert notices_seen[-1] < 30
    assert len(bidder.notices) == 40


@pytest.mark.parametrize(
    ("statuses", "tries", "lost"), [([503] * 3 + [200], 4, 0), ([404] * 9, 3, 1), ([302] * 9, 3, 1)]
)
@on_our_loop
async def test_burl_is_retried_and_redirects_are_not_followed(statuses, tries, lost):
    bidder = Bidder()

    async def acknowledge(notice):
        return web.Response(status=statuses[len(bidder.notices) - 1], headers={"Location": "/elsewhere"})

    bidder.acknowledge = acknowledge
    exchange, _ = await play({"a": bidder}, [lot(0)])
    assert [notice["kind"] for notice in bidder.notices] == ["burl"] * tries
    assert exchange.books["a"].undelivered("burl") == lost


@on_our_loop
async def test_retries_end_with_the_notices_lifetime(monkeypatch):
    monkeypatch.setattr(notices, "LIFETIME_SECONDS", 0.2)
    exchange, _ = await play({"a": Bidder(burl=unused_url())}, [lot(0, outside=1)])
    assert exchange.books["a"].unbilled_nanos == 1_000_000


@pytest.mark.parametrize(("host", "allowed"), [("127.0.0.4/30", 0), ("127.0.0.0/30", 1), ("127.0.0.2", 1)])
@on_our_loop
async def test_notices_go_to_another_host_only_if_allowed_and_without_the_seats_headers(host, allowed):
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.2", 0) as other:
        bidder = Bidder(burl=f"http://127.0.0.2:{other.sockets[0].getsockname()[1]}/a b")
        endpoint = {"headers": {"Authorization": "secret"}, "notice_hosts": (host,)}
        exchange, _ = await play({"a": bidder}, [lot(0, device={"ip": "192.0.2.1"})], endpoint=endpoint)
    assert exchange.books["a"].notices["blocked"]["burl"] == (not allowed)
    assert len(heard) == allowed
    for request in heard:
        assert request.startswith(b"GET /a%20b HTTP/1.1")
        assert b"X-Forwarded-For: 192.0.2.1\r\n" in request
        assert b"secret" not in request


@on_our_loop
async def test_a_seat_with_its_own_money_headers_and_gzip():
    bidder = Bidder(1.5)
    endpoint = {"currency": "EUR", "price_scale": 0.02, "gzip": True, "headers": {"X-Key": "100%"}}
    exchange, played = await play(
        {"a": bidder}, [lot(0, outside=60, floor=5, cur=["CNY"])], endpoint=endpoint
    )
    assert bidder.requests[0]["cur"] == ["EUR"]
    assert bidder.requests[0]["imp"] == [{"id": "1", "bidfloor": 0.1, "bidfloorcur": "EUR"}]
    assert (bidder.headers["bid"]["X-Key"], bidder.headers["bid"]["Content-Encoding"]) == ("100%", "gzip")
    assert played.bids_micros.tolist() == [[75_000_000]]
    assert (exchange.books["a"].spend_nanos, bidder.notices[0]["price"]) == (60_000_000, "1.2")


@on_our_loop
async def test_each_answer_is_counted_once_and_shows_in_the_metrics():
    bidder = Bidder()
    odd = [
        web.Response(status=204),
        web.Response(status=500),
        web.Response(text="{"),
        web.Response(body=b" " * 2**21),
    ]

    async def answer(request):
        number = int(request["id"])
        return odd[number] if number < len(odd) else web.json_response(bidder.response(request))

    bidder.answer = answer
    exchange, _ = await play({"a": bidder}, [*map(lot, range(5)), lot(5, floor=9)])
    books = exchange.books["a"]
    assert +Counter(books.answers) == {"bid": 1, "no_bid": 1, "http_error": 1, "invalid": 3}
    assert books.invalid == {"json": 1, "answer-size": 1, "floor": 1}
    assert [notice["loss"] for notice in bidder.got("lurl")] == ["100"]
    registry = CollectorRegistry()
    registry.register(ExchangeCollector(exchange))
    assert registry.get_sample_value("bidlab_exchange_auctions_total") == 6
    assert registry.get_sample_value("bidlab_exchange_invalid_total", {"seat": "a", "rule": "floor"}) == 1
    assert registry.get_sample_value("bidlab_exchange_latency_seconds_count", {"seat": "a"}) == 5


class SlowBidder(Bidder):
    async def answer(self, request):
        await asyncio.sleep(0.7)
        return await super().answer(request)


class HungBidder(Bidder):
    async def answer(self, request):
        await asyncio.sleep(30)


@on_our_loop
async def test_a_late_bid_loses_and_is_told_so():
    slow = SlowBidder(9)
    exchange, played = await play({"slow": slow, "quick": Bidder(2)}, [lot(0)], tmax_ms=400)
    assert played.winners.tolist() == [1]
    assert exchange.books["slow"].answers["late"] == 1
    assert [(notice["kind"], notice["loss"]) for notice in slow.notices] == [("lurl", "2")]


@pytest.mark.parametrize("broken", [SlowBidder, HungBidder, unused_url])
@on_our_loop
async def test_a_seat_that_misses_every_deadline_is_left_behind(broken, monkeypatch):
    monkeypatch.setattr(seat, "BENCH_AFTER_SECONDS", 0.3)
    monkeypatch.setattr(auction, "GRACE_SECONDS", 0.5)
    exchange, played = await play({"broken": broken(), "good": Bidder()}, map(lot, range(400)), tmax_ms=400)
    assert exchange.books["broken"].answers["skipped"] > 250
    assert exchange.books["broken"].answers["late"] < 25
    assert sum(exchange.books["broken"].answers.values()) == 400
    assert (played.winners == 1).sum() > 350


@on_our_loop
async def test_a_replay_waits_for_its_only_seat_to_come_back():
    url = unused_url()
    async with Exchange({"a": Endpoint(url=url)}, tmax_ms=PATIENT_MS) as exchange:
        playing = asyncio.create_task(exchange.play(map(lot, range(200)), in_flight=8))
        await asyncio.sleep(0.5)
        async with Bidder().serving(int(url.split(":")[2].removesuffix("/bid"))):
            await playing
    assert exchange.books["a"].wins > 150


@on_our_loop
async def test_a_replay_ends_though_its_only_seat_stays_dead(monkeypatch):
    monkeypatch.setattr(playback, "WAIT_FOR_ANY_SEAT_SECONDS", 0.2)
    _, played = await play({"a": unused_url()}, map(lot, range(5000)))
    assert played.winners.tolist() == [-1] * 5000


@on_our_loop
async def test_speed_follows_the_logs_clock():
    started = asyncio.get_running_loop().time()
    await play({"a": Bidder()}, [lot(0), lot(3000)], speed=10)
    assert asyncio.get_running_loop().time() - started >= 0.29


@on_our_loop
async def test_appeal_decides_clicks_and_losers_may_learn_the_price():
    loser, sale = Bidder(2), lot(0)
    sale.click_threshold = 1.5
    seats = {"a": Bidder(crid="bright"), "b": loser}
    _, played = await play(seats, [sale], creative_appeal={"bright": 2}, disclose_price=True)
    assert played.clicked.tolist() == [True]
    assert loser.notices[0]["price"] == "2"


@on_our_loop
async def test_an_error_in_the_lots_reaches_the_caller():
    def lots():
        yield from map(lot, range(30))
        raise OSError("the log is gone")

    with pytest.raises(OSError, match="the log is gone"):
        await play({"a": Bidder()}, lots())


@on_our_loop
async def test_no_lots_give_empty_columns():
    assert (await play({"a": Bidder()}, []))[1].bids_micros.shape == (0, 1)


@pytest.mark.parametrize("text", ["drop", "drop=2", "drop=nan", "drop=-1", "dorp=0.1", "delay_ms=1e9"])
def test_wrong_faults_are_refused(text):
    with pytest.raises(InputError, match="--faults"):
        Faults.parse(text)


@on_our_loop
async def test_slow_notices_slow_the_replay_and_none_is_lost(monkeypatch):
    monkeypatch.setattr(notice_routes, "ATTEMPT_SECONDS", 1.0)
    bidder = Bidder()

    async def acknowledge(notice):
        await asyncio.sleep(0.05)
        return web.Response(status=204)

    bidder.acknowledge = acknowledge
    exchange, _ = await play({"a": bidder}, map(lot, range(70)), endpoint={"connections": 2})
    assert len(bidder.got("burl")) == exchange.books["a"].notices["delivered"]["burl"] == 70
    assert exchange.books["a"].notices["retried"]["burl"] == 0


@on_our_loop
async def test_a_days_playback_is_freed_once_it_is_over():
    def playbacks():
        gc.collect()
        return sum(type(each) is playback.Playback for each in gc.get_objects())

    before = playbacks()
    await play({"a": Bidder()}, map(lot, range(5)))
    await asyncio.sleep(5 * playback.TICK_SECONDS)
    assert playbacks() <= before
