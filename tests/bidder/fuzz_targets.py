"""What must hold for any bytes. Hypothesis drives these in the tests, and atheris in `fuzz.py`."""

import json
from types import SimpleNamespace

from bidder.plan import Campaign, Creative, Targeting
from exchange.http.connection import HeaderConnection
from exchange.http.reader import Limits
from exchange.http.server import Connection
from exchange.openrtb.judge import judge
from exchange.openrtb.macros import expand
from tests.bidder.one_worker import NOON_MS, OneWorker, bids_in, constant, plan_of, request, win_url

RICH_REQUEST = request(
    {
        "banner": {"w": 300, "h": 250, "format": [{"w": 1, "h": 2}], "battr": [1], "btype": [4]},
        "bidfloor": 1.5,
        "bidfloorcur": "EUR",
        "secure": 1,
        "ext": {"pctr": 0.001},
        "pmp": {"deals": [{"id": "d", "bidfloor": 2, "at": 1, "wseat": ["bidlab"], "wadomain": []}]},
    },
    site={"domain": "a.example"},
    device={"ua": "Firefox", "geo": {"region": "1"}},
    at=2,
    cur=["EUR"],
    badv=["b.example"],
    bcat=["IAB1"],
    wlang=["en"],
    ext={"log_ms": NOON_MS, "auction_number": 1, "ad_exchange": 1},
)


def new_worker():
    targeting = Targeting(deals=frozenset("d"), blocked_domains=frozenset("x"), regions=frozenset("1"))
    creatives = (Creative(id="a"), Creative(id="b", width=300, height=250))
    choosy = Campaign(name="choosy", budget=None, targeting=targeting, creatives=creatives)
    return OneWorker(plan_of(choosy, constant(20), rates={"EUR": 1.1}), clock="log", memory_bits=24)


def http(worker, *pieces):
    """The answers, none of which is a 5xx."""
    written = []
    refusals = dict.fromkeys(range(600), 0)
    server = SimpleNamespace(
        service=worker.service, limits=Limits(), refusals=refusals, connections=set(), requests_since_tick=0
    )
    server.is_shedding, server.look_at_clock = False, lambda: None
    connection = Connection(server)
    connection.connection_made(SimpleNamespace(write=written.append, write_eof=lambda: None, is_closing=bool))
    for piece in pieces:
        connection.parse(piece, 0)
        connection.respond()
        connection.write_responses()
    assert not refusals[500]
    return b"".join(written)


def bid_request(worker, body):
    held = worker.seat.ledger.next_number
    status, answer = worker.call(b"POST", b"/bid", body)
    assert status in (200, 400)
    bids = bids_in(answer) if status == 200 else []
    assert all(bid["price"] > 0 for bid in bids)
    assert worker.seat.ledger.next_number - held == len(bids)


def notice(worker, tail):
    """Whatever follows part of a real win URL, no more than the bid is charged."""
    bid, spent = worker.bid(), worker.seat.ledger.total.spend_nanos
    url = win_url(bid, "").removeprefix("http://bidder").encode()
    status, _ = worker.call(b"GET", url[: len(url) - (tail[0] if tail else 0)] + tail[1:])
    charged = worker.seat.ledger.total.spend_nanos - spent
    assert status in (204, 400, 403, 404, 405)
    assert 0 <= charged <= (round(bid["price"] * 1e6) if status == 204 else 0)


def bid_response(body):
    for offer in judge(json.dumps(RICH_REQUEST).encode(), body)[0]:
        assert offer.breach or offer.price_micros >= offer.floor_micros
        expand(offer.bid.burl or "", offer)


def http_answer(*pieces):
    """The exchange's call ends exactly once."""
    endings = []
    connection = HeaderConnection(SimpleNamespace(free=lambda _: None, lost=lambda *_: None))
    connection.connection_made(SimpleNamespace(set_write_buffer_limits=lambda _: None, abort=lambda: None))
    connection.calls.append((b"", lambda *ending: endings.append(ending), None, 0, False))
    for piece in pieces:
        if not connection.closed:
            connection.data_received(piece)
    connection.connection_lost(None)
    assert len(endings) == 1


def post(body):
    return b"POST /bid HTTP/1.1\r\nHost: bidder\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
