"""One client connection. llhttp parses; this matches answers to calls, in order, and bounds their size."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Protocol, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from exchange.http.bodies import BodyTooLarge, gunzip

# Head and body together, and the body again after gzip.
MAX_ANSWER_BYTES = 1 << 20


class Failure(IntEnum):
    """Takes the place of the status when no answer could be read. The body then holds the reason."""

    UNREACHABLE = -1
    BROKEN = -2
    TIMED_OUT = -3
    TOO_LARGE = -4
    NOT_HTTP = -5


# Gets the caller's token, the status or a Failure, and the body.
Done = Callable[[Any, int, bytes], None]
# The message, its callback and token, the pool's tick at which it expires, and whether it may be sent again.
Call = tuple[bytes, Done, Any, int, bool]


class Owner(Protocol):
    def free(self, connection: "Connection") -> None:
        """The connection has answered all its calls, and can take more."""

    def lost(self, connection: "Connection", resend: list[Call]) -> None:
        """The connection is gone, and these calls deserve another one."""


class Connection(asyncio.Protocol):
    """Reads no headers, which saves a Python call for each."""

    transport: asyncio.Transport

    def __init__(self, owner: Owner) -> None:
        self.calls: deque[Call] = deque()
        # Names are in lower case.
        self.headers: dict[bytes, bytes] = {}
        self.closed = False
        # It has answered or idled, so the server may close it at any moment.
        self.reused = False
        self._owner = owner
        self._parts: list[bytes] = []
        self.on_body = self._parts.append
        self._parser = HttpResponseParser(cast(Any, self))
        self._answers: list[tuple[int, bytes]] = []
        self._unfinished_bytes = 0
        self._keep_alive = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Otherwise older uvloops hold writes until the loop's turn ends, and the peer idles while we work.
        self.transport.set_write_buffer_limits(0)

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self._deliver()
            self.fail(Failure.NOT_HTTP, f"the answer is not HTTP/1.1: {error}")
            return
        self._deliver()
        if self._unfinished_bytes > MAX_ANSWER_BYTES:
            self.fail(Failure.TOO_LARGE, f"the answer is longer than {MAX_ANSWER_BYTES} bytes")
        elif not self.calls and not self.closed:
            self._owner.free(self)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200 or self._unfinished_bytes > MAX_ANSWER_BYTES:
            return
        self._keep_alive = self._parser.should_keep_alive()
        self._answers.append((status, b"".join(self._parts)))
        self._parts.clear()
        self._unfinished_bytes = 0

    def _deliver(self) -> None:
        answers, calls = self._answers, self.calls
        if not answers:
            return
        self.reused = True
        unasked = len(answers) > len(calls)
        for status, body in answers[: len(calls)]:
            _, done, token, _, _ = calls.popleft()
            done(token, status, body)
        answers.clear()
        if unasked or not self._keep_alive:
            self.close(resend=list(calls))

    def connection_lost(self, error: Exception | None) -> None:
        # A server may close an idle connection just as we reuse it, which is nobody's fault.
        raced = self.reused and not self._unfinished_bytes
        self.fail(Failure.BROKEN, "the connection closed before the answer ended", blame_first=not raced)

    def fail(self, failure: Failure, reason: str, *, blame_first: bool = True) -> None:
        """Closes. The first call caused this; the others are sent again, once."""
        failed, resend = [], []
        for position, (message, done, token, expiry, may_resend) in enumerate(self.calls):
            if may_resend and (position or not blame_first):
                resend.append((message, done, token, expiry, False))
            else:
                failed.append((done, token))
        self.close(resend)
        for done, token in failed:
            done(token, failure, reason.encode())

    def close(self, resend: list[Call]) -> None:
        if not self.closed:
            self.closed = True
            self.calls.clear()
            self.transport.abort()
            self._owner.lost(self, resend)


class HeaderConnection(Connection):
    """Also reads headers, for gzip and for bodies that end with the connection."""

    def __init__(self, owner: Owner) -> None:
        super().__init__(owner)
        self._arriving: dict[bytes, bytes] = {}
        self._in_body = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self._arriving[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.headers, self._arriving = self._arriving, {}
        self._in_body = True

    def on_message_complete(self) -> None:
        self._in_body = False
        answered = len(self._answers)
        super().on_message_complete()
        if self.headers.get(b"content-encoding", b"").lower() == b"gzip" and len(self._answers) > answered:
            self._answers[-1] = _unpacked(*self._answers[-1])

    def connection_lost(self, error: Exception | None) -> None:
        framed = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        if self._in_body and not framed and error is None:
            self.on_message_complete()
            self._deliver()
        super().connection_lost(error)


def _unpacked(status: int, body: bytes) -> tuple[int, bytes]:
    try:
        return status, body and gunzip(body, MAX_ANSWER_BYTES)
    except BodyTooLarge as error:
        return Failure.TOO_LARGE, str(error).encode()
    except zlib.error as error:
        return Failure.NOT_HTTP, f"the body is not the gzip that its header promises: {error}".encode()
