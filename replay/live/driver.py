"""The exchange and its bidder processes, as a Driver."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from typing import Any, Self, TypeVar

from prometheus_client import CollectorRegistry

from bidder.admin_client import AdminClient, BidderUnavailable
from bidder.ctr.model import Model
from bidder.plan import Plan
from bidder.totals import ArmTotals
from exchange.auction import Exchange
from exchange.http.readiness import wait_until_ready
from exchange.metrics import ExchangeCollector
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_nanos
from replay.driver import Outcomes, Stretch
from replay.live.background import BackgroundLoop
from replay.live.bidders import WATCH_SECONDS, endpoint_of, keep_alive, start_bidders
from replay.live.reconciliation import Audit
from replay.logs.lots import lots_of
from replay.logs.table import day_of
from replay.market import Market
from replay.watch.server import serve_watch

START_SECONDS = 10
FOREIGN_TMAX_MS = 100
# Our own bidders answer in microseconds. A long deadline keeps a busy machine from changing the result.
OWN_TMAX_MS = 1000
# Pacing cannot see the auctions in flight, so they stay a small part of the day.
IN_FLIGHT_SHARE = 0.001
UNPACED_IN_FLIGHT_SHARE = 0.02
# A window shorter than this part of a day keeps fewer in flight.
SHORT_WINDOWS_PER_DAY = 5
MIN_IN_FLIGHT = 6
MAX_IN_FLIGHT = 384
# A foreign seat needs a connection for each auction in flight. The exchange uses fewer if answers queue.
MAX_FOREIGN_IN_FLIGHT = 64

Answer = TypeVar("Answer")
logger = logging.getLogger(__name__)


class LiveRun:
    """A context manager that leaves no process behind. `registry` takes further Prometheus collectors."""

    def __init__(self, market: Market) -> None:
        scenario = market.scenario
        if scenario.protocol:
            raise InputError(f"the {scenario.protocol} protocol is for `bidlab backtest` only")
        if scenario.lockstep and any((seat.workers or 1) > 1 for seat in scenario.seats):
            raise InputError("--lockstep gives repeatable results with one worker only; leave out --workers")
        self.market = market
        self.registry = CollectorRegistry()
        self._foreign = {seat.name: seat.foreign for seat in scenario.seats if seat.foreign}
        for name, endpoint in self._foreign.items():
            if (scale := endpoint.price_scale) != 1:
                market.note(
                    f"The spend and budget of {name} are in the log's money. It sees {scale:g} times that."
                )
        usual_tmax_ms = FOREIGN_TMAX_MS if self._foreign else OWN_TMAX_MS
        self.tmax_ms = None if scenario.lockstep else scenario.tmax or usual_tmax_ms
        # By seat, from before a resume.
        self.earlier_audits: dict[str, Audit] = {}
        self._day: date | None = None

    def __enter__(self) -> Self:
        scenario = self.market.scenario
        with ExitStack() as stack:
            self.bidders = start_bidders(self.market, stack)
            self._loop = loop = stack.enter_context(BackgroundLoop())
            stack.enter_context(loop.running(keep_alive(self.bidders)))
            if not self.bidders:
                loop.run(self._wait_for_a_foreign_seat())
            endpoints = self._foreign | {name: endpoint_of(each) for name, each in self.bidders.items()}
            self.exchange = Exchange(
                {name: endpoints[name] for name in self.market.seat_names},
                rules=self.market.rules,
                tmax_ms=self.tmax_ms,
                faults=scenario.faults,
                seed=scenario.seed,
                creative_appeal=scenario.creative_appeal,
            )
            stack.enter_context(loop.entered(self.exchange))
            self.registry.register(ExchangeCollector(self.exchange))
            self.admins = {
                name: AdminClient(each.admin_url, each.token) for name, each in self.bidders.items()
            }
            admin_urls = [bidder.admin_url for bidder in self.bidders.values()]
            watch = serve_watch(
                self.registry, admin_urls, scenario.metrics_host, scenario.metrics_port, self.market.notes
            )
            port = stack.enter_context(loop.entered(watch))
            logger.info("Live page: http://%s:%d/  (Prometheus: /metrics)", scenario.metrics_host, port)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def apply(self, seat: str, plan: Plan, model: Model | None) -> None:
        self._ask(lambda: self.admins[seat].push(plan, model.to_bytes() if model else None))

    def totals(self, seat: str) -> list[ArmTotals]:
        return self._ask(self.admins[seat].totals)

    def play(self, stretch: Stretch) -> Outcomes:
        self._limit_foreign_seats(stretch)
        lots = lots_of(
            stretch.table,
            stretch.first_number,
            tmax_ms=self.tmax_ms,
            # A bid that names no currency is in USD, and the log's CNY is only nominal.
            at_par=("USD",) if self._foreign else (),
            first_price=self.market.rules.first_price,
        )
        playing = self.exchange.play(
            lots, in_flight=_in_flight(self.market, stretch), speed=self.market.scenario.speed
        )
        return Outcomes(*self._loop.run(playing))

    def incarnations(self) -> list[int]:
        """They change whenever a worker of any of our seats is restarted."""
        return [self._loop.run(admin.status()).incarnation for admin in self.admins.values()]

    def audits(self) -> dict[str, Audit]:
        audits = {name: Audit.of(books) for name, books in self.exchange.books.items()}
        for name, admin in self.admins.items():
            audits[name].compare(self.exchange.books[name], self.totals(name), self._ask(admin.status))
        return audits | {name: earlier + audits[name] for name, earlier in self.earlier_audits.items()}

    def reconcile(self, summary: dict[str, Any]) -> dict[str, Any]:
        """The summary with each seat's answers and own books, and how those differ from the exchange's."""
        audits, seats, differences = self.audits(), [], []
        for seat in summary["seats"]:
            audit = audits[seat["name"]]
            seats.append(seat | audit.figures(seat))
            differences += [f"{seat['name']}: {line}" for line in audit.differences(seat)]
        return summary | {"seats": seats, "differences": differences, "tmax_ms": self.tmax_ms}

    @contextmanager
    def reporting(self, report: Callable[[int], None]) -> Iterator[None]:
        """Calls `report` a few times a second with the number of auctions done."""

        async def keep_reporting() -> None:
            while True:
                report(self.exchange.auctions)
                await asyncio.sleep(0.25)

        with self._loop.running(keep_reporting()):
            yield

    def linger(self) -> None:
        """Keeps the metrics and the live page up for as long as the scenario asks, or until Ctrl-C."""
        if seconds := self.market.scenario.linger:
            logger.info("Done. The live page stays up for %g s, or until Ctrl-C.", seconds)
            with suppress(KeyboardInterrupt):
                time.sleep(seconds)

    def _ask(self, call: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        """A seat that was just killed is being restarted, so it gets a little time."""
        give_up_at = time.monotonic() + START_SECONDS
        while time.monotonic() < give_up_at:
            with suppress(BidderUnavailable):
                return self._loop.run(call())
            time.sleep(WATCH_SECONDS)
        return self._loop.run(call())

    async def _wait_for_a_foreign_seat(self) -> None:
        urls = [url for endpoint in self._foreign.values() for url in endpoint.urls]
        problems = await asyncio.gather(*(wait_until_ready(url, START_SECONDS) for url in urls))
        if all(problems):
            raise InputError(f"{problems[0]}; start the bidder first")

    def _limit_foreign_seats(self, stretch: Stretch) -> None:
        """A foreign bidder does not know its budget, so the exchange keeps it."""
        day = day_of(stretch.table["time_ms"][0])
        if day != self._day:
            self._day = day
            for name in self._foreign:
                books = self.exchange.books[name]
                books.spend_limit_nanos = books.spend_nanos + to_nanos(self.market.daily_budgets[name])


def _in_flight(market: Market, stretch: Stretch) -> int:
    scenario = market.scenario
    if scenario.lockstep:
        return 1
    paced = any(budget is not None for budget in market.daily_budgets.values())
    share = IN_FLIGHT_SHARE if paced else UNPACED_IN_FLIGHT_SHARE
    pipelined = all(seat.foreign.pipelining for seat in scenario.seats if seat.foreign)
    most = MAX_IN_FLIGHT if pipelined else MAX_FOREIGN_IN_FLIGHT
    wanted = min(market.auctions / len(market.days), len(stretch) * SHORT_WINDOWS_PER_DAY) * share
    return int(min(max(wanted, MIN_IN_FLIGHT), most))
