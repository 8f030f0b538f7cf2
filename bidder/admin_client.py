"""The client of a seat's admin API."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import TypeVar

import aiohttp
import msgspec

from bidder.plan import Plan
from bidder.status import Change, Outdated, Status
from bidder.totals import ArmTotals
from exchange.openrtb.errors import InputError

Value = TypeVar("Value")
# A little longer than the bidder gives a change of plan.
_TIMEOUT = aiohttp.ClientTimeout(total=130, sock_connect=5)
# Together longer than a host takes to follow another's change.
MAX_ATTEMPTS, RETRY_SECONDS = 50, 0.1


class AdminError(InputError):
    """The bidder refused the call, or did not answer it."""


class BidderUnavailable(AdminError):
    """No answer, or none from its bank. The same call may work later."""


class AdminClient:
    """Each call makes its own connection, so there is nothing to close. Any may raise AdminError."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"}

    async def plan(self) -> Plan:
        return self._decode(await self._call("GET", "/plan"), Plan)

    async def change_plan(self, change: Callable[[Plan], Plan]) -> int:
        """Changes the plan in force, and starts again if someone else got in between."""
        for _ in range(MAX_ATTEMPTS):
            plan = await self.plan()
            if (changed := change(plan)) == plan:
                return plan.version
            with suppress(Outdated):
                return await self.push(changed, replaces=plan.version)
            await asyncio.sleep(RETRY_SECONDS)
        raise BidderUnavailable(f"{self.url}: its plan keeps changing")

    async def push(self, plan: Plan, model: bytes | None = None, replaces: int | None = None) -> int:
        """Returns once every worker bids with it.

        The result is the plan's version, or the next free one if that is not above the version in force.
        """
        answer = await self._call("PUT", "/plan", msgspec.json.encode(Change(plan, model, replaces)))
        return self._decode(answer, dict[str, int])["version"]

    async def totals(self) -> list[ArmTotals]:
        return self._decode(await self._call("GET", "/totals"), list[ArmTotals])

    async def status(self) -> Status:
        return self._decode(await self._call("GET", "/status"), Status)

    async def metrics(self) -> str:
        return (await self._call("GET", "/metrics")).decode()

    async def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        try:
            async with aiohttp.request(
                method,
                self.url + path,
                data=body and BytesIO(body),
                headers=self._headers,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise BidderUnavailable(
                f"{self.url}: {str(error) or 'no answer'}; is the bidder running?"
            ) from None
        if response.status == 200:
            return answer
        problem = f"{self.url}: {self._decode(answer, dict[str, str]).get('error', response.status)}"
        if response.status == 409:
            raise Outdated(problem)
        raise (BidderUnavailable if response.status >= 500 else AdminError)(problem)

    def _decode(self, answer: bytes, kind: type[Value]) -> Value:
        try:
            return msgspec.json.decode(answer, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise AdminError(f"{self.url} is not a bidlab admin API; give a bidder's admin port") from None
