"""Bidders for the exchange's tests, written on aiohttp so that they share no code with it."""

import asyncio
import functools
import json
import socket
from contextlib import asynccontextmanager
from math import inf

from aiohttp import web

from exchange.http import loop
from exchange.http.pages import serve_pages
from exchange.lot import Lot


def on_our_loop(test):
    """Runs an async test on the event loop that the product uses."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        loop.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run


def lot(number, outside=0.0, floor=0.0, clicked=False, **fields):
    request = {"id": str(number), "imp": [{"id": "1", "bidfloor": floor}], **fields}
    body = json.dumps(request).encode()
    return Lot(
        number, number, str(number), body, round(floor * 1e6), round(outside * 1e6), 0 if clicked else inf
    )


def unused_url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}/bid"


class Bidder:
    """Bids one price, and remembers what it was sent. Replace `answer` or `acknowledge` to plant a fault."""

    def __init__(self, price=5.0, **bid_fields):
        self.price = price
        self.bid_fields = bid_fields
        self.requests = []
        self.notices = []
        self.headers = {}

    def response(self, request):
        query = "?id=${AUCTION_ID}&price=${AUCTION_PRICE}&loss=${AUCTION_LOSS}&least=${AUCTION_MIN_TO_WIN}"
        bid = {"id": "b", "impid": request["imp"][0]["id"], "price": self.price}
        bid |= {kind: f"{self.origin}/{kind}{query}" for kind in ("burl", "lurl")}
        bid["ext"] = {"click_url": f"{self.origin}/click{query}"}
        currency = request.get("cur", ["USD"])[0]
        return {"id": request["id"], "cur": currency, "seatbid": [{"bid": [bid | self.bid_fields]}]}

    async def answer(self, request):
        return web.json_response(self.response(request))

    async def acknowledge(self, notice):
        return web.Response(status=204)

    def got(self, kind):
        return [notice for notice in self.notices if notice["kind"] == kind]

    def spend_nanos(self):
        return sum(
            {notice["id"]: round(float(notice["price"]) * 1e6) for notice in self.got("burl")}.values()
        )

    @asynccontextmanager
    async def serving(self, port=0):
        async def bid(http):
            self.headers["bid"] = http.headers
            self.requests.append(await http.json())
            return await self.answer(self.requests[-1])

        async def notice(http):
            kind = http.match_info["kind"]
            self.headers[kind] = http.headers
            self.notices.append({"kind": kind, **http.query})
            return await self.acknowledge(self.notices[-1])

        app = web.Application()
        app.add_routes([web.post("/bid", bid), web.get("/{kind}", notice)])
        async with serve_pages(app, "127.0.0.1", port) as self.port:
            self.origin = f"http://127.0.0.1:{self.port}"
            self.url = f"{self.origin}/bid"
            yield self
