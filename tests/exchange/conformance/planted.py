"""A lawful bidder on aiohttp that shares no code with ours, and the faults that can be planted in it."""

import asyncio
import gzip
import json
from contextlib import asynccontextmanager

from aiohttp import web

from exchange.http.pages import serve_pages

SEAT = "acme"
KNOWN_FIELDS = {"id", "imp", "site", "app", "device", "user", "at", "tmax", "cur", "test"}
KNOWN_FIELDS |= {"badv", "bcat", "acat", "bapp", "wlang", "wseat", "bseat"}
CREATIVE = {
    "crid": "spring-sale",
    "adomain": ["shop.example"],
    "cat": ["IAB22"],
    "attr": [6],
    "bundle": "example.shop",
    "language": "en",
    "w": 300,
    "h": 250,
    "mtype": 1,
}
# What each fault does to a lawful bid, or to the response around it. None removes a field.
BID_FAULTS = {
    "no bid id": {"id": None},
    "wrong impid": {"impid": "elsewhere"},
    "fixed impid": {"impid": "1"},
    "no price": {"price": None},
    "negative price": {"price": -1},
    "quoted price": {"price": "2.5"},
    "invented deal": {"dealid": "invented"},
    "no markup": {"adm": None, "nurl": None},
    "no crid": {"crid": None},
    "no adomain": {"adomain": None},
    "misspelt macro": {"nurl": "http://127.0.0.1/win?price=${AUCTION_PRIZE}"},
    "escaped macro": {"nurl": "http://127.0.0.1/win?price=%24%7BAUCTION_PRICE%7D"},
    "relative notice": {"burl": "/bill?price=${AUCTION_PRICE}"},
    "http asset": {"adm": '<img src="http://shop.example/ad.png">'},
    "script": {"adm": '<script src="https://shop.example/ad.js"></script>'},
    "bare bids": dict.fromkeys(["cat", "attr", "bundle", "language", "w", "h", "mtype"]),
}
RESPONSE_FAULTS = {"wrong id": {"id": "other"}, "no id": {"id": None}, "cur as a list": {"cur": ["USD"]}}


def changed(fields, changes):
    return {key: value for key, value in (fields | changes).items() if value is not None}


class Bidder:
    """`quirk` is a planted fault, or a lawful oddity."""

    def __init__(self, quirk=None):
        self.quirk = quirk
        self.currency = "EUR" if quirk == "euros only" else "USD"
        self.calls = []

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self.handle)
        async with serve_pages(app, "127.0.0.1", 0) as port:
            self.origin = f"http://127.0.0.1:{port}"
            yield f"{self.origin}/bid"

    async def handle(self, http):
        self.calls.append(http)
        response = await self.respond(http)
        if self.quirk == "closes connections":
            response.force_close()
        return response

    async def respond(self, http):
        quirk = self.quirk
        try:
            request = await http.json()
            if not (request["id"] and [imp["id"] for imp in request["imp"]]):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            return web.Response(status=500 if quirk == "crashes on malformed" else 400)
        if status := self.refusal(http, request):
            return web.Response(status=status)
        if quirk == "drops on several imps" and len(request["imp"]) > 1:
            http.transport.abort()
        if quirk == "slow on deals" and request["imp"][0].get("pmp", {}).get("private_auction") == 0:
            await asyncio.sleep(request["tmax"] / 1000 + 0.01)
        calls = len(self.calls)
        if {"slow once": calls == 2, "cold start": calls <= 3, "often slow": calls % 7 == 0}.get(quirk):
            await asyncio.sleep(request["tmax"] / 1000 + 0.01)
        bids = [bid for imp in request["imp"] if (bid := self.bid(request, imp))]
        if not bids and quirk != "empty seatbid":
            no_bids = {"empty object": {}, "nbr": {"id": request["id"], "seatbid": [], "nbr": 0}}
            return web.json_response(no_bids[quirk]) if quirk in no_bids else web.Response(status=204)
        seatbid = {"bid": bids} if quirk == "bare bids" else {"seat": SEAT, "bid": bids}
        answer = {"id": request["id"], "cur": self.currency, "seatbid": [seatbid], "ext": {"new": [1]}}
        return self.encode(http, changed(answer, RESPONSE_FAULTS.get(quirk, {})))

    def refusal(self, http, request):
        return {
            "rejects unknown fields": bool(request.keys() - KNOWN_FIELDS) and 400,
            "rejects unknown enums": request.get("device", {}).get("devicetype", 0) > 8 and 400,
            "crashes on several imps": len(request["imp"]) > 1 and 500,
            "always crashes": 500,
            "never bids": 204,
            "runs out of money": len(self.calls) > 3 and 204,
            "bids on every other": len(self.calls) % 2 and 204,
            "skips tests": request.get("test") and 204,
            "one site only": request.get("site", {}).get("domain") != "mine.example" and 204,
            "wants a key": http.headers.get("X-Key") != "sesame" and 401,
        }.get(self.quirk)

    def encode(self, http, answer):
        quirk, body = self.quirk, json.dumps(answer).encode()
        if quirk == "always gzips" or (
            quirk == "gzips" and "gzip" in http.headers.get("Accept-Encoding", "")
        ):
            headers = {"Content-Encoding": "gzip"}
            return web.Response(body=gzip.compress(body), content_type="application/json", headers=headers)
        body = {"cut-off JSON": body[:-5], "huge": body + b" " * 2**20 * (len(self.calls) == 1)}.get(
            quirk, body
        )
        return web.Response(
            body=body, content_type="text/html" if quirk == "html type" else "application/json"
        )

    def bid(self, request, imp):
        banner = imp.get("banner", {"w": 300, "h": 250} if self.quirk == "ignores media" else None)
        if banner is None:
            return None
        pmp = imp.get("pmp", {})
        deal = pmp["deals"][0] if pmp.get("private_auction") and self.quirk != "ignores pmp" else {}
        floor = round(imp.get("bidfloor", 0), 2) if self.quirk == "rounds floor" else imp.get("bidfloor", 0)
        if self.quirk == "one deal, at any floor":
            if deal.get("id") != "mine":
                return None
            deal = deal | {"bidfloor": 0}
        price = max(2.5, floor) if self.quirk in ("rounds floor", "meets floors") else 2.5
        allowed = {
            "floor": bool(deal) or price >= floor,
            "cur": self.currency in request.get("cur", [self.currency]),
            "size": any(
                (size.get("w"), size.get("h")) == (300, 250) for size in banner.get("format", [banner])
            ),
            "badv": "shop.example" not in request.get("badv", []),
            "bcat": "IAB22" not in request.get("bcat", []),
            "acat": "IAB22" in request.get("acat", ["IAB22"]),
            "bapp": "example.shop" not in request.get("bapp", []),
            "battr": 6 not in banner.get("battr", []),
            "wlang": "en" in request.get("wlang", ["en"]),
            "bseat": SEAT not in request.get("bseat", []),
            "wseat": SEAT in request.get("wseat", [SEAT]),
            "deal floor": price >= deal.get("bidfloor", 0),
            "deal wseat": SEAT in deal.get("wseat", [SEAT]),
            "deal wadomain": "shop.example" in deal.get("wadomain", ["shop.example"]),
        }
        if not all(fits or self.quirk == f"ignores {limit}" for limit, fits in allowed.items()):
            return None
        bid = CREATIVE | {"id": f"bid-{len(self.calls)}", "impid": imp["id"], "price": price}
        bid["adm"] = '<a href="http://shop.example"><img src="https://shop.example/ad.png"></a>'
        bid["nurl"] = self.origin + "/win?price=${AUCTION_PRICE}&id=${AUCTION_ID:B64}"
        return changed(bid | {"dealid": deal.get("id")}, BID_FAULTS.get(self.quirk, {}))
