"""The limit of the hot path: httptools on uvloop, exchanging recorded bytes with no work in between."""

import asyncio
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import httptools
import msgspec

from bidder.ctr.model import Model
from exchange.endpoint import Endpoint
from exchange.http.loop import run
from exchange.openrtb.request import decode_request

RECORDED_AUCTIONS = 5000


class Recording(msgspec.Struct):
    requests: list[bytes]
    answers: list[bytes]
    notice: bytes


def record(url: str, requests_file: Path, out: Path) -> None:
    """Keeps what a real bidder answers to some of the requests, and one of its notices."""
    template = Endpoint(url=url).template(url)
    connection = HTTPConnection(urlsplit(url).netloc)
    recording = Recording([], [], b"")
    for body in requests_file.read_bytes().splitlines()[:RECORDED_AUCTIONS]:
        connection.request("POST", "/bid", body)
        response = connection.getresponse()
        answer = response.read()
        head = "".join(f"{name}: {value}\r\n" for name, value in response.getheaders())
        recording.requests.append(template % (len(body), body))
        recording.answers.append(
            f"HTTP/1.1 {response.status} {response.reason}\r\n{head}\r\n".encode() + answer
        )
        if found := re.search(rb'"lurl":"http://([^/]+)([^"]+)', answer):
            recording.notice = b"GET %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (found[2], found[1])
    connection.close()
    out.write_bytes(msgspec.msgpack.encode(recording))


class Peer(asyncio.Protocol):
    """Parses all that one read brings, then writes once."""

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.out: list[bytes] = []
        self.body = b""

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)
        if self.out:
            self.transport.write(b"".join(self.out))
            self.out.clear()

    def on_body(self, body: bytes) -> None:
        self.body = body


class Server(Peer):
    def __init__(self, recording: Recording) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.answers = cycle(recording.answers)

    def on_message_complete(self) -> None:
        self.out.append(next(self.answers) if self.body else b"HTTP/1.1 204 No Content\r\n\r\n")
        self.body = b""


class ScoringServer(Server):
    """Also decodes each request and works out its pCTR, for all the reads of a loop's turn together."""

    def __init__(self, recording: Recording, model: Model, waiting: list["ScoringServer"]) -> None:
        super().__init__(recording)
        self.model, self.waiting = model, waiting

    def on_message_complete(self) -> None:
        if not self.waiting:
            asyncio.get_running_loop().call_soon(self.answer_all)
        self.waiting.append(self)

    def answer_all(self) -> None:
        now_ms = time.time_ns() // 1_000_000
        for request in [decode_request(each.body) for each in self.waiting]:
            self.model.score(request, request.imp[0], now_ms)
        for each in self.waiting:
            each.transport.write(next(each.answers))
        self.waiting.clear()


class Client(Peer):
    """Keeps `depth` messages in flight. A bid is followed by a notice, and anything else ends an auction."""

    def __init__(self, recording: Recording, depth: int) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.requests = cycle(recording.requests)
        self.notice = recording.notice
        self.depth = depth
        self.auctions = 0

    def connection_made(self, transport) -> None:
        super().connection_made(transport)
        transport.write(b"".join(islice(self.requests, self.depth)))

    def on_message_complete(self) -> None:
        self.auctions += not self.body
        self.out.append(self.notice if self.body else next(self.requests))
        self.body = b""


async def serve(protocol: Callable[[], Server]) -> None:
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/bid", flush=True)
    await server.serve_forever()


async def auctions_per_second(recording: Recording, url: str, connections: int, depth: int, seconds: int):
    clients = [Client(recording, depth) for _ in range(connections)]
    started = time.perf_counter()
    for client in clients:
        await asyncio.get_running_loop().create_connection(
            lambda it=client: it, "127.0.0.1", urlsplit(url).port
        )
    await asyncio.sleep(seconds)
    for client in clients:
        client.transport.close()
    return sum(client.auctions for client in clients) / (time.perf_counter() - started)


if __name__ == "__main__":
    recorded = msgspec.msgpack.decode(Path(sys.argv[2]).read_bytes(), type=Recording)
    if sys.argv[1] == "server":
        run(serve(partial(Server, recorded)))
    elif sys.argv[1] == "scoring-server":
        run(serve(partial(ScoringServer, recorded, Model.load(sys.argv[3]), [])))
    else:
        print(run(auctions_per_second(recorded, sys.argv[3], *map(int, sys.argv[4:]))))
