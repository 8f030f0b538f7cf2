import asyncio
import gzip
import socket
import time
from contextlib import asynccontextmanager, closing
from itertools import groupby

import aiohttp
import pytest

from exchange.http.reader import Limits
from exchange.http.server import Server, refusal
from tests.exchange.bidders import on_our_loop

POST = b"POST / HTTP/1.1\r\nHost: x\r\n%bContent-Length: %d\r\n\r\n%b"


def post(body, headers=b""):
    return POST % (headers, len(body), body)


def ok(body):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


class Echo:
    def __init__(self):
        self.writes = 0
        self.overloads = []

    def respond(self, request, overloaded):
        self.overloads.append(overloaded)
        if request.body == b"slow":
            time.sleep(0.0002)
        return ok(request.body or request.url)

    def answered(self, seconds):
        self.writes += 1


@asynccontextmanager
async def serving(**limits):
    listener = socket.create_server(("127.0.0.1", 0))
    with closing(Server(Echo(), Limits(**limits))) as server:
        server.address = listener.getsockname()
        server.url = f"http://127.0.0.1:{server.address[1]}/"
        await server.listen(listener)
        yield server


async def exchange(server, *pieces, hang_up=True):
    """All that the server sends before it closes."""
    reader, writer = await asyncio.open_connection(*server.address)
    with closing(writer):
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.002)
        if hang_up:
            writer.write_eof()
        return await asyncio.wait_for(reader.read(), 20)


@on_our_loop
async def test_aiohttp_is_served_plain_gzipped_chunked_and_expectant_bodies_on_one_connection():
    body = b"0123456789" * 9000
    ways = [{}, {"compress": "gzip"}, {"chunked": True}, {"expect100": True}, {}]
    async with serving() as server, aiohttp.ClientSession() as session:
        for way in ways:
            async with session.post(server.url, data=body, **way) as response:
                assert await response.read() == body, way
        assert len(server.connections) == 1


@pytest.mark.parametrize(
    "flags", [[], ["--http1.0"], ["--http2"], ["--http2", "-H", "Transfer-Encoding: chunked"]], ids=str
)
@on_our_loop
async def test_curl_is_served(flags):
    async with serving() as server:
        command = ["curl", "-sS", "--noproxy", "*", "-m", "20", "-d", "hello", *flags, server.url, server.url]
        curl = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        assert (await curl.communicate())[0] == b"hellohello"


@on_our_loop
async def test_pipelined_requests_are_answered_in_order_with_one_write():
    bodies = [b"%d" % n for n in range(100)]
    async with serving() as server:
        assert await exchange(server, b"".join(map(post, bodies))) == b"".join(map(ok, bodies))
        assert server.service.writes == 1


@on_our_loop
async def test_a_request_may_arrive_a_byte_at_a_time():
    request = post(gzip.compress(b"hi"), b"Content-Encoding: GZIP\r\n") + b"GET /a/b HTTP/1.1\r\n\r\n"
    async with serving() as server:
        assert await exchange(server, *(bytes([byte]) for byte in request)) == ok(b"hi") + ok(b"/a/b")


@pytest.mark.parametrize(
    ("request_head", "header"),
    [
        (b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n", b"connection: close"),
        (b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", b"connection: keep-alive"),
    ],
)
@on_our_loop
async def test_the_client_is_told_what_becomes_of_its_connection(request_head, header):
    async with serving() as server:
        answers = await exchange(server, request_head * 2)
    assert answers.count(header) == answers.count(b"HTTP/1.1") == (1 if b"close" in header else 2)


CHUNKED = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
GZIPPED = b"Content-Encoding: gzip\r\n"
REFUSED = {
    "declared too long": (413, [b"POST / HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n"]),
    "endless chunks": (413, [CHUNKED, *[b"10000\r\n" + b"x" * 0x10000 + b"\r\n"] * 5]),
    "gzip bomb": (413, [post(gzip.compress(bytes(10_000_000)), GZIPPED)]),
    "cut-off gzip": (400, [post(gzip.compress(b"hello")[:-4], GZIPPED)]),
    "bad gzip after an offer of HTTP/2": (
        400,
        [post(b"x", GZIPPED + b"Connection: upgrade\r\nUpgrade: h2c\r\n")],
    ),
    "a tunnel": (400, [b"CONNECT bidder.example:443 HTTP/1.1\r\n\r\n"]),
    "brotli": (415, [post(b"x", b"Content-Encoding: br\r\n")]),
    "many headers": (431, [post(b"x", b"Some-Header: value\r\n" * 2000)]),
    "endless header": (431, [b"GET / HTTP/1.1\r\nA: ", *[b"a" * 15000] * 3]),
    "long URL": (431, [b"GET /%b HTTP/1.1\r\n\r\n" % (b"a" * 20_000)]),
    "not HTTP": (400, [b"\x16\x03\x01 hello"]),
    "two lengths": (400, [post(b"x", b"Content-Length: 2\r\n")]),
}


@pytest.mark.parametrize(("status", "pieces"), REFUSED.values(), ids=REFUSED)
@on_our_loop
async def test_a_request_past_a_limit_is_refused_with_its_reason(status, pieces):
    async with serving() as server:
        answer = await exchange(server, *pieces, hang_up=False)
        assert answer.startswith(b"HTTP/1.1 %d " % status)
        assert b"\r\nx-bidlab-error: " in answer
        assert server.service.overloads == []
        assert await exchange(server, post(b"next")) == ok(b"next")


@on_our_loop
async def test_idle_and_dawdling_clients_are_cut_off():
    async with serving(idle_seconds=0.2, request_seconds=0.1) as server:
        idle, dawdling = await asyncio.gather(
            exchange(server, hang_up=False), exchange(server, b"GET / HT", hang_up=False)
        )
    assert idle == b""
    assert dawdling.startswith(b"HTTP/1.1 408 ")


@on_our_loop
async def test_a_connection_past_the_limit_is_turned_away():
    async with serving(connections=1) as server:
        reader, writer = await asyncio.open_connection(*server.address)
        with closing(writer):
            writer.write(post(b"first"))
            await reader.readuntil(b"first")
            assert (await exchange(server, hang_up=False)).startswith(b"HTTP/1.1 503 ")


@on_our_loop
async def test_a_backlog_is_shed_in_spells_and_the_next_request_is_served():
    async with serving() as server:
        await exchange(server, post(b"slow") * 1500)
        await asyncio.sleep(0.05)
        await exchange(server, post(b"later"))
    *burst, later = server.service.overloads
    assert [shed for shed, _ in groupby(burst)][:3] == [False, True, False]
    assert not later


def test_a_reason_cannot_add_a_header():
    assert refusal(400, "bad\r\nset-cookie: é").count(b"\r\n") == 4


@on_our_loop
async def test_a_request_is_handled_even_if_its_sender_hangs_up_at_once():
    async with serving() as server:
        for _ in range(20):
            with socket.create_connection(server.address) as client:
                client.sendall(post(b"bill"))
        assert await exchange(server, post(b"last")) == ok(b"last")
        assert len(server.service.overloads) == 21
