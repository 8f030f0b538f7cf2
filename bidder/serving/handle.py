"""The supervisor's end of one worker process."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Self

from msgspec import Struct

from bidder.budget.reports import Report, Statement, Tally
from bidder.serving import messages
from bidder.serving.messages import Order, Probe, Reply, Reporting, Vitals, Welcome
from bidder.settings import PASSWORD_VARIABLE, TOKEN_VARIABLE
from exchange.openrtb.errors import InputError

log = logging.getLogger(__name__)

# A worker reports at least once a second, and answers each probe.
SILENT_SECONDS = 3.0


class WorkerGone(Exception):
    pass


def _environment() -> dict[str, str]:
    """A worker has no use for our secrets, nor for numpy's pool of threads."""
    kept = {
        name: value for name, value in os.environ.items() if name not in (TOKEN_VARIABLE, PASSWORD_VARIABLE)
    }
    return kept | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class WorkerHandle:
    def __init__(self, process: asyncio.subprocess.Process, writer: asyncio.StreamWriter) -> None:
        self.process = process
        self.vitals = Vitals({}, Tally())
        self.view: messages.View | None = None
        self._writer = writer
        self._numbers = count(1)
        self._awaited: dict[int, asyncio.Future[Reply]] = {}
        self._settling: asyncio.Task[None] | None = None
        self._gone = False
        self._heard_at = monotonic()
        # Ends once the process has, and its last report is in the bank.
        self.finished: asyncio.Task[None]
        self._watching: asyncio.Task[None]

    @classmethod
    async def start(cls, welcome: Welcome, settle: Callable[[Report], Awaitable[Statement]]) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "bidder.serving.worker", str(theirs.fileno())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno(), *welcome.listener_fds],
                env=_environment(),
                # Ctrl-C is for the supervisor, which then drains its workers.
                process_group=0,
            )
        reader, writer = await asyncio.open_connection(sock=ours)
        handle = cls(process, writer)
        handle.finished = asyncio.create_task(handle._listen(reader, settle))
        handle._watching = asyncio.create_task(handle._watch(welcome.settings.hung_seconds))
        handle.send(welcome)
        return handle

    @property
    def is_bidding(self) -> bool:
        return self.view is not None and self.view.bidding and monotonic() - self._heard_at < SILENT_SECONDS

    def send(self, message: Struct) -> None:
        if not self._gone and not self._writer.is_closing():
            self._writer.write(messages.frame(message))

    async def order(self, order: Order) -> None:
        """Raises InputError if the worker refuses, and WorkerGone if it dies first."""
        if self._gone:
            raise WorkerGone
        number = order.number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        self.send(order)
        try:
            reply = await self._awaited[number]
        finally:
            del self._awaited[number]
        if reply.refusal is not None:
            raise InputError(reply.refusal)

    async def _watch(self, hung_seconds: int) -> None:
        """Kills a worker that has stopped answering."""
        # Counted in turns and not by the clock, so that a pause of this process is not held against it.
        silent_turns, heard_at = 0, self._heard_at
        while not self.finished.done():
            await asyncio.wait([self.finished], timeout=1)
            silent_turns, heard_at = silent_turns + 1 if self._heard_at == heard_at else 0, self._heard_at
            if silent_turns == hung_seconds and not self._gone:
                log.warning("A worker has not answered for %d s, and is being killed.", hung_seconds)
                self.kill()
            elif silent_turns == 1:
                # A worker that waits for the bank has nothing to report.
                self.send(Probe(flush=False))

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()

    async def _listen(
        self, reader: asyncio.StreamReader, settle: Callable[[Report], Awaitable[Statement]]
    ) -> None:
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                (length,) = messages.LENGTH.unpack(await reader.readexactly(messages.LENGTH.size))
                message = messages.decode_for_supervisor(await reader.readexactly(length))
                self.vitals, self._heard_at = message.vitals, monotonic()
                if isinstance(message, Reporting):
                    self._settling = asyncio.create_task(self._relay(settle(message.report)))
                    continue
                self.view = message.view
                if (future := self._awaited.get(message.number)) and not future.done():
                    future.set_result(message)
        self._gone, self.view = True, None
        self._writer.close()
        for future in self._awaited.values():
            if not future.done():
                future.set_exception(WorkerGone())
        await self.process.wait()
        if self._settling:
            await self._settling

    async def _relay(self, statement: Awaitable[Statement]) -> None:
        self.send(messages.Settled(await statement))
