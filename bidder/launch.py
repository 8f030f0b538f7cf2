"""Starts a seat as a child process that cannot outlive its parent."""

import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Self

import msgspec
from msgspec.structs import replace

from bidder.serving import ports
from bidder.settings import TEMPORARY_BANK, Addresses, BidderSettings, Launch
from exchange.openrtb.errors import InputError

_EXIT_SECONDS = 10


class RunningBidder:
    """It keeps the seat's listening sockets, so that while the seat restarts its requests wait, not fail."""

    def __init__(self, settings: BidderSettings) -> None:
        self.token = secrets.token_urlsafe(24)
        self._lock = Lock()
        self._stopped = False
        with ExitStack() as stack:
            listeners = [ports.bind(settings.host, settings.port), *ports.notice_listeners(settings, [])]
            descriptors = [stack.enter_context(listener).fileno() for listener in listeners]
            scratch = None
            if settings.bank == TEMPORARY_BANK:
                scratch = mkdtemp(prefix="bidlab-bank-")
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
                settings = replace(settings, bank=str(Path(scratch, "bank.sqlite")))
            self._launch = Launch(settings, self.token, descriptors, scratch)
            self.process, addresses = _start(self._launch)
            self._belongings = stack.pop_all()
        # The port that all workers share, and a URL for each.
        self.bid_url, self.bid_urls = addresses.bid_url, addresses.worker_urls
        self.admin_url = addresses.admin_url

    @property
    def pid(self) -> int:
        """The supervisor's. The admin API's status has the workers'."""
        return self.process.pid

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def restart(self) -> None:
        """Starts the seat again on the same ports, token and bank, killing it first if it still runs."""
        with self._lock:
            if not self._stopped:
                self.process.kill()
                _stop(self.process)
                admin_port = int(self.admin_url.rpartition(":")[2])
                settings = replace(self._launch.settings, admin_port=admin_port)
                self.process, _ = _start(replace(self._launch, settings=settings))

    def stop(self) -> None:
        """The books are written to the bank, but notices still to come are not waited for."""
        with self._lock, self._belongings:
            self._stopped = True
            _stop(self.process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_bidder(settings: BidderSettings) -> RunningBidder:
    """Returns once every worker bids. To start several seats at once, call it from threads."""
    return RunningBidder(settings)


def _start(launch: Launch) -> tuple[subprocess.Popen[bytes], Addresses]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "bidder.serving.serve"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=launch.listener_fds,
        # Ctrl-C is for the parent, which may still want the books.
        process_group=0,
    )
    try:
        assert process.stdin
        assert process.stdout
        process.stdin.write(msgspec.json.encode(launch) + b"\n")
        process.stdin.flush()
        line = process.stdout.readline() or b'"it ended before it was ready"'
        news = msgspec.json.decode(line, type=Addresses | str)
        if isinstance(news, str):
            raise InputError(f"seat {launch.settings.seat}: {news}")
    except BaseException:
        _stop(process)
        raise
    return process, news


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        with suppress(OSError):
            if process.stdin:
                process.stdin.close()
        try:
            process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
