import asyncio
import gzip
import socket
import ssl
import struct
import subprocess
from contextlib import asynccontextmanager, closing, suppress

import pytest
from aiohttp import web

from exchange.http import client
from exchange.http.address import Origin, post_template, public_url, split_url
from exchange.http.client import Pipeline, Pool
from exchange.http.connection import MAX_ANSWER_BYTES, Failure
from exchange.http.pages import serve_pages
from exchange.openrtb.errors import InputError
from tests.exchange.bidders import on_our_loop, unused_url

GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def echo_app():
    async def echo(request):
        response = web.Response(body=await request.read())
        if "chunked" in request.query:
            response.enable_chunked_encoding()
        response.enable_compression()
        return response

    app = web.Application()
    app.router.add_post("/", echo)
    return app


@asynccontextmanager
async def scripted(script, kind=Pool, timeout_seconds=10):
    """A pool to a server that runs `script(next_request, writer)` on each connection."""

    async def serve(reader, writer):
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await script(lambda: reader.readuntil(b"\r\n\r\n"), writer)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    origin = Origin("http", *server.sockets[0].getsockname())
    with closing(server), closing(kind(origin, timeout_seconds=timeout_seconds)) as pool:
        yield pool


@pytest.mark.parametrize("query", ["", "?chunked=%20"])
@pytest.mark.parametrize("encoding", ["identity", "gzip"])
@pytest.mark.parametrize("pipelined", [False, True])
@on_our_loop
async def test_every_call_gets_its_own_answer_from_aiohttp(query, encoding, pipelined):
    async with serve_pages(echo_app(), "127.0.0.1", 0) as port:
        origin = Origin("http", "127.0.0.1", port)
        template = post_template(f"http://127.0.0.1:{port}/{query}", {"Accept-Encoding": encoding})
        pool = (
            Pipeline(origin, timeout_seconds=10, gzip=encoding == "gzip")
            if pipelined
            else Pool(origin, timeout_seconds=10, connections=4)
        )
        bodies = [b"%d" % number * (number * 40) for number in range(1, 60)]
        with closing(pool):
            replies = await asyncio.gather(*(pool.fetch(template % (len(body), body)) for body in bodies))
    assert [reply.body for reply in replies] == bodies
    assert pool.opened <= (1 if pipelined else 4)


@pytest.mark.parametrize("trusted", [True, False])
async def test_tls_checks_the_certificate(tmp_path, monkeypatch, trusted):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
    )
    name = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *name], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    client._tls_context.cache_clear()
    runner = web.AppRunner(echo_app())
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    url = f"https://127.0.0.1:{runner.addresses[0][1]}/"
    with closing(Pool(split_url(url)[0], timeout_seconds=10)) as pool:
        reply = await pool.fetch(post_template(url, {}) % (2, b"hi"))
    await runner.cleanup()
    client._tls_context.cache_clear()
    if trusted:
        assert reply[:2] == (200, b"hi")
    else:
        assert reply.status == Failure.UNREACHABLE
        assert b"certificate" in reply.body


def gzipped(packed):
    return b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (
        len(packed),
        packed,
    )


ANSWERS = {
    "ends with the connection": (b"HTTP/1.0 200 OK\r\n\r\nok", 200),
    "follows early hints": (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, 200),
    "is a redirect": (b"HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n", 302),
    "is cut short": (OK[:-1], Failure.BROKEN),
    "never starts": (b"", Failure.BROKEN),
    "is not HTTP": (b"hello\r\n\r\n", Failure.NOT_HTTP),
    "is huge": (b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 2 * MAX_ANSWER_BYTES, Failure.TOO_LARGE),
    "has endless headers": (b"HTTP/1.1 200 OK\r\n" + b"a: %b\r\n" % (b"b" * 999) * 2000, Failure.TOO_LARGE),
    "unpacks to too much": (gzipped(gzip.compress(b" " * 9 * MAX_ANSWER_BYTES)), Failure.TOO_LARGE),
    "is not the gzip it claims": (gzipped(b"ok"), Failure.NOT_HTTP),
}


@pytest.mark.parametrize("name", ANSWERS)
@on_our_loop
async def test_an_odd_answer_costs_only_its_own_call(name):
    answers = [ANSWERS[name][0], OK]

    async def script(next_request, writer):
        await next_request()
        writer.write(answers.pop(0))
        await writer.drain()

    async with scripted(script) as pool:
        first, second = await pool.fetch(GET), await pool.fetch(GET)
    assert first.status == ANSWERS[name][1]
    assert first.status != 200 or first.body == b"ok"
    assert second[:2] == (200, b"ok")


@pytest.mark.parametrize("kind", [Pool, Pipeline])
@pytest.mark.parametrize("reset", [False, True])
@on_our_loop
async def test_a_connection_closed_as_it_is_reused_costs_nothing(kind, reset):
    async def script(next_request, writer):
        await next_request()
        writer.write(OK)
        await next_request()
        if reset:
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    async with scripted(script, kind) as pool:
        assert [(await pool.fetch(GET)).status for _ in range(5)] == [200] * 5
    assert pool.resent == 4


@on_our_loop
async def test_calls_behind_connection_close_move_to_a_new_connection():
    async def script(next_request, writer):
        await next_request()
        writer.write(OK.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))

    async with scripted(script, Pipeline) as pool:
        replies = await asyncio.gather(*(pool.fetch(GET) for _ in range(5)))
    assert [reply.status for reply in replies] == [200] * 5


@on_our_loop
async def test_an_unasked_answer_is_not_given_to_the_next_call():
    async def script(next_request, writer):
        while await next_request():
            writer.write(OK + OK.replace(b"ok", b"no"))

    async with scripted(script) as pool:
        assert [(await pool.fetch(GET)).body for _ in range(3)] == [b"ok"] * 3


@pytest.mark.parametrize("kind", [Pool, Pipeline])
@on_our_loop
async def test_calls_time_out_on_the_wire_and_in_the_queue(kind):
    async def script(next_request, writer):
        writer.write(await next_request() and b"HTTP/1.1 200 OK\r\n")
        await asyncio.sleep(30)

    async with scripted(script, kind, timeout_seconds=0.1) as pool:
        replies = await asyncio.gather(*(pool.fetch(GET) for _ in range(3)))
    assert [reply.status for reply in replies] == [Failure.TIMED_OUT] * 3


@on_our_loop
async def test_a_dead_server_is_unreachable():
    with closing(Pool(split_url(unused_url())[0], timeout_seconds=10)) as pool:
        assert (await pool.fetch(GET)).status == Failure.UNREACHABLE


@pytest.mark.parametrize(
    "url", ["localhost:80/bid", "ftp://a:21/", "http://", "http://a:x/", "http://u:p@a/"]
)
def test_wrong_urls_are_refused(url):
    with pytest.raises(InputError):
        split_url(url)


def test_text_cannot_add_a_line_to_a_request():
    assert split_url("http://[::1]:8/a b\r\nX: é#c") == (Origin("http", "::1", 8), "/a%20bX:%20%C3%A9")
    with pytest.raises(InputError, match="header"):
        post_template("http://a/", {"X": "1\r\nY: 2"})


def test_a_public_url_holds_no_secret():
    assert public_url("redis://user:p@ss@host:1/0?password=x") == "redis://host:1/0"
    assert public_url("bank?.db") == "bank?.db"
    assert public_url("redis://:se/cret@host:1/0") == "redis://host:1/0"
