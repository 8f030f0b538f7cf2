"""The replicas of one seat, seen through their admin APIs as one bidder."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from bidder.admin_client import AdminClient, BidderUnavailable
from bidder.plan import Plan
from bidder.status import Status
from bidder.totals import ArmTotals
from exchange.http.loop import run
from exchange.openrtb.errors import InputError

Value = TypeVar("Value")

READY_SECONDS = 15


class Replicas:
    """Calls raise BidderUnavailable if a replica that they need is down, and InputError if one refuses."""

    def __init__(self, urls: Sequence[str], token: str) -> None:
        self._all = [AdminClient(url, token) for url in dict.fromkeys(url.rstrip("/") for url in urls)]
        statuses = self.wait_until_ready()
        self.seat, self.clock = statuses[0].seat, statuses[0].clock
        for client, status in zip(self._all, statuses, strict=True):
            if (status.seat, status.clock) != (self.seat, self.clock):
                raise InputError(
                    f"{client.url} is seat {status.seat!r} on the {status.clock} clock, "
                    f"and the first is {self.seat!r} on the {self.clock} clock; give replicas of one seat"
                )
        # Replicas that share a bank share a plan and books, so any that is up speaks for them all.
        by_bank: dict[str, list[AdminClient]] = {}
        for client, status in zip(self._all, statuses, strict=True):
            by_bank.setdefault(status.bank, []).append(client)
        self.banks = list(by_bank.values())

    def wait_until_ready(self) -> list[Status]:
        deadline = time.monotonic() + READY_SECONDS
        while True:
            try:
                return self.statuses()
            except BidderUnavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.25)

    def statuses(self) -> list[Status]:
        statuses = _ask([[client] for client in self._all], AdminClient.status)
        for client, status in zip(self._all, statuses, strict=True):
            if status.trouble:
                raise BidderUnavailable(f"{client.url} is not ready: {status.trouble}")
        return statuses

    def plans(self) -> list[Plan]:
        return _ask(self.banks, AdminClient.plan)

    def change_plans(self, change: Callable[[Plan], Plan]) -> None:
        """Changes the plan in force, so that what an operator has changed meanwhile stays."""
        _ask(self.banks, lambda client: client.change_plan(change))

    def totals(self) -> list[ArmTotals]:
        return [row for rows in _ask(self.banks, AdminClient.totals) for row in rows]


def _ask(groups: Sequence[list[AdminClient]], call: Callable[[AdminClient], Awaitable[Value]]) -> list[Value]:
    """One answer from each group."""

    async def ask_one(group: list[AdminClient]) -> Value:
        for client in group[:-1]:
            with suppress(BidderUnavailable):
                return await call(client)
        return await call(group[-1])

    async def ask_all() -> list[Value]:
        tasks = [asyncio.ensure_future(ask_one(group)) for group in groups]
        # One replica's failure must not cut short what the others are told.
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    return run(ask_all())
