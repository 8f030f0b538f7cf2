"""A seat's life: start the workers, open the admin port, and drain when told to stop.

As a program it is the child of `bidder.launch`. It reads a `Launch` from standard input, writes its
addresses to standard output, and stops when standard input closes, as it does however the parent ends.
"""

import asyncio
import logging
import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from select import select
from typing import Any

import msgspec

from bidder.serving import ports
from bidder.serving.supervisor import Supervisor
from bidder.settings import Addresses, BidderSettings, Launch
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_money

log = logging.getLogger(__name__)


async def serve(
    settings: BidderSettings,
    token: str | None,
    announce: Callable[[Addresses], None],
    lifeline: int | None = None,
    listener_fds: Sequence[int] = (),
) -> bool:
    """Runs until SIGTERM or SIGINT, which drain, or until the descriptor `lifeline` closes.

    Returns whether the books are all in the bank.
    """
    loop = asyncio.get_running_loop()
    # Its result is how long to drain.
    stopped: asyncio.Future[float] = loop.create_future()

    def stop(drain_seconds: float) -> None:
        if lifeline is not None:
            loop.remove_reader(lifeline)
        if not stopped.done():
            stopped.set_result(drain_seconds)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop, settings.drain_seconds)
    if lifeline is not None:
        loop.add_reader(lifeline, stop, 0.0)

    # Reserved before the bank is touched, so that a start that fails leaves the plan there alone.
    placeholder = ports.bind(settings.host, settings.admin_port)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    supervisor = Supervisor(settings, [socket.socket(fileno=each) for each in listener_fds])
    try:
        await supervisor.spawn_workers()
        # aiohttp takes as long to import as a worker takes to start, so the two overlap.
        from bidder.serving.admin import Admin
        from exchange.http.pages import serve_pages

        starting = asyncio.create_task(supervisor.start())
        either: list[asyncio.Future[Any]] = [starting, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not starting.done():
            starting.cancel()
            return True
        starting.result()
        placeholder.close()
        async with serve_pages(
            Admin(supervisor, token).app, settings.host, settings.admin_port
        ) as admin_port:
            announce(_addresses(supervisor, admin_port))
            await supervisor.drain(await stopped)
    finally:
        placeholder.close()
        await supervisor.close()
    if supervisor.bank_trouble and (lost := supervisor.unbanked).wins + lost.clicks:
        log.error(
            f"Stopped while cut off from the bank, so its books lack {lost.wins:,} wins, {lost.clicks:,}"
            f" clicks and a spend of {to_money(lost.spend_nanos):,.3f}. Their leases count as spent."
        )
        return False
    return True


def _addresses(supervisor: Supervisor, admin_port: int) -> Addresses:
    host = supervisor.settings.host
    shared, *own = (
        f"{ports.origin(host, ports.port_of(listener))}/bid"
        for listener in (supervisor.listener, *supervisor.notice_listeners)
    )
    return Addresses(shared, own or [shared], ports.origin(host, admin_port))


def _tell_parent(news: Addresses | str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), msgspec.json.encode(news) + b"\n")


def _main() -> int:
    logging.basicConfig(format="%(message)s")
    if not (line := sys.stdin.buffer.readline()):
        return 1
    try:
        launch = msgspec.json.decode(line, type=Launch)
        asyncio.run(
            serve(launch.settings, launch.token, _tell_parent, sys.stdin.fileno(), launch.listener_fds)
        )
    except (InputError, msgspec.ValidationError) as error:
        _tell_parent(str(error))
        return 2
    if launch.scratch and select([sys.stdin], [], [], 0)[0]:
        shutil.rmtree(launch.scratch, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
