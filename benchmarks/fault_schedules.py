"""The real seat, ledger and bank under a seeded schedule of faults, checked against separately kept books.

Notices are dropped, repeated, delayed, reordered and forged. Reports and statements are lost, the bank goes
down, workers crash, and plans change. Time is simulated, and the bank is a real store.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from random import Random

from msgspec import msgpack

from bidder.budget.bank import Bank
from bidder.budget.ledger import Outcome
from bidder.budget.reports import Report
from bidder.budget.stores import Store
from bidder.decide import decide
from bidder.plan import Arm, Campaign, Plan, Window
from bidder.seat import Seat
from bidder.settings import BidderSettings
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.money import to_micros, to_nanos

HOLD_SECONDS = 6.0
AUCTIONS = 160
SECONDS_PER_AUCTION = 0.25
# The run crosses midnight half-way.
START_MS = 20_000 * DAY_MS - int(AUCTIONS * SECONDS_PER_AUCTION * 500)
CHARGED = (Outcome.BOOKED, Outcome.LATE, Outcome.INHERITED)


@dataclass
class Verdict:
    # Whether every notice came within the hold time, which is what the guarantee asks.
    guaranteed: bool
    # Whether no worker crashed and no notice was lost, so that the books must agree exactly.
    complete: bool
    budget_nanos: int
    # By campaign and day: the exchange's bill, and the bank's totals.
    billed: Counter = field(default_factory=Counter)
    booked: Counter = field(default_factory=Counter)
    # By campaign: what is left of its window's budget, by the exchange's bill.
    window_left_nanos: dict = field(default_factory=dict)
    reported_overspend_nanos: int = 0
    outcomes: Counter = field(default_factory=Counter)
    forgeries_taken: int = 0

    @property
    def overspend_nanos(self) -> int:
        return sum(max(0, nanos - self.budget_nanos) for nanos in self.billed.values())

    @property
    def faults(self) -> list[str]:
        checks = {
            "overspend": self.guaranteed and self.overspend_nanos > 0,
            "window overspend": self.guaranteed and any(left < 0 for left in self.window_left_nanos.values()),
            "double charge": bool(self.booked - self.billed),
            "lost charge": self.complete and bool(self.billed - self.booked),
            "misreported overspend": self.complete and self.reported_overspend_nanos != self.overspend_nanos,
            "forgery": self.forgeries_taken > 0,
        }
        return [fault for fault, found in checks.items() if found]


class SimulatedWorker:
    """A seat, with the part of a worker process that sends reports."""

    def __init__(self, world: "World", position: int) -> None:
        self.world = world
        self.sent: Report | None = None
        self.is_dead = False
        enrolment = world.bank.enrol(position, world.now)
        self.seat = Seat(world.settings, enrolment, self, lambda: world.now_ms * 1_000_000)
        self.seat.adopt(world.plan, None)

    def ask(self) -> None:
        self.world.later(0, self.report)

    wait = ask

    def report(self) -> None:
        if self.sent is None and not self.is_dead:
            self.sent = msgpack.decode(msgpack.encode(self.seat.report(self.world.now)), type=Report)
            self.world.later(self.world.bank_delay(), self._reach_bank)

    def _reach_bank(self) -> None:
        world = self.world
        if self.is_dead:
            return
        if not world.strikes("bank"):
            statement = world.bank.settle(self.sent, world.now)
            if not world.strikes("bank"):
                world.later(world.bank_delay(), self._receive, statement)
                return
        world.later(world.bank_delay(), self._reach_bank)

    def _receive(self, statement) -> None:
        report, self.sent = self.sent, None
        self.seat.receive(report, statement)


class World:
    def __init__(self, seed: int, store: Store) -> None:
        self.random = pick = Random(seed)
        self.now = 0.0
        self.bank = Bank(store, "host")
        self._events: list = []
        self._order = count()
        self._chances = {
            "drop": pick.choice([0, 0.1, 0.4]),
            "repeat": pick.choice([0, 0.1, 0.6]),
            "bank": pick.choice([0, 0.1, 0.5]),
            "lose": pick.choice([0, 0, 0, 0.1]),
            "crash": pick.choice([0, 0, 0.01, 0.04]),
            "replan": pick.choice([0, 0.03]),
            "forge": 0.03,
        }
        self._longest_delay = HOLD_SECONDS * pick.choice([0.02, 0.3, 0.99, 0.99, 3])
        self._budget = pick.choice([0.3, 1.0, 2.5])
        across_midnight = Window(
            name="trial",
            start_ms=START_MS + int(AUCTIONS * SECONDS_PER_AUCTION * 250),
            end_ms=START_MS + int(AUCTIONS * SECONDS_PER_AUCTION * 750),
            budget=self._budget / 2,
        )
        self._window = pick.choice([None, None, across_midnight])
        self.settings = BidderSettings(
            workers=pick.randint(1, 3),
            clock=pick.choice(["wall", "log"]),
            hold_seconds=HOLD_SECONDS,
            memory_bits=10,
            lease_share=pick.choice([0.01, 0.2, 1.0]),
        )
        self.plan = self._new_plan(0)
        self.workers = [SimulatedWorker(self, position) for position in range(self.settings.workers)]
        complete = not (self._chances["lose"] or self._chances["crash"])
        guaranteed = self._longest_delay < HOLD_SECONDS and not self._chances["lose"]
        self.verdict = Verdict(guaranteed, complete, to_nanos(self._budget))

    @property
    def now_ms(self) -> int:
        return START_MS + int(self.now * 1000)

    def strikes(self, fault: str) -> bool:
        return self.random.random() < self._chances[fault]

    def bank_delay(self) -> float:
        """Now and then, an outage."""
        return self.random.uniform(0, 10 if self.strikes("bank") and self.random.random() < 0.1 else 0.1)

    def later(self, seconds: float, action, *arguments) -> None:
        heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def run(self) -> Verdict:
        for number in range(AUCTIONS):
            self.later(number * SECONDS_PER_AUCTION, self._auction, number)
        for second in range(int(AUCTIONS * SECONDS_PER_AUCTION)):
            self.later(second + 0.1, self._tick)
        self._play()
        for worker in self.workers:
            worker.report()
        self._play()
        for row in self.bank.totals():
            self.verdict.booked[row.campaign, row.day] += row.spend_nanos
        self.verdict.reported_overspend_nanos = self.bank.node.overspend_nanos
        return self.verdict

    def _play(self) -> None:
        while self._events:
            self.now, _, action, arguments = heappop(self._events)
            action(*arguments)

    def _tick(self) -> None:
        for worker in self.workers:
            worker.seat.tick(self.now)
            if self.random.random() < 0.3:
                worker.report()

    def _new_plan(self, version: int) -> Plan:
        def arm(name: str) -> Arm:
            return Arm(name=name, strategy="const", settings={"price": self.random.randint(20, 150)})

        arms = [
            tuple(map(arm, self.random.choice(["a", "ab", "c"]))) for _ in range(self.random.randint(1, 2))
        ]
        campaigns = (
            Campaign(name=str(n), budget=self._budget, arms=each, window=self._window)
            for n, each in enumerate(arms)
        )
        return Plan(version=version, campaigns=tuple(campaigns))

    def _auction(self, number: int) -> None:
        position = self.random.randrange(len(self.workers))
        if self.strikes("crash"):
            self.workers[position].is_dead = True
            self.workers[position] = SimulatedWorker(self, position)
        if self.strikes("replan"):
            self.plan = self._new_plan(number + 1)
            for worker in self.workers:
                worker.seat.adopt(self.plan, None)
        ext = {"log_ms": self.now_ms, "auction_number": number}
        request = json.dumps({"id": "always the same", "imp": [{"id": "1", "banner": {}}], "ext": ext})
        response = decide(self.workers[position].seat, request.encode(), b"")
        for seatbid in json.loads(response.partition(b"\r\n\r\n")[2]).get("seatbid", []):
            self._clear(seatbid["bid"][0], position)

    def _clear(self, bid: dict, position: int) -> None:
        price = self.random.choice([bid["price"], round(self.random.uniform(0, 120), 6)])
        if self.strikes("forge"):
            above = bid["burl"].replace("${AUCTION_PRICE}", f"{bid['price'] + 0.000001:.6f}")
            renamed = bid["ext"]["click_url"].replace("/click/", "/win/") + "?price=0.000001"
            outcome = self._deliver(position, self.random.choice([above, renamed]))
            self.verdict.forgeries_taken += outcome in CHARGED
        if price <= bid["price"]:
            self.verdict.billed[bid["cid"], self.now_ms // DAY_MS] += to_micros(price)
            if (window := self._window) and window.start_ms <= self.now_ms < window.end_ms:
                left = self.verdict.window_left_nanos
                left[bid["cid"]] = left.get(bid["cid"], to_nanos(window.budget)) - to_micros(price)
            url = bid["burl"].replace("${AUCTION_PRICE}", f"{price:.6f}")
        else:
            url = bid["lurl"].replace("${AUCTION_LOSS}", "102")
        if self.strikes("lose"):
            return
        # A dropped attempt is retried, which to the bidder is a longer delay.
        attempts = [self.random.uniform(0, self._longest_delay) for _ in range(1 + 2 * self.strikes("drop"))]
        self.later(max(attempts), self._deliver, position, url)
        while self.strikes("repeat"):
            self.later(self.random.uniform(0, 3 * HOLD_SECONDS), self._deliver, position, url)

    def _deliver(self, position: int, url: str) -> Outcome | None:
        outcome = self.workers[position].seat.notices.receive(url.encode())
        self.verdict.outcomes[outcome] += 1
        return outcome


def simulate(seed: int, store: Store) -> Verdict:
    try:
        return World(seed, store).run()
    finally:
        store.close()
