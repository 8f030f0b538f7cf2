"""A seat as the exchange sees it: its URLs and their health, its notices and its books.

A URL that refuses connections, or misses every deadline for a while, is benched. Auctions then go on without
it, but for an occasional probe, until it answers one in time.
"""

import gzip
import logging
from bisect import bisect_left
from collections.abc import Sequence
from math import inf

from exchange import books
from exchange.books import LATENCY_BOUNDS_SECONDS, Books
from exchange.endpoint import Endpoint
from exchange.faults import Faults
from exchange.http.address import split_url
from exchange.http.client import Pipeline, Pool
from exchange.http.connection import Failure
from exchange.notice_routes import NoticeRoutes
from exchange.notices import Notices
from exchange.openrtb import rules
from exchange.openrtb.judge import judge
from exchange.openrtb.offer import Offer
from exchange.openrtb.rules import Breach

__all__ = ["Endpoint", "Route", "Seat"]

BENCH_AFTER_SECONDS = 1.0
PROBE_SECONDS = 0.2

log = logging.getLogger(__name__)


class Route:
    """One of a seat's URLs."""

    def __init__(self, endpoint: Endpoint, url: str, timeout_seconds: float) -> None:
        origin, _ = split_url(url)
        self.template = endpoint.template(url)
        self.pool = (
            Pipeline(origin, timeout_seconds=timeout_seconds, gzip=endpoint.gzip)
            if endpoint.pipelining
            else Pool(origin, timeout_seconds=timeout_seconds, connections=endpoint.connections)
        )
        self.missing_since: float | None = None
        self.probe_at = self.probed_at = 0.0


class Seat:
    def __init__(
        self,
        name: str,
        index: int,
        endpoint: Endpoint,
        account: Books,
        timeout_seconds: float,
        faults: Faults,
        seed: int,
    ) -> None:
        self.name = name
        self.index = index
        self.endpoint = endpoint
        self.books = account
        self.routes = [Route(endpoint, url, timeout_seconds) for url in endpoint.urls]
        self.live = list(self.routes)
        self.benched: list[Route] = []
        self.translates = endpoint.gzip or endpoint.currency is not None or endpoint.price_scale != 1
        self._notice_routes = NoticeRoutes(endpoint, [route.pool for route in self.routes])
        self.notices = Notices(self._notice_routes, self.books, faults, f"{seed}/{name}")
        self._warned = False

    def translate(self, body: bytes) -> tuple[bytes, bytes]:
        """The request as this seat reads it, and as it travels."""
        if self.endpoint.currency or self.endpoint.price_scale != 1:
            body = self.endpoint.reprice(body)
        return body, gzip.compress(body, compresslevel=1, mtime=0) if self.endpoint.gzip else body

    def read(self, request: bytes, status: int, body: bytes, seconds: float) -> tuple[str, Sequence[Offer]]:
        """The outcome of an answer that came in time, and its bids, valid or not."""
        if status > 0:
            self.books.latency_counts[bisect_left(LATENCY_BOUNDS_SECONDS, seconds)] += 1
            self.books.latency_seconds += seconds
        if status == 204:
            return books.NO_BID, ()
        if status != 200:
            return self._failed(status, body.decode(errors="replace")), ()
        offers, breach = judge(request, body)
        if breach:
            return self._broke(breach), ()
        outcome = books.INVALID if offers else books.NO_BID
        scale = self.endpoint.price_scale
        for offer in offers:
            offer.seat = self.index
            if offer.breach:
                self._broke(offer.breach)
                offer.loss = offer.breach.rule.loss
            else:
                outcome = books.BID
            if scale != 1:
                # Rounded down, so that the price in a notice never exceeds the bid.
                offer.price_micros = int(round(offer.price_micros / scale, 3))
                offer.floor_micros = int(round(offer.floor_micros / scale, 3))
                offer.scale = scale
        return outcome, offers

    def _failed(self, status: int, reason: str) -> str:
        if status == Failure.TOO_LARGE:
            return self._broke(Breach(rules.ANSWER_SIZE, reason))
        if status == Failure.NOT_HTTP:
            return self._broke(Breach(rules.HTTP, reason))
        if status == Failure.TIMED_OUT:
            return books.LATE
        outcome = books.HTTP_ERROR if status > 0 else books.CONNECTION_ERROR
        self.books.note(outcome, f"status {status} {reason}".strip() if status > 0 else reason)
        return outcome

    def _broke(self, breach: Breach) -> str:
        self.books.invalid[breach.rule.name] += 1
        self.books.note(breach.rule.name, breach.message)
        return books.INVALID

    def route_past_bench(self, number: int, now: float) -> Route | None:
        for route in self.benched:
            if now >= route.probe_at:
                # A probe holds its auction open, so the next waits until this one has failed.
                route.probe_at, route.probed_at = inf, now
                return route
        return self.live[number % len(self.live)] if self.live else None

    def missed(self, route: Route, status: int, asked_at: float, now: float) -> None:
        if route.missing_since is None:
            route.missing_since = asked_at
        if asked_at >= route.probed_at:
            route.probe_at = now + PROBE_SECONDS
        hopeless = status == Failure.UNREACHABLE or now - route.missing_since > BENCH_AFTER_SECONDS
        if hopeless and route in self.live:
            self.live.remove(route)
            self.benched.append(route)
            route.probe_at = now + PROBE_SECONDS
            if not self._warned:
                self._warned = True
                where = route.pool.origin.authority
                log.warning(
                    "Seat %s (%s) is not answering in time; it sits out until it does.", self.name, where
                )

    def recovered(self, route: Route) -> None:
        route.missing_since = None
        if route in self.benched:
            self.benched.remove(route)
            self.live.append(route)

    def close(self) -> None:
        self.notices.close()
        self._notice_routes.close()
        for route in self.routes:
            route.pool.close()
