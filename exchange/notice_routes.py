"""Where a seat's notices may go: to its own hosts, and to those that the user allowed.

A bidder writes these URLs, so without that limit it could make the exchange call any address.
"""

from collections.abc import Sequence
from ipaddress import ip_address
from string import ascii_letters, digits, punctuation

from exchange.endpoint import Endpoint
from exchange.http.address import Origin, header_lines, split_url
from exchange.http.client import Pipeline, Pool
from exchange.openrtb.errors import InputError

ATTEMPT_SECONDS = 2.0
MAX_ORIGINS = 256
MAX_URL_LENGTH = 8192

_THIS_MACHINE = {"localhost", "127.0.0.1", "::1"}
_NEEDS_NO_ESCAPE = (ascii_letters + digits + punctuation.replace("#", "")).encode()


class NoticeRoutes:
    def __init__(self, endpoint: Endpoint, bid_pools: Sequence[Pool]) -> None:
        # A pipelined seat is one that is run for speed.
        self.names_device = not endpoint.pipelining
        self._endpoint = endpoint
        self._bid_pools = {pool.origin: pool for pool in bid_pools}
        self._hosts = {origin.host for origin in self._bid_pools}
        if self._hosts & _THIS_MACHINE:
            self._hosts |= _THIS_MACHINE
        self._hosts |= {host.lower() for host in endpoint.notice_hosts}
        # A pool, and all that follows the path in a request to it.
        self._routes: dict[Origin, tuple[Pool, bytes]] = {}
        # The same, by the text between "//" and the path, which spares parsing each URL.
        self._known: dict[bytes, tuple[Pool, bytes]] = {}

    def resolve(self, url: str) -> tuple[Pool, bytes]:
        """The pool and the GET request for a URL. Raises InputError if it must not be called."""
        text = url.encode()
        path_start = text.find(b"/", 8)
        route = self._known.get(text[:path_start])
        if route and len(text) <= MAX_URL_LENGTH and not text.translate(None, _NEEDS_NO_ESCAPE):
            return route[0], b"GET " + text[path_start:] + route[1]
        if len(text) > MAX_URL_LENGTH:
            raise InputError(f"the URL is longer than {MAX_URL_LENGTH} bytes")
        origin, target = split_url(url)
        pool, tail = route = self._routes.get(origin) or self._open(origin)
        self._known[f"{origin.scheme}://{origin.authority}".encode()] = route
        return pool, b"GET " + target.encode() + tail

    def _open(self, origin: Origin) -> tuple[Pool, bytes]:
        if origin.host not in self._hosts and not self._in_allowed_network(origin.host):
            raise InputError(
                f"{origin.host} is not the bidder's host; allow it with --notice-host or notice_hosts"
            )
        if len(self._routes) >= MAX_ORIGINS:
            raise InputError(f"the bidder's notices lead to more than {MAX_ORIGINS} servers")
        bid_pool = self._bid_pools.get(origin)
        if isinstance(bid_pool, Pipeline):
            # Sharing the connection puts an auction's notices ahead of the next requests, in the same write.
            pool: Pool = bid_pool
        elif self._endpoint.pipelining:
            pool = Pipeline(origin, timeout_seconds=ATTEMPT_SECONDS)
        else:
            pool = Pool(origin, timeout_seconds=ATTEMPT_SECONDS, connections=self._endpoint.connections)
        # The user's headers may hold a secret, which is meant for the bid URL's server alone.
        headers = header_lines(origin, self._endpoint.headers if bid_pool else {})
        route = self._routes[origin] = pool, b" HTTP/1.1\r\n%b\r\n" % headers
        return route

    def _in_allowed_network(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return False
        return any(address in network for network in self._endpoint.notice_networks())

    def close(self) -> None:
        for pool, _ in self._routes.values():
            pool.close()
