"""The HTTP client of the auction path: keep-alive connections to one origin.

A call costs no task, future or timer. Its callback runs exactly once, and never from within `send`.
Redirects are answers like any other, and are not followed.
"""

import asyncio
import ssl
from collections import deque
from functools import cache
from math import ceil
from typing import Any, NamedTuple

from exchange.http.address import Origin
from exchange.http.connection import Call, Connection, Done, Failure, HeaderConnection

TICK_SECONDS = 0.05
# More would overflow a server's listen queue, and a dropped SYN costs a whole second.
MAX_CONNECTING = 16


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict[bytes, bytes]


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, or those in SSL_CERT_FILE."""
    return ssl.create_default_context()


class Pool:
    """Gives each call a connection of its own, up to a limit. Beyond it, calls wait their turn."""

    def __init__(self, origin: Origin, *, timeout_seconds: float, connections: int = 1) -> None:
        self.origin = origin
        self.opened = 0
        self.resent = 0
        self._connection_type: type[Connection] = HeaderConnection
        self._loop = asyncio.get_running_loop()
        # Made now, since that takes long enough to delay the first calls.
        self._tls = _tls_context() if origin.scheme == "https" else None
        self._limit = connections
        self._timeout_seconds = timeout_seconds
        self._waiting: deque[Call] = deque()
        self._connections: set[Connection] = set()
        # A stack, so that the warmest connections do the work.
        self._idle: dict[Connection, None] = {}
        self._connecting: set[asyncio.Task[None]] = set()
        self._may_connect = True
        # Time is counted in ticks of the loop, so a pause of our own never expires a call.
        self._tick = 0
        self._expiry = ceil(timeout_seconds / TICK_SECONDS) + 1
        self._timer = self._loop.call_later(TICK_SECONDS, self._sweep)

    def send(self, message: bytes, done: Done, token: Any) -> None:
        call = (message, done, token, self._expiry, True)
        if self._idle and not self._waiting:
            connection = self._idle.popitem()[0]
            connection.calls.append(call)
            connection.transport.write(message)
        else:
            self._waiting.append(call)
            self.flush()

    async def fetch(self, message: bytes) -> Reply:
        """One call, for code off the hot path. The headers are right in a pool of one connection."""
        reply: asyncio.Future[Reply] = self._loop.create_future()

        def done(_: None, status: int, body: bytes) -> None:
            if not reply.done():
                headers = next(iter(self._connections)).headers if status > 0 else {}
                reply.set_result(Reply(status, body, headers))

        self.send(message, done, None)
        return await reply

    def flush(self) -> None:
        """Writes the calls that wait, or opens connections for them."""
        while self._waiting and self._idle:
            connection = self._idle.popitem()[0]
            call = self._waiting.popleft()
            connection.calls.append(call)
            connection.transport.write(call[0])
        self._grow()

    def free(self, connection: Connection) -> None:
        self._idle[connection] = None
        if self._waiting:
            self.flush()

    def lost(self, connection: Connection, resend: list[Call]) -> None:
        self._connections.discard(connection)
        self._idle.pop(connection, None)
        self._waiting.extendleft(reversed(resend))
        self.resent += len(resend)
        # Not at once: other idle connections may have closed in this same turn of the loop.
        self._loop.call_soon(self.flush)

    def close(self) -> None:
        """Calls still under way are dropped without their callbacks."""
        self._timer.cancel()
        self._waiting.clear()
        for task in self._connecting:
            task.cancel()
        for connection in list(self._connections):
            connection.close(resend=[])

    def _grow(self) -> None:
        wanted = min(len(self._waiting), MAX_CONNECTING, self._limit - len(self._connections))
        while self._may_connect and len(self._connecting) < wanted:
            self._connecting.add(self._loop.create_task(self._connect()))

    async def _connect(self) -> None:
        _, host, port = self.origin
        try:
            async with asyncio.timeout(self._timeout_seconds):
                _, connection = await self._loop.create_connection(
                    lambda: self._connection_type(self), host, port, ssl=self._tls
                )
        except OSError as error:
            # Until the next tick, so that a dead server costs few attempts.
            self._may_connect = False
            if not self._connections:
                reason = f"cannot connect to {self.origin.authority}: {str(error) or 'no answer'}"
                if isinstance(error, ssl.SSLCertVerificationError):
                    reason += "; SSL_CERT_FILE can name the authority to trust"
                self._fail_waiting(len(self._waiting), Failure.UNREACHABLE, reason)
            return
        finally:
            self._connecting.discard(asyncio.current_task())
        if connection.closed:
            self._may_connect = False
        else:
            self.opened += 1
            self._connections.add(connection)
            self.free(connection)

    def _sweep(self) -> None:
        self._timer = self._loop.call_later(TICK_SECONDS, self._sweep)
        self._tick += 1
        self._expiry += 1
        self._may_connect = True
        for connection in self._idle:
            connection.reused = True
        reason = f"no answer within {self._timeout_seconds:g} s"
        for connection in [each for each in self._connections if each.calls]:
            if connection.calls[0][3] <= self._tick:
                connection.fail(Failure.TIMED_OUT, reason)
        while self._waiting and self._waiting[0][3] <= self._tick:
            self._fail_waiting(1, Failure.TIMED_OUT, f"no free connection within {self._timeout_seconds:g} s")
        self.flush()

    def _fail_waiting(self, count: int, failure: Failure, reason: str) -> None:
        for _ in range(count):
            _, done, token, _, _ = self._waiting.popleft()
            done(token, failure, reason.encode())


class Pipeline(Pool):
    """One connection, for a server known to take pipelining. The calls of one loop turn share a write."""

    def __init__(self, origin: Origin, *, timeout_seconds: float, gzip: bool = False) -> None:
        super().__init__(origin, timeout_seconds=timeout_seconds)
        self._connection_type = HeaderConnection if gzip else Connection

    def send(self, message: bytes, done: Done, token: Any) -> None:
        if not self._waiting:
            self._loop.call_soon(self.flush)
        self._waiting.append((message, done, token, self._expiry, True))

    def flush(self) -> None:
        if not self._connections:
            self._grow()
        elif self._waiting:
            (connection,) = self._connections
            connection.calls.extend(self._waiting)
            connection.transport.write(b"".join([call[0] for call in self._waiting]))
            self._waiting.clear()
