"""A bidder's memory over ten minutes of synthetic traffic, with its notices and with none at all."""

import asyncio
from pathlib import Path
from time import monotonic

import psutil

from benchmarks.figures import Figure
from benchmarks.workload import DAY_ROWS, SEED, workload
from bidder.admin_client import AdminClient
from bidder.launch import start_bidder
from bidder.plan import Campaign, Plan
from bidder.settings import BidderSettings
from exchange.auction import Exchange
from exchange.faults import Faults
from exchange.http import loop
from exchange.openrtb.money import MAX_BUDGET
from replay.live.bidders import endpoint_of
from replay.logs.generator import synthetic_day
from replay.logs.lots import lots_of

SECONDS = 600
AUCTIONS_PER_SECOND = 2000


async def soak(name: str, faults: Faults, settings: BidderSettings, table) -> list[Figure]:
    with await asyncio.to_thread(start_bidder, settings) as bidder:
        admin = AdminClient(bidder.admin_url, bidder.token)
        processes = [psutil.Process(pid) for pid in (bidder.pid, *(await admin.status()).worker_pids)]
        megabytes, start = [], monotonic()
        async with Exchange({settings.seat: endpoint_of(bidder)}, tmax_ms=1000, faults=faults) as exchange:
            while (elapsed := monotonic() - start) < SECONDS:
                rows = table.slice(exchange.auctions % table.height, AUCTIONS_PER_SECOND)
                await exchange.play(lots_of(rows, exchange.auctions), in_flight=256)
                await admin.metrics()
                megabytes.append(sum(process.memory_info().rss for process in processes) / 1e6)
                await asyncio.sleep(start + elapsed + 1 - monotonic())
        status = await admin.status()
    # By the second third, holds have begun to expire and the model's caches are full.
    third = len(megabytes) // 3
    growth = max(megabytes[-third:]) / max(megabytes[third:-third])
    return [
        Figure(f"{name}: bids", status.bids, ""),
        Figure(f"{name}: holds at the end", status.holds, ""),
        Figure(f"{name}: peak of supervisor and worker", max(megabytes), "MB", at_most=300),
        Figure(f"{name}: peak of the last third over the middle", growth, "x", at_most=1.02),
    ]


def measure(scratch: Path) -> list[Figure]:
    plan = Plan(campaigns=(Campaign(budget=MAX_BUDGET),))
    settings = BidderSettings(plan=plan, model=str(workload(scratch).model))
    table = synthetic_day(2, rows=DAY_ROWS, seed=SEED)

    async def both() -> list[list[Figure]]:
        cases = {"with notices": Faults(), "without notices": Faults(lose=1)}
        return await asyncio.gather(*(soak(name, faults, settings, table) for name, faults in cases.items()))

    return [figure for figures in loop.run(both()) for figure in figures]
