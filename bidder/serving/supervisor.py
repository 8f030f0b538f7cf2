"""Keeps a seat's workers running on one plan, and carries their reports to the bank.

Only this process talks to the bank, on one thread, so a slow disk or network never holds up a bid.
"""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic, time
from typing import TypeVar
from urllib.parse import quote

from msgspec.structs import replace

from bidder.budget.bank import Bank
from bidder.budget.reports import Report, Statement, Tally
from bidder.budget.stores import BankError, open_store
from bidder.plan import Plan
from bidder.plan_check import check_files, strategy_files
from bidder.serving import plans, ports
from bidder.serving.handle import WorkerGone, WorkerHandle
from bidder.serving.messages import Adopt, Drain, Order, Prepare, Probe, Welcome
from bidder.settings import BidderSettings
from bidder.status import Change
from bidder.totals import ArmTotals
from exchange.openrtb.errors import InputError

log = logging.getLogger(__name__)

Result = TypeVar("Result")
RETRY_SECONDS = 0.1
FOLLOW_SECONDS = 0.25
# A worker that keeps dying is restarted no faster than this, since each death can strand a lease.
RESTART_SECONDS = 1.0
EXIT_SECONDS = 4.0


class Supervisor:
    def __init__(self, settings: BidderSettings, inherited: list[socket.socket]) -> None:
        self.settings = settings
        self.listener = inherited[0] if inherited else ports.bind(settings.host, settings.port)
        port = ports.port_of(self.listener)
        address = settings.bank
        if not address:
            address = str(Path("bidlab-bank", f"{quote(settings.seat, '')}-{port}.sqlite"))
            log.info("The day's spend and the plan are kept in %s.", address)
        with _opening_bank():
            store = open_store(address, settings.account or settings.seat)
            self.bank = Bank(store, f"{socket.gethostname()}/{settings.host}:{port}")
            self.notice_listeners = inherited[1:] or ports.notice_listeners(
                settings, self.bank.node.notice_ports
            )
            self.bank.keep_notice_ports([ports.port_of(listener) for listener in self.notice_listeners])
            self.edition, self._model = plans.fetch(self.bank)
        self.workers: dict[int, WorkerHandle] = {}
        # The figures of workers that are gone, and this host's money before this start.
        self.past_counts: Counter[str] = Counter()
        self.past_total = self.bank.node.total
        # Why the last call to the bank failed, if it did.
        self.bank_trouble: str | None = None
        self._files = {*settings.strategy_files, *strategy_files(settings.plan or Plan())}
        self._bank_thread = ThreadPoolExecutor(1, "bank")
        # Held while the plan changes or a worker joins, so that none misses a change.
        self._changing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def spawn_workers(self) -> None:
        with _opening_bank():
            for position in range(self.settings.workers):
                self.workers[position] = await self._spawn(position)

    async def start(self) -> None:
        """Returns when the workers are bidding."""
        stored = self.edition
        try:
            with _opening_bank():
                await self._change(Change(model=_read_model(self.settings.model)), starting=True)
        except WorkerGone:
            raise InputError("the workers died while starting; see the lines above") from None
        # A run gives its seats new accounts, so spend in one of those is from before a crash.
        if self.settings.clock == "log" and self.past_total.wins and not self.settings.account:
            log.warning(
                "This bank has spend from an earlier replay. To replay those dates, name a new --bank."
            )
        if not stored.revision:
            log.info("The bank is new to seat %s, so nothing counts as spent yet.", self.settings.seat)
        elif stored.plan.campaigns == self.edition.plan.campaigns:
            log.info("Going on with the bank's plan (%s). A new --bank starts afresh.", plans.gist(stored))
        else:
            now, before = plans.gist(self.edition), plans.gist(stored)
            log.warning("The flags replace the bank's plan (%s) with theirs (%s).", before, now)
        self._tasks = [asyncio.create_task(self._keep(position)) for position in self.workers]
        self._tasks.append(asyncio.create_task(self._follow_bank()))

    async def drain(self, seconds: float) -> None:
        for task in self._tasks:
            task.cancel()
        for worker in self.workers.values():
            worker.send(Drain(seconds))
        if self.workers:
            finishing = [worker.finished for worker in self.workers.values()]
            await asyncio.wait(finishing, timeout=seconds + EXIT_SECONDS)
        for worker in self.workers.values():
            worker.kill()
            await worker.process.wait()

    @property
    def unbanked(self) -> Tally:
        """What this host's workers have booked and the bank has not."""
        booked = sum((worker.vitals.total for worker in self.workers.values()), self.past_total)
        return booked - self.bank.node.total

    async def close(self) -> None:
        # After a failed start, this gives the first leases back.
        if any(worker.process.returncode is None for worker in self.workers.values()):
            await self.drain(0)
        for worker in self.workers.values():
            worker.finished.cancel()
        await asyncio.get_running_loop().run_in_executor(self._bank_thread, self.bank.store.close)

    async def push(self, change: Change) -> int:
        """Returns the plan's version once it is in the bank and every worker bids with it."""
        while True:
            async with self._changing:
                with suppress(WorkerGone):
                    await self._change(change, starting=False)
                    log.info("The plan is now: %s.", plans.gist(self.edition))
                    return self.edition.plan.version
            await asyncio.sleep(RESTART_SECONDS)

    async def probe(self, flush: bool) -> None:
        """Brings each worker's figures up to now, and with `flush` the bank's as well."""
        await self._order_all(lambda: Probe(flush))

    async def totals(self) -> list[ArmTotals]:
        await self.probe(flush=True)
        return await self._at_bank(self.bank.totals)

    async def _change(self, change: Change, starting: bool) -> None:
        """Every worker checks the change before any takes it, so a bad one alters nothing."""
        while True:
            current, newer_model = await self._at_bank(lambda: plans.fetch(self.bank, self.edition))
            if starting:
                edition = plans.revise_at_start(current, self.settings, change.model)
            else:
                edition = plans.revise(current, change)
            new_model = None if edition.model_digest == current.model_digest else change.model
            check_files(edition.plan, self._files)
            known = newer_model or (self._model if starting else None)
            load = known if new_model is None else new_model
            if not await self._order_all(partial(Prepare, edition.plan, load)):
                raise WorkerGone("no worker is alive to check the plan")
            if await self._at_bank(partial(plans.publish, self.bank, current, edition, new_model)):
                break
        self.edition, self._model = edition, load or self._model
        await self._order_all(Adopt)

    async def _follow_bank(self) -> None:
        """Takes up a plan that came to the seat through another host."""
        tried = self.edition.revision
        while True:
            await asyncio.sleep(FOLLOW_SECONDS)
            if (revision := self.bank.revision) > max(tried, self.edition.revision):
                try:
                    await self.push(Change())
                except BankError:
                    continue
                except InputError as error:
                    log.error("Keeping the old plan, since the one in the bank is refused here: %s", error)
                tried = revision

    async def _keep(self, position: int) -> None:
        started = 0.0
        while True:
            worker = self.workers[position]
            await asyncio.shield(worker.finished)
            log.warning("Worker %d ended with status %s. Restarting it.", position, worker.process.returncode)
            await asyncio.sleep(started + RESTART_SECONDS - monotonic())
            started = monotonic()
            while not await self._replace(position):
                await asyncio.sleep(RETRY_SECONDS)

    async def _replace(self, position: int) -> bool:
        async with self._changing:
            try:
                successor = await self._spawn(position)
            except BankError:
                return False
            self.past_counts.update(self.workers[position].vitals.counts | {"restarts": 1})
            self.past_total += self.workers[position].vitals.total
            self.workers[position] = successor
            try:
                with suppress(WorkerGone):
                    await successor.order(Prepare(self.edition.plan, self._model))
                    await successor.order(Adopt())
            except InputError as error:
                log.error("Worker %d cannot start: %s", position, error)
                successor.kill()
            return True

    async def _spawn(self, position: int) -> WorkerHandle:
        listeners = [self.listener, *self.notice_listeners[position : position + 1]]
        port, url = ports.port_of(listeners[-1]), self.settings.notice_url
        welcome = Welcome(
            replace(self.settings, plan=None, bank=None),
            await self._at_bank(lambda: self.bank.enrol(position, time())),
            [listener.fileno() for listener in listeners],
            url.replace("{port}", str(port)) if url else ports.origin(self.settings.host, port),
            port if self.notice_listeners else None,
        )
        return await WorkerHandle.start(welcome, self._settle)

    async def _order_all(self, make: Callable[[], Order]) -> bool:
        """Whether any obeyed. A dead worker is passed over: its successor starts from the plan in force."""
        orders = (worker.order(make()) for worker in self.workers.values())
        outcomes = await asyncio.gather(*orders, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException) and not isinstance(outcome, WorkerGone):
                raise outcome
        return None in outcomes

    async def _settle(self, report: Report) -> Statement:
        while True:
            with suppress(BankError):
                return await self._at_bank(lambda: self.bank.settle(report, time()))
            await asyncio.sleep(RETRY_SECONDS)

    async def _at_bank(self, call: Callable[[], Result]) -> Result:
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._bank_thread, call)
        except BankError as error:
            if self.bank_trouble is None:
                log.warning("Cut off from the bank (%s). Workers stop when their leases are spent.", error)
            self.bank_trouble = str(error)
            raise
        if self.bank_trouble is not None:
            log.warning("The bank is back.")
        self.bank_trouble = None
        return result


@contextmanager
def _opening_bank() -> Iterator[None]:
    try:
        yield
    except BankError as error:
        raise InputError(f"cannot open the bank: {error}; check --bank") from None


def _read_model(path: str | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; pass a file made by `bidlab train`") from None
