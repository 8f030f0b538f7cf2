"""The server of the auction path. llhttp parses; this adds keep-alive, limits, gzip and a sense of overload.

Handlers are synchronous, so nothing queues beyond one turn of the loop. Within a turn, the reads of many
connections are answered together and then written together. That keeps the processor's caches warm and wakes
the client once instead of for each answer. Pipelined requests are answered in order.
"""

import asyncio
import logging
import socket
import zlib
from http import HTTPStatus
from time import monotonic
from typing import NamedTuple, Protocol, cast

from httptools import HttpParserCallbackError, HttpParserError, HttpParserUpgrade, HttpRequestParser

from exchange.http.bodies import BodyTooLarge, gunzip

log = logging.getLogger(__name__)

NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"
_TICK_SECONDS = 0.02
# A turn of the loop that is long without this many requests was a pause of the process, not overload.
_BUSY_REQUESTS = 256
# Most headers are passed over on their length alone.
_NOTED_LENGTHS = frozenset(
    map(len, ("host", "expect", "content-length", "content-encoding", "transfer-encoding"))
)
_PLAIN_LENGTH_DIGITS = 4
_CHUNKED = b"chunked"
# A batch ends early at this many bytes read, which is about a millisecond of work.
_BATCH_BYTES = 48 * 1024
# A read this long is a batch by itself, and its sender is waiting to use the answers.
_LONG_READ_BYTES = 8 * 1024


class Limits(NamedTuple):
    body_bytes: int = 256 * 1024
    head_bytes: int = 16 * 1024
    connections: int = 4096
    idle_seconds: float = 75.0
    request_seconds: float = 10.0
    # How long a backlog is served before requests are marked `overloaded`.
    spell_seconds: float = 0.04


class Service(Protocol):
    def respond(self, request: "Connection", overloaded: bool) -> bytes:
        """The whole response to `request.method`, `.url`, `.host` and `.body`."""

    def answered(self, seconds: float) -> None:
        """A batch of responses has been written, this long after its first request was read."""


def refusal(status: int, reason: str) -> bytes:
    """OpenRTB wants no body with an error, so the reason goes in a header."""
    line = reason[:300].encode("unicode_escape").decode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nx-bidlab-error: {line}\r\n"
    return f"{head}content-length: 0\r\n\r\n".encode()


def _with_header(response: bytes, header: bytes) -> bytes:
    return response.replace(b"\r\n", b"\r\n%b\r\n" % header, 1)


class _Refused(Exception):
    """Ends a connection. Its arguments are the status and the reason."""


class Server:
    def __init__(self, service: Service, limits: Limits) -> None:
        self.service = service
        self.limits = limits
        self.connections: set[Connection] = set()
        self.refusals = dict.fromkeys((400, 408, 413, 415, 431, 500, 503), 0)
        self.ticked_at = monotonic()
        self.requests_since_tick = 0
        self._swept_at = self.ticked_at
        self._reads: list[tuple[Connection, bytes]] = []
        self._read_bytes = 0
        self._first_read_at = 0.0
        self._listeners: list[asyncio.Server] = []
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_soon(self._tick)

    async def listen(self, listener: socket.socket) -> None:
        server = await self._loop.create_server(lambda: Connection(self), sock=listener, backlog=4096)
        self._listeners.append(server)

    def take(self, connection: "Connection", data: bytes) -> None:
        if not self._reads:
            self._first_read_at = monotonic()
            self._loop.call_soon(self.answer)
        self._reads.append((connection, data))
        self._read_bytes += len(data)
        if self._read_bytes > _BATCH_BYTES or len(data) > _LONG_READ_BYTES:
            self.answer()

    def answer(self) -> None:
        reads, self._reads, self._read_bytes = self._reads, [], 0
        if not reads:
            return
        for connection, data in reads:
            connection.parse(data, self._first_read_at)
        for connection, _ in reads:
            connection.write_responses()
        self.service.answered(monotonic() - self._first_read_at)

    def close(self) -> None:
        self.answer()
        self._timer.cancel()
        for listener in self._listeners:
            listener.close()
        for connection in list(self.connections):
            connection.transport.close()

    def is_shedding(self) -> bool:
        """Under a flood the loop may not get to its timers for seconds. Shedding all that time would serve
        nobody, so spells of serving and of shedding take turns.
        """
        return (monotonic() - self.ticked_at) // self.limits.spell_seconds % 2 == 1

    def _tick(self) -> None:
        self.ticked_at = now = monotonic()
        self.requests_since_tick = 0
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)
        if now - self._swept_at > self.limits.request_seconds / 10:
            self._swept_at = now
            self.answer()
            for connection in list(self.connections):
                connection.close_if_stale(now)


class Connection(asyncio.Protocol):
    """One client. While the service responds, it also stands for the request."""

    transport: asyncio.Transport

    def __init__(self, server: Server) -> None:
        self.method = self.url = self.host = self.body = b""
        self._server = server
        self._respond = server.service.respond
        self._limits = server.limits
        self._parser = HttpRequestParser(self)
        self._responses: list[bytes] = []
        self._pieces: list[bytes] = []
        self._head_bytes = self._body_bytes = self._unanswered_bytes = 0
        self._length = self._encoding = b""
        self._closing = False
        # An HTTP/1.0 client must be told that the connection stays open.
        self._may_be_old = True
        self._active_at = monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._server.connections) >= self._limits.connections:
            self.transport.write(self._refuse(503, f"more than {self._limits.connections} connections"))
            self.transport.close()
        else:
            self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        # A notice counts even if its sender did not wait for the answer.
        self._server.answer()
        self._server.connections.discard(self)
        # The parser refers back to us. Without the cycle, memory is freed with no wait for the collector.
        del self._parser

    def eof_received(self) -> None:
        self._server.answer()

    def pause_writing(self) -> None:
        # A client that does not read its answers may not send more.
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._server.take(self, data)

    def parse(self, data: bytes, now: float) -> None:
        if self._closing:
            return
        if not self._unanswered_bytes:
            self._active_at = now
        self._unanswered_bytes += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as offer:
                data = self._decline_upgrade(data[offer.args[0] :])
            except HttpParserError as error:
                self._fail(error)
                break
        if self._unanswered_bytes:
            self._bound_unfinished_request()

    def write_responses(self) -> None:
        responses = self._responses
        if responses and not self.transport.is_closing():
            self.transport.write(b"".join(responses))
            responses.clear()
            if self._closing:
                # Closing with input unread would reset the connection, and the client would lose the answer.
                self.transport.write_eof()

    def close_if_stale(self, now: float) -> None:
        begun = self._unanswered_bytes or self.url or self._closing
        if now - self._active_at > (self._limits.request_seconds if begun else self._limits.idle_seconds):
            if begun and not self._closing:
                reason = f"a request took over {self._limits.request_seconds:g} s to arrive"
                self.transport.write(self._refuse(408, reason))
            else:
                self.transport.abort()

    def on_url(self, piece: bytes) -> None:
        self.url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        length = len(name)
        self._head_bytes += length + len(value)
        if length in _NOTED_LENGTHS:
            name = name.lower()
            if name == b"host":
                self.host = value
            elif name == b"content-length":
                self._length = value
                if len(value) > _PLAIN_LENGTH_DIGITS and int(value.strip()[-20:]) > self._limits.body_bytes:
                    raise self._body_too_large()
            elif name == b"content-encoding":
                self._encoding = value.strip().lower()
            elif name == b"transfer-encoding":
                self._length = _CHUNKED
            elif name == b"expect" and value.lower() == b"100-continue":
                self._responses.append(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._body_bytes += len(piece)
        if self._body_bytes > self._limits.body_bytes:
            raise self._body_too_large()

    def on_message_complete(self) -> None:
        parser = self._parser
        if self._head_bytes + len(self.url) > self._limits.head_bytes:
            raise self._head_too_large()
        if self._closing or parser.should_upgrade():
            return
        self.method = parser.get_method()
        self.body = b"".join(self._pieces)
        self._pieces.clear()
        if self._encoding:
            self._decompress()
        server = self._server
        server.requests_since_tick += 1
        response = self._respond(self, server.requests_since_tick > _BUSY_REQUESTS and server.is_shedding())
        if not parser.should_keep_alive():
            self._closing = True
            response = _with_header(response, b"connection: close")
        elif self._may_be_old:
            self._may_be_old = parser.get_http_version() == "1.0"
            response = _with_header(response, b"connection: keep-alive") if self._may_be_old else response
        self._responses.append(response)
        self.url = self.body = self._length = b""
        self._head_bytes = self._body_bytes = self._unanswered_bytes = 0

    def _decompress(self) -> None:
        encoding, self._encoding = self._encoding, b""
        if encoding not in (b"gzip", b"identity"):
            raise _Refused(415, "the only content-encoding is gzip")
        if encoding == b"gzip" and self.body:
            try:
                self.body = gunzip(self.body, self._limits.body_bytes)
            except BodyTooLarge:
                raise self._body_too_large() from None
            except zlib.error as error:
                raise _Refused(400, f"the body is not gzip data ({error})") from None

    def _bound_unfinished_request(self) -> None:
        """llhttp keeps quiet about a header until it ends, so an endless one shows only in the bytes read."""
        # Chunks of one byte take six on the wire.
        if not self._closing and self._unanswered_bytes > self._limits.head_bytes + 6 * self._body_bytes:
            self._responses.append(self._refuse(*self._head_too_large().args))

    def _fail(self, error: HttpParserError) -> None:
        cause = error.__context__
        if self._closing:
            return
        if isinstance(cause, _Refused):
            self._responses.append(self._refuse(*cause.args))
        elif isinstance(error, HttpParserCallbackError):
            log.error("a request handler failed", exc_info=cause)
            self._responses.append(self._refuse(500, "the handler failed; see the server's log"))
        else:
            self._responses.append(self._refuse(400, f"malformed HTTP: {error}"))

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Java's client offers HTTP/2 as it asks. llhttp stops there, so parse on without the offer."""
        method = self._parser.get_method()
        if method == b"CONNECT" and not self._closing:
            self._responses.append(self._refuse(400, "this server is not a proxy"))
        if self._closing:
            return b""
        framing = b"transfer-encoding" if self._length == _CHUNKED else b"content-length"
        head = b"%b %b HTTP/1.1\r\n%b: %b\r\n\r\n" % (method, self.url, framing, self._length or b"0")
        self.url = b""
        self._parser = HttpRequestParser(self)
        return head + rest

    def _refuse(self, status: int, reason: str) -> bytes:
        self._closing = True
        self._pieces.clear()
        self._server.refusals[status] += 1
        return _with_header(refusal(status, reason), b"connection: close")

    def _body_too_large(self) -> _Refused:
        return _Refused(413, f"the body is over {self._limits.body_bytes} bytes")

    def _head_too_large(self) -> _Refused:
        return _Refused(431, f"the URL and headers are over {self._limits.head_bytes} bytes")
