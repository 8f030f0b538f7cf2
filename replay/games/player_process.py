"""One arena player as an OpenRTB bidder in a process of its own.

It reads its orders as a line of JSON on standard input, and serves until that closes. It answers there with
JSON lines too: first its port, and then the reason if the player fails.
"""

import asyncio
import os
import socket
import sys
from collections.abc import Callable

import msgspec

from bidder.bandits.players import Player
from exchange.http import loop
from exchange.http.reader import Limits, Request
from exchange.http.server import NO_CONTENT, Server
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_cpm, to_micros
from exchange.openrtb.request import BidRequest, decode_request
from exchange.openrtb.response import Bid, BidExt, BidResponse, SeatBid
from replay.games.roster import Entry, recruit
from replay.games.settings import ArenaSettings

_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class PlayerService:
    """A request's id is `SEED/ROUND`, and a player that is out is missing from its `wseat`."""

    def __init__(self, name: str, build: Callable[[int], Player], url: str) -> None:
        self.fault: str | None = None
        self._name = name
        self._build = build
        self._url = url
        self._seed: int | None = None
        self._player: Player | None = None
        self._price: float | None = None
        self._won = self._clicked = False

    def respond(self, request: Request, overloaded: bool) -> bytes:
        path, _, price = request.url.partition(b"?")
        if path == b"/click":
            self._clicked = True
        elif path in (b"/won", b"/lost"):
            self._won, self._price = path == b"/won", float(price)
        elif self.fault is None:
            try:
                return self._bid(decode_request(request.body))
            except InputError as error:
                self.fault = str(error)
        return NO_CONTENT

    def answered(self, seconds: float) -> None:
        pass

    def end_round(self) -> None:
        """No notice says that there was no click, so a round is over only when the next one begins."""
        price, clicked, self._price, self._clicked = self._price, self._clicked, None, False
        if self._player and price is not None:
            self._player.notify(self._won, price, clicked if self._won else None)

    def _bid(self, request: BidRequest) -> bytes:
        self.end_round()
        if self._name not in (request.wseat or ()) or not request.user:
            return NO_CONTENT
        seed = int(request.id.partition("/")[0])
        if not self._player or seed != self._seed:
            self._seed, self._player = seed, self._build(seed)
        bid = Bid(
            id=request.id,
            impid=request.imp[0].id,
            price=to_cpm(to_micros(self._player.bid(int(request.user.id or 0)))),
            adm="<p>arena</p>",
            adomain=["advertiser.example"],
            crid="arena",
            burl=self._url + "/won?${AUCTION_PRICE}",
            lurl=self._url + "/lost?${AUCTION_PRICE}",
            ext=BidExt(click_url=self._url + "/click"),
        )
        body = msgspec.json.encode(BidResponse(id=request.id, seatbid=[SeatBid([bid], self._name)]))
        return _OK % (len(body), body)


async def serve(entry: Entry, settings: ArenaSettings, tell: Callable[[int | str], None]) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    service = PlayerService(entry.name, recruit(entry, settings), f"http://127.0.0.1:{port}")
    server = Server(service, Limits())
    await server.listen(listener)
    tell(port)
    await asyncio.to_thread(sys.stdin.buffer.read)
    server.close()
    if service.fault:
        raise InputError(service.fault)
    service.end_round()


def main() -> None:
    # What the player prints goes to standard error, and leaves the channel to the arena clean.
    channel = os.dup(1)
    os.dup2(2, 1)

    def tell(news: int | str) -> None:
        os.write(channel, msgspec.json.encode(news) + b"\n")

    entry, settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=tuple[Entry, ArenaSettings])
    try:
        loop.run(serve(entry, settings, tell))
    except InputError as error:
        tell(str(error))


if __name__ == "__main__":
    main()
