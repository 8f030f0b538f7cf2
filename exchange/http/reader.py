"""From one client's bytes to its requests, within limits. llhttp parses, and nothing here does I/O."""

import zlib
from typing import NamedTuple

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import Struct

from exchange.http.bodies import BodyTooLarge, gunzip

CLOSE = b"connection: close"
_KEEP_ALIVE = b"connection: keep-alive"
# Most headers are passed over on their length alone.
_NOTED_LENGTHS = frozenset(
    map(len, ("host", "expect", "content-length", "content-encoding", "transfer-encoding"))
)
_PLAIN_LENGTH_DIGITS = 4
_CHUNKED = b"chunked"


class Limits(NamedTuple):
    body_bytes: int = 256 * 1024
    head_bytes: int = 16 * 1024
    connections: int = 4096
    idle_seconds: float = 75.0
    request_seconds: float = 10.0
    # How long a backlog is served before requests are marked `overloaded`.
    spell_seconds: float = 0.04


class Request(Struct, gc=False):
    method: bytes
    url: bytes
    host: bytes
    body: bytes
    encoding: bytes = b""
    # The header by which the answer must tell the client what becomes of its connection, if any.
    connection: bytes = b""


class Refused(Exception):
    """Ends a connection. Its arguments are the status and the reason."""


class Reader:
    def __init__(self, limits: Limits) -> None:
        # The caller empties this. A refusal is about what came after the last of them.
        self.requests: list[Request] = []
        self.refused: Refused | None = None
        self.awaits_continue = False
        self.unfinished_bytes = 0
        self.url = self._host = self._length = self._encoding = b""
        self._most_head_bytes, self._most_body_bytes = limits.head_bytes, limits.body_bytes
        self._parser = HttpRequestParser(self)
        self._pieces: list[bytes] = []
        self._head_bytes = self._body_bytes = 0
        # An HTTP/1.0 client must be told that the connection stays open.
        self._may_be_old = True

    def feed(self, data: bytes) -> None:
        self.unfinished_bytes += len(data)
        while data and self.refused is None:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as offer:
                data = self._decline_upgrade(data[offer.args[0] :])
            except HttpParserError as error:
                cause = error.__context__
                self.refused = (
                    cause if isinstance(cause, Refused) else Refused(400, f"malformed HTTP: {error}")
                )
        # llhttp keeps quiet about a header until it ends, so an endless one shows only in the bytes read.
        # Chunks of one byte take six on the wire.
        if self.unfinished_bytes and self.unfinished_bytes > self._most_head_bytes + 6 * self._body_bytes:
            self.refused = self.refused or self._head_too_large()

    def decompress(self, request: Request) -> None:
        """Apart from `feed`, so that only one request of a read is ever unpacked at a time."""
        if request.encoding not in (b"gzip", b"identity"):
            raise Refused(415, "the only content-encoding is gzip")
        if request.encoding == b"gzip" and request.body:
            try:
                request.body = gunzip(request.body, self._most_body_bytes)
            except BodyTooLarge:
                raise self._body_too_large() from None
            except zlib.error as error:
                raise Refused(400, f"the body is not gzip data ({error})") from None

    def close(self) -> None:
        # Both refer back to us. Without the cycles, memory is freed with no wait for the collector.
        del self._parser, self.refused

    def on_url(self, piece: bytes) -> None:
        self.url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        length = len(name)
        self._head_bytes += length + len(value)
        if length in _NOTED_LENGTHS:
            name = name.lower()
            if name == b"host":
                self._host = value
            elif name == b"content-length":
                self._length = value
                if len(value) > _PLAIN_LENGTH_DIGITS and int(value.strip()[-20:]) > self._most_body_bytes:
                    raise self._body_too_large()
            elif name == b"content-encoding":
                self._encoding = value.strip().lower()
            elif name == b"transfer-encoding":
                self._length = _CHUNKED
            elif name == b"expect" and value.lower() == b"100-continue":
                self.awaits_continue = True

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._body_bytes += len(piece)
        if self._body_bytes > self._most_body_bytes:
            raise self._body_too_large()

    def on_message_complete(self) -> None:
        parser = self._parser
        if self._head_bytes + len(self.url) > self._most_head_bytes:
            raise self._head_too_large()
        if parser.should_upgrade():
            return
        request = Request(parser.get_method(), self.url, self._host, b"".join(self._pieces), self._encoding)
        if not parser.should_keep_alive():
            request.connection = CLOSE
        elif self._may_be_old:
            self._may_be_old = parser.get_http_version() == "1.0"
            request.connection = _KEEP_ALIVE if self._may_be_old else b""
        self.requests.append(request)
        self._pieces.clear()
        self.url = self._length = self._encoding = b""
        self._head_bytes = self._body_bytes = self.unfinished_bytes = 0
        self.awaits_continue = False

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Java's client offers HTTP/2 as it asks. llhttp stops there, so parse on without the offer."""
        method = self._parser.get_method()
        if method == b"CONNECT":
            self.refused = Refused(400, "this server is not a proxy")
        framing = b"transfer-encoding" if self._length == _CHUNKED else b"content-length"
        head = b"%b %b HTTP/1.1\r\n%b: %b\r\n\r\n" % (method, self.url, framing, self._length or b"0")
        self.url = b""
        self._parser = HttpRequestParser(self)
        return head + rest

    def _body_too_large(self) -> Refused:
        return Refused(413, f"the body is over {self._most_body_bytes} bytes")

    def _head_too_large(self) -> Refused:
        return Refused(431, f"the URL and headers are over {self._most_head_bytes} bytes")
