"""A worker process: it bids and takes notices. Its only other connection is the socket to its supervisor."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from select import POLLIN, poll
from time import monotonic, time_ns
from typing import TYPE_CHECKING

from msgspec import Struct

from bidder.budget.reports import Report
from bidder.plan import Plan
from bidder.plan_check import check_plan
from bidder.seat import Seat
from bidder.service import Service
from bidder.serving import messages
from bidder.serving.messages import Adopt, Drain, Order, Prepare, Probe, Settled, Welcome
from bidder.strategies.outside import source_of
from exchange.http import loop
from exchange.http.reader import Limits
from exchange.http.server import Server
from exchange.openrtb.errors import InputError

if TYPE_CHECKING:
    from bidder.ctr.model import Model

REPORT_SECONDS = 0.25
# Holds expire, and an idle worker reports, once in this many turns.
TURNS_PER_TICK = 4
# The longest that a log's clock waits for the bank. After that the worker bids with what it has.
LONGEST_WAIT_SECONDS = 1.0
LAST_REPORT_SECONDS = 3.0


class Channel:
    """Blocks, which is brief: the supervisor always reads, and writes whole messages."""

    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self._poll = poll()
        self._poll.register(link, POLLIN)

    def has_message(self, within_seconds: float) -> bool:
        return bool(self._poll.poll(1000 * within_seconds))

    def send(self, message: Struct) -> None:
        try:
            self.link.sendall(messages.frame(message))
        except OSError:
            _exit_as_orphan()

    def receive(self) -> object:
        (length,) = messages.LENGTH.unpack(self._read(messages.LENGTH.size))
        return messages.decode_for_worker(self._read(length))

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            with suppress(OSError):
                if piece := self.link.recv(length - len(data)):
                    data += piece
                    continue
            _exit_as_orphan()
        return data


def _exit_as_orphan() -> None:
    """With no supervisor there is no bank to tell, and a successor needs the ports."""
    os._exit(1)


class Worker:
    def __init__(self, channel: Channel, welcome: Welcome) -> None:
        self._channel = channel
        self._welcome = welcome
        self._loop = asyncio.get_running_loop()
        self._seat = Seat(welcome.settings, welcome.enrolment, self, time_ns)
        fixed = welcome.settings.notice_url is not None
        self._service = Service(self._seat, welcome.origin, fixed, welcome.own_port)
        self._server = Server(self._service, Limits())
        self._orders: asyncio.Queue[Order] = asyncio.Queue()
        self._prepared: tuple[Plan, Model | None] = Plan(), None
        self._listening = False
        # The report that awaits its statement.
        self._sent: Report | None = None
        self._sent_at = 0.0
        self._asked = False
        self._settled = asyncio.Event()
        self._waits = 0
        self._stop_at: float | None = None
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        self._loop.add_reader(self._channel.link, self._read_if_ready)
        self._channel.link.setblocking(True)
        self._loop.add_signal_handler(signal.SIGTERM, self._drain, self._welcome.settings.drain_seconds)
        async with asyncio.TaskGroup() as tasks:
            obeying = tasks.create_task(self._obey())
            await self._keep_time()
            self._server.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flush(), LAST_REPORT_SECONDS)
            obeying.cancel()

    def ask(self) -> None:
        if not self._asked:
            self._asked = True
            self._loop.call_soon(self._report_if_asked)

    def wait(self) -> None:
        # A report that is already under way does not carry the present need, so it takes two turns.
        for _ in range(2 if self._sent else 1):
            self._report()
            while self._sent:
                left = self._sent_at + LONGEST_WAIT_SECONDS - monotonic()
                if left <= 0 or not self._channel.has_message(left):
                    self.ask()
                    return
                self._read()
        self._waits += 1

    async def _keep_time(self) -> None:
        turn, counts = 0, self._service.counts()
        while self._stop_at is None or (self._seat.ledger.holds and monotonic() < self._stop_at):
            turn += 1
            if not turn % TURNS_PER_TICK:
                self._seat.tick(monotonic())
            before, counts = counts, self._service.counts()
            if counts != before or not turn % TURNS_PER_TICK:
                self._report()
            with suppress(TimeoutError):
                async with asyncio.timeout(REPORT_SECONDS):
                    await self._stopping.wait()
            self._stopping.clear()

    def _report_if_asked(self) -> None:
        if self._asked:
            self._report()

    def _report(self) -> None:
        if self._sent is None:
            self._asked = False
            self._settled.clear()
            self._sent_at = monotonic()
            self._sent = self._seat.report(self._sent_at)
            self._channel.send(messages.Reporting(self._sent, self._vitals()))

    async def _flush(self) -> None:
        for _ in range(2 if self._sent else 1):
            self._report()
            await self._settled.wait()

    def _read_if_ready(self) -> None:
        # `wait` may have taken the message since the loop saw it.
        if self._channel.has_message(0):
            self._read()

    def _read(self) -> None:
        message = self._channel.receive()
        if isinstance(message, Settled) and self._sent:
            report, self._sent = self._sent, None
            self._seat.receive(report, message.statement)
            self._settled.set()
            self._loop.call_soon(self._report_if_asked)
        elif isinstance(message, Drain):
            self._drain(message.seconds)
        elif isinstance(message, Order):
            self._orders.put_nowait(message)

    async def _obey(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._carry_out(await self._orders.get()))

    async def _carry_out(self, order: Order) -> None:
        refusal = None
        if isinstance(order, Prepare):
            # A replay sends a plan each day, which must not bring in an edit halfway.
            if not self._seat.follows_log:
                source_of.cache_clear()
            try:
                self._prepared = await asyncio.to_thread(_prepare, order, self._seat.model)
            except InputError as error:
                source_of.cache_clear()
                refusal = str(error)
        elif isinstance(order, Adopt):
            await self._adopt()
        elif isinstance(order, Probe) and order.flush:
            await self._flush()
        self._channel.send(messages.Reply(order.number, self._vitals(), self._view(), refusal))

    async def _adopt(self) -> None:
        if self._stop_at is None:
            self._seat.adopt(*self._prepared)
        await self._flush()
        if not self._listening:
            self._listening = True
            # What start-up made stays for good, so the collector need not look at it again.
            gc.freeze()
            for descriptor in self._welcome.listener_fds:
                await self._server.listen(socket.socket(fileno=descriptor))

    def _drain(self, seconds: float) -> None:
        self._seat.drain()
        self._stop_at = monotonic() + seconds
        self._stopping.set()

    def _vitals(self) -> messages.Vitals:
        counts = self._service.counts() | {"lease_waits": self._waits}
        counts |= {f"refusals/{status}": count for status, count in self._server.refusals.items()}
        return messages.Vitals(counts, self._seat.ledger.total)

    def _view(self) -> messages.View:
        seat = self._seat
        bidding = self._listening and seat.pause is None
        held = sum(purse.held_nanos for purse in seat.ledger.purses.values() if purse.is_day)
        campaigns = [campaign.view(seat.now_ms) for campaign in seat.campaigns]
        return messages.View(seat.now_ms, seat.plan.version, bidding, seat.ledger.holds, held, campaigns)


def _prepare(order: Prepare, model: Model | None) -> tuple[Plan, Model | None]:
    check_plan(order.plan)
    if order.model is not None:
        # numba is a third of a worker's memory and start-up, and only a model needs it.
        from bidder.ctr.model import Model

        model = Model.from_bytes(order.model)
    return order.plan, model


async def _main(descriptor: int) -> None:
    channel = Channel(socket.socket(fileno=descriptor))
    welcome = channel.receive()
    if isinstance(welcome, Welcome):
        await Worker(channel, welcome).run()


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    # The usual soft limit of 1,024 open files is below the server's limit on connections.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * Limits().connections, hard)), hard))
    loop.run(_main(int(sys.argv[1])))
