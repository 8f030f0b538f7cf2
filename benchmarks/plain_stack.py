"""The baselines: a bidder and an exchange as one would first write them, on aiohttp and stock asyncio.

They keep no ledger, signatures or metrics, which only helps them.
"""

import asyncio
import sys
import time
from itertools import cycle
from pathlib import Path

import aiohttp
import msgspec
import orjson
from aiohttp import web

from exchange.http.pages import serve_pages
from exchange.openrtb.request import BidRequest

CONNECTIONS = 64
BASE_BID = 50
OUTSIDE_PRICE = 50


async def no_content(request: web.Request) -> web.Response:
    return web.Response(status=204)


def plain_bidder(model_file: str, booster_file: str):
    import xgboost

    from bidder.ctr.model import Model
    from bidder.plan import Creative

    model = Model.load(model_file)
    booster = xgboost.Booster({"nthread": 1}, model_file=booster_file)
    markup = Creative().markup

    async def bid(http: web.Request) -> web.Response:
        request = msgspec.convert(orjson.loads(await http.read()), BidRequest)
        imp = request.imp[0]
        pctr = float(booster.inplace_predict(model.feature_row(request, imp, request.ext.log_ms))[0])
        price = BASE_BID * pctr / model.avg_ctr
        if price < imp.bidfloor:
            return web.Response(status=204)
        notice = f"http://{http.host}/notice?id={request.id}"
        offer = {"id": request.id, "impid": imp.id, "price": price, "adm": markup}
        offer |= {"burl": notice + "&price=${AUCTION_PRICE}", "lurl": notice}
        answer = {"id": request.id, "cur": "CNY", "seatbid": [{"bid": [offer]}]}
        return web.Response(body=orjson.dumps(answer), content_type="application/json")

    return bid


async def serve(handler) -> None:
    app = web.Application()
    app.add_routes([web.post("/bid", handler), web.get("/notice", no_content)])
    async with serve_pages(app, "127.0.0.1", 0) as port:
        print(f"http://127.0.0.1:{port}/bid", flush=True)
        await asyncio.Event().wait()


async def auctions_per_second(url: str, requests_file: str, seconds: float) -> float:
    bodies = cycle(Path(requests_file).read_bytes().splitlines())
    done = 0

    async def sell(session: aiohttp.ClientSession) -> None:
        nonlocal done
        while time.perf_counter() < started + seconds:
            async with session.post(url, data=next(bodies)) as response:
                answer = await response.read()
            if response.status == 200:
                bid = orjson.loads(answer)["seatbid"][0]["bid"][0]
                notice = bid["burl" if bid["price"] >= OUTSIDE_PRICE else "lurl"]
                async with session.get(notice.replace("${AUCTION_PRICE}", str(OUTSIDE_PRICE))):
                    pass
            done += 1

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        started = time.perf_counter()
        await asyncio.gather(*(sell(session) for _ in range(CONNECTIONS)))
        return done / (time.perf_counter() - started)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["bidder", model_file, booster_file]:
            asyncio.run(serve(plain_bidder(model_file, booster_file)))
        case ["no-content"]:
            asyncio.run(serve(no_content))
        case ["exchange", url, requests_file, seconds]:
            print(asyncio.run(auctions_per_second(url, requests_file, float(seconds))))
