"""A real seat, service and bank in this process, with no sockets and a clock that the test moves."""

import json

from msgspec import msgpack

from bidder.budget.bank import Bank
from bidder.budget.reports import Report
from bidder.budget.stores import IN_MEMORY, SqliteStore
from bidder.plan import Arm, Campaign, Plan
from bidder.seat import Seat
from bidder.service import Service
from bidder.settings import BidderSettings
from exchange.http.reader import Request

# Noon UTC on day 20,000.
NOON_MS = 20_000 * 86_400_000 + 43_200_000


def constant(price=100, budget=None, **fields):
    return Campaign(budget=budget, arms=(Arm(strategy="const", settings={"price": price}),), **fields)


def plan_of(*campaigns, **fields):
    return Plan(campaigns=campaigns or (constant(),), **fields)


def request(imp=(), **fields):
    return {"id": "r", "imp": [{"id": "1", "banner": {"w": 300, "h": 250}, **dict(imp)}], **fields}


def bids_in(answer):
    return [bid for seatbid in answer.get("seatbid", []) for bid in seatbid["bid"]]


def win_url(bid, price):
    return bid["burl"].replace("${AUCTION_PRICE}", str(price))


def loss_url(bid, code=102):
    return bid["lurl"].replace("${AUCTION_LOSS}", str(code))


class OneWorker:
    def __init__(self, plan=None, bank=None, position=0, **settings):
        self.now_ms = NOON_MS
        self.bank = bank or Bank(SqliteStore(IN_MEMORY, "seat"), "host")
        self.cut_off = False
        settings = BidderSettings(**{"memory_bits": 10, **settings})
        self.seat = Seat(settings, self.bank.enrol(position, 0), self, lambda: self.now_ms * 1_000_000)
        self.service = Service(self.seat, "http://fallback", False, None)
        self._asked = False
        self.adopt(plan or plan_of())

    def adopt(self, plan):
        self.seat.adopt(plan, None)
        self.sync()

    def ask(self):
        self._asked = True

    def sync(self):
        self._asked = False
        if not self.cut_off:
            report = msgpack.decode(msgpack.encode(self.seat.report(self.now_ms / 1000)), type=Report)
            self.seat.receive(report, self.bank.settle(report, 0))

    wait = sync

    def pass_time(self, seconds):
        self.seat.tick(self.now_ms / 1000)
        self.now_ms += int(seconds * 1000)
        self.seat.tick(self.now_ms / 1000)
        self.sync()

    def call(self, method, url, body=b"", host=b"bidder", overloaded=False):
        message = Request(method=method, url=url, body=body, host=host)
        head, _, answer = self.service.respond(message, overloaded).partition(b"\r\n\r\n")
        if self._asked:
            self.sync()
        assert not answer or b"content-length: %d" % len(answer) in head.split(b"\r\n")
        return int(head.split()[1]), json.loads(answer) if answer else head.decode()

    def answer(self, body=None, **options):
        return self.call(b"POST", b"/bid", json.dumps(body or request()).encode(), **options)[1]

    def bid(self, body=None):
        return next(iter(bids_in(self.answer(body))), None)

    def notify(self, url, method=b"GET"):
        return self.call(method, url.removeprefix("http://bidder").encode())[0]

    def counted(self, kind):
        counts = self.service.counts().items()
        return {name.split("/")[2]: n for name, n in counts if n and name.startswith(f"notices/{kind}/")}

    def spend(self):
        self.sync()
        return sum(row.spend_nanos for row in self.bank.totals()) / 1e9

    def win_all(self, price=100, most=500):
        """Bids until there is no bid. The result is the number of wins."""
        for wins in range(most):
            if (bid := self.bid()) is None:
                return wins
            self.notify(win_url(bid, min(price, bid["price"])))
        return most
