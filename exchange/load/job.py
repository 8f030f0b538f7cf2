"""One process's part of a load test: warm up, wait for the start, and send its shard."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from exchange import books
from exchange.auction import Exchange
from exchange.endpoint import Endpoint
from exchange.http import loop
from exchange.load.generator import Generator
from exchange.load.schedule import Schedule, Shard, send_times
from exchange.load.tally import Tally, read_batches
from exchange.load.traffic import Traffic

PROGRESS_SECONDS = 0.1


class Progress(NamedTuple):
    """Requests that have ended, warm-up included."""

    finished: int = 0
    bids: int = 0
    late: int = 0
    failed: int = 0


# Returns whether to go on.
Reporter = Callable[[Progress], bool]


@dataclass(frozen=True)
class Job:
    endpoint: Endpoint
    traffic: Traffic
    schedule: Schedule
    shard: Shard
    tmax_ms: float
    warmup_seconds: float
    records: Path


def run_job(job: Job, wait_for_start: Callable[[], object], report: Reporter) -> Tally:
    _allow_many_sockets(2 * job.endpoint.connections)
    # A collection that walks the prepared requests would delay a send by milliseconds.
    gc.freeze()
    try:
        tally = loop.run(_send(job, wait_for_start, report))
    finally:
        gc.unfreeze()
    return sum(map(Tally.of_batch, read_batches(job.records)), tally)


async def _send(job: Job, wait_for_start: Callable[[], object], report: Reporter) -> Tally:
    async with Exchange({"bidder": job.endpoint}, tmax_ms=job.tmax_ms, benching=False) as exchange:
        (seat,) = exchange.seats

        async def send(generator: Generator) -> None:
            reporting = asyncio.create_task(keep_reporting(generator))
            await generator.run()
            reporting.cancel()

        async def keep_reporting(generator: Generator) -> None:
            answers = seat.books.answers
            while True:
                failed = answers[books.INVALID] + answers[books.HTTP_ERROR] + answers[books.CONNECTION_ERROR]
                if not report(Progress(exchange.auctions, answers[books.BID], answers[books.LATE], failed)):
                    generator.stop()
                await asyncio.sleep(PROGRESS_SECONDS)

        def tally() -> Tally:
            return Tally.of_books(seat.books, sum(route.pool.resent for route in seat.routes))

        if job.warmup_seconds:
            with TemporaryFile() as discarded:
                warmup = replace(job.schedule, seconds=job.warmup_seconds, ramp_to=None)
                await send(_generator(job, exchange, warmup, discarded))
        seat.books.examples.clear()
        before = tally()
        with job.records.open("wb") as records:
            generator = _generator(job, exchange, job.schedule, records)
            wait_for_start()
            started_at = time.time()
            await send(generator)
        return replace(tally().since(before), started_at=started_at)


def _generator(job: Job, exchange: Exchange, schedule: Schedule, records: BinaryIO) -> Generator:
    job.traffic.start_afresh()
    times = send_times(schedule, job.shard, [lot.time_ms for lot in job.traffic.lots])
    return Generator(exchange, job.traffic, times, records)


def _allow_many_sockets(sockets: int) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = sockets + 1024 if hard == resource.RLIM_INFINITY else min(sockets + 1024, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
