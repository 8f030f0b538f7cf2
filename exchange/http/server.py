"""The server of the auction path, with keep-alive, limits and a sense of overload.

Handlers are synchronous, so nothing queues beyond one turn of the loop. Within a turn, the reads of many
connections are all parsed, then all answered, then all written. That keeps the processor's caches warm and
wakes the client once instead of for each answer. Pipelined requests are answered in order.
"""

import asyncio
import logging
import socket
from http import HTTPStatus
from time import monotonic
from typing import Protocol, cast

from exchange.http.reader import CLOSE, Limits, Reader, Refused, Request

log = logging.getLogger(__name__)

NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"
_TICK_SECONDS = 0.02
# A turn of the loop that is long without this many requests was a pause of the process, not overload.
_BUSY_REQUESTS = 256
_REQUESTS_PER_LOOK = 16
# A batch ends early at this many bytes read, which is about a millisecond of work.
_BATCH_BYTES = 48 * 1024
# A read this long is a batch by itself, and its sender is waiting to use the answers.
_LONG_READ_BYTES = 8 * 1024


class Service(Protocol):
    def respond(self, request: Request, overloaded: bool) -> bytes:
        """The whole response."""

    def answered(self, seconds: float) -> None:
        """A batch of responses has been written, this long after its first request was read."""


def refusal(status: int, reason: str) -> bytes:
    """OpenRTB wants no body with an error, so the reason goes in a header."""
    line = reason[:300].encode("unicode_escape").decode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nx-bidlab-error: {line}\r\n"
    return f"{head}content-length: 0\r\n\r\n".encode()


def _with_header(response: bytes, header: bytes) -> bytes:
    return response.replace(b"\r\n", b"\r\n%b\r\n" % header, 1)


class Server:
    def __init__(self, service: Service, limits: Limits) -> None:
        self.service = service
        self.limits = limits
        self.connections: set[Connection] = set()
        self.refusals = dict.fromkeys((400, 408, 413, 415, 431, 500, 503), 0)
        self.ticked_at = monotonic()
        self.requests_since_tick = 0
        self.is_shedding = False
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
            connection.respond()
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

    def look_at_clock(self) -> None:
        """Under a flood the loop may not get to its timers for seconds. Shedding all that time would serve
        nobody, so spells of serving and of shedding take turns.
        """
        spells = (monotonic() - self.ticked_at) // self.limits.spell_seconds
        self.is_shedding = self.requests_since_tick > _BUSY_REQUESTS and spells % 2 == 1

    def _tick(self) -> None:
        self.ticked_at = now = monotonic()
        self.requests_since_tick, self.is_shedding = 0, False
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)
        if now - self._swept_at > self.limits.request_seconds / 10:
            self._swept_at = now
            self.answer()
            for connection in list(self.connections):
                connection.close_if_stale(now)


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, server: Server) -> None:
        self._server = server
        self._limits = server.limits
        self._reader = Reader(server.limits)
        self._responses: list[bytes] = []
        self._closing = False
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
        self._reader.close()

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
        if not self._closing:
            if not self._reader.unfinished_bytes:
                self._active_at = now
            self._reader.feed(data)

    def respond(self) -> None:
        server, reader = self._server, self._reader
        if self._closing:
            return
        try:
            for request in reader.requests:
                if request.encoding:
                    reader.decompress(request)
                server.requests_since_tick += 1
                if not server.requests_since_tick % _REQUESTS_PER_LOOK:
                    server.look_at_clock()
                response = server.service.respond(request, server.is_shedding)
                # The requests are kept until the last is answered, and an unpacked body may be large.
                request.body = b""
                if request.connection:
                    response = _with_header(response, request.connection)
                self._responses.append(response)
                if request.connection is CLOSE:
                    self._closing = True
                    return
            if reader.refused is not None:
                self._responses.append(self._refuse(*reader.refused.args))
            elif reader.awaits_continue:
                reader.awaits_continue = False
                self._responses.append(b"HTTP/1.1 100 Continue\r\n\r\n")
        except Refused as refused:
            self._responses.append(self._refuse(*refused.args))
        except Exception:
            log.exception("a request handler failed")
            self._responses.append(self._refuse(500, "the handler failed; see the server's log"))
        finally:
            reader.requests.clear()

    def write_responses(self) -> None:
        responses = self._responses
        if responses and not self.transport.is_closing():
            self.transport.write(b"".join(responses))
            responses.clear()
            if self._closing:
                # Closing with input unread would reset the connection, and the client would lose the answer.
                self.transport.write_eof()

    def close_if_stale(self, now: float) -> None:
        begun = self._reader.unfinished_bytes or self._reader.url or self._closing
        if now - self._active_at > (self._limits.request_seconds if begun else self._limits.idle_seconds):
            if begun and not self._closing:
                reason = f"a request took over {self._limits.request_seconds:g} s to arrive"
                self.transport.write(self._refuse(408, reason))
            else:
                self.transport.abort()

    def _refuse(self, status: int, reason: str) -> bytes:
        self._closing = True
        self._server.refusals[status] += 1
        return _with_header(refusal(status, reason), CLOSE)
