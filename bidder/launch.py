"""Starts a seat as a child process that cannot outlive its parent."""

import secrets
import subprocess
import sys
from contextlib import suppress
from typing import Self

import msgspec

from bidder.settings import Addresses, BidderSettings
from exchange.openrtb.errors import InputError

_EXIT_SECONDS = 10


class RunningBidder:
    def __init__(self, process: subprocess.Popen[bytes], addresses: Addresses, token: str) -> None:
        self.process = process
        # The supervisor's. The admin API's status has the workers'.
        self.pid = process.pid
        # The port that all workers share, and a URL for each.
        self.bid_url = addresses.bid_url
        self.bid_urls = addresses.worker_urls
        self.admin_url = addresses.admin_url
        self.token = token

    def stop(self) -> None:
        """The books are written to the bank, but notices still to come are not waited for."""
        _stop(self.process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_bidder(settings: BidderSettings) -> RunningBidder:
    """Returns once every worker bids. To start several seats at once, call it from threads."""
    token = secrets.token_urlsafe(24)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "bidder.serving.serve"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C is for the parent, which may still want the books.
        process_group=0,
    )
    try:
        assert process.stdin
        assert process.stdout
        process.stdin.write(msgspec.json.encode((settings, token)) + b"\n")
        process.stdin.flush()
        line = process.stdout.readline() or b'"it ended before it was ready"'
        news = msgspec.json.decode(line, type=Addresses | str)
        if isinstance(news, str):
            raise InputError(f"seat {settings.seat}: {news}")
    except BaseException:
        _stop(process)
        raise
    return RunningBidder(process, news, token)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        with suppress(OSError):
            if process.stdin:
                process.stdin.close()
        try:
            process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
