"""One stable address for a run: `/metrics` for Prometheus, and the live page at `/`."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files

import aiohttp
import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from exchange.http.pages import serve_pages
from replay.report.page import content, document
from replay.watch.gather import gather
from replay.watch.history import History
from replay.watch.live_page import live_page
from replay.watch.readings import Reading

# Between readings. They take time from the auctions, so they are rarer while nobody has the page open.
WATCHED_SECONDS = 0.5
UNWATCHED_SECONDS = 3.0


@asynccontextmanager
async def serve_watch(
    registry: CollectorRegistry, admin_urls: Sequence[str], host: str, port: int, notes: Sequence[str] = ()
) -> AsyncIterator[int]:
    """Serves `registry` merged with the metrics of the bidders at `admin_urls`. Yields the port in use.

    The live page shows `notes`, such as that the log is synthetic.
    """
    history = History()
    started = time.monotonic()
    reading = asyncio.Lock()

    async def catch_up(seconds: float) -> None:
        """Takes a reading, unless the last is younger than that. Many viewers then cost as much as one."""
        async with reading:
            if history.age(time.monotonic() - started) >= seconds:
                gathered = await gather(registry, admin_urls, session)
                history.add(time.monotonic() - started, Reading(gathered.families))

    async def keep_reading() -> None:
        while True:
            await catch_up(UNWATCHED_SECONDS / 2)
            await asyncio.sleep(UNWATCHED_SECONDS)

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(await gather(registry, admin_urls, session))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def page(_: web.Request) -> web.Response:
        await catch_up(WATCHED_SECONDS)
        script = (files("replay.watch") / "live.js").read_text()
        return web.Response(body=document(live_page(history, notes), script), content_type="text/html")

    async def update(_: web.Request) -> web.Response:
        await catch_up(WATCHED_SECONDS)
        body = msgspec.json.encode(content(live_page(history, notes)))
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.add_routes([web.get("/", page), web.get("/live.json", update), web.get("/metrics", metrics)])
    async with aiohttp.ClientSession() as session, serve_pages(app, host, port) as bound_port:
        reader = asyncio.create_task(keep_reading())
        try:
            yield bound_port
        finally:
            reader.cancel()
            with suppress(asyncio.CancelledError):
                await reader
