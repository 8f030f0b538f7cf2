"""The admin port. Metrics and health are open; the rest needs the token, and without one does not exist."""

import asyncio
from contextlib import suppress
from hmac import compare_digest

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, generate_latest

from bidder.budget.stores import BankError
from bidder.plan_check import decode_plan
from bidder.serving.figures import status_of, trouble_of
from bidder.serving.metrics import BidderCollector
from bidder.serving.supervisor import Supervisor
from bidder.status import Change, Outdated
from exchange.openrtb.errors import InputError

MAX_BODY_BYTES = 128 * 1024 * 1024
OPEN_PATHS = ("/metrics", "/healthz", "/livez")
PROBE_SECONDS = 1.0
TOTALS_SECONDS = 10.0
PUSH_SECONDS = 120.0


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


class Admin:
    def __init__(self, supervisor: Supervisor, token: str | None) -> None:
        self._supervisor = supervisor
        self._token = token
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(BidderCollector(supervisor))
        self._pushes: set[asyncio.Task[int]] = set()
        self.app = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        self.app.add_routes(
            [
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._health),
                web.get("/livez", self._alive),
            ]
        )
        if token:
            self.app.add_routes(
                [
                    web.get("/status", self._status),
                    web.get("/totals", self._totals),
                    web.get("/plan", self._plan),
                    web.put("/plan", self._push),
                ]
            )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in OPEN_PATHS and not self._admits(request):
            if not self._token:
                return _json(
                    {"error": "there is no admin API; start the bidder with BIDLAB_ADMIN_TOKEN"}, 404
                )
            response = _json({"error": "send the admin token as `Authorization: Bearer TOKEN`"}, 401)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        try:
            return await handler(request)
        except Outdated as error:
            return _json({"error": str(error)}, 409)
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except (BankError, TimeoutError) as error:
            return _json({"error": f"the bank or a worker did not answer. {error}".strip()}, 503)

    def _admits(self, request: web.Request) -> bool:
        given, wanted = request.headers.get("Authorization", ""), f"Bearer {self._token}"
        return bool(self._token) and compare_digest(
            given.encode(errors="surrogateescape"), wanted.encode(errors="surrogateescape")
        )

    async def _refresh(self, flush: bool) -> None:
        """With the bank or a worker stuck, the last figures are better than none."""
        with suppress(TimeoutError):
            flush = flush and self._supervisor.bank_trouble is None
            await asyncio.wait_for(self._supervisor.probe(flush), PROBE_SECONDS)

    async def _metrics(self, request: web.Request) -> web.Response:
        await self._refresh(flush=True)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(self._registry), headers=headers)

    async def _health(self, request: web.Request) -> web.Response:
        await self._refresh(flush=False)
        trouble = trouble_of(self._supervisor)
        # The detail can name the bank's address, and this page is open.
        return _json(
            {"ready": not trouble, "trouble": trouble and trouble.partition(":")[0]}, 503 if trouble else 200
        )

    async def _alive(self, request: web.Request) -> web.Response:
        return _json({"alive": True})

    async def _status(self, request: web.Request) -> web.Response:
        await self._refresh(flush=True)
        return _json(status_of(self._supervisor))

    async def _totals(self, request: web.Request) -> web.Response:
        return _json(await asyncio.wait_for(self._supervisor.totals(), TOTALS_SECONDS))

    async def _plan(self, request: web.Request) -> web.Response:
        return _json(self._supervisor.edition.plan)

    async def _push(self, request: web.Request) -> web.Response:
        try:
            body = msgspec.json.decode(await request.read())
            if not (isinstance(body, dict) and body.keys() & {"plan", "model"}):
                body = {"plan": body}
            if body.get("plan") is not None:
                body["plan"] = decode_plan(body["plan"], "the plan")
            change = msgspec.convert(body, Change)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"the plan: {error}") from None
        # A change that is half made goes on to its end, whatever becomes of this request.
        push = asyncio.create_task(self._supervisor.push(change))
        self._pushes.add(push)
        push.add_done_callback(self._pushes.discard)
        return _json({"version": await asyncio.wait_for(asyncio.shield(push), PUSH_SECONDS)})
