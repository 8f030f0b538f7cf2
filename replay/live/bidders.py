"""Starts a bidder process for each of a market's own seats."""

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from secrets import token_hex

from bidder.launch import RunningBidder, start_bidder
from bidder.settings import TEMPORARY_BANK, BidderSettings
from exchange.endpoint import Endpoint
from exchange.openrtb.errors import InputError
from replay.market import Market

WATCH_SECONDS = 0.1

logger = logging.getLogger(__name__)


def start_bidders(market: Market, stack: ExitStack) -> dict[str, RunningBidder]:
    """They start side by side, and stop when `stack` closes, also if one of them fails to start."""
    seats = {seat.name: seat.workers or 1 for seat in market.scenario.seats if seat.name in market.plans}

    def start(name: str) -> RunningBidder:
        return stack.enter_context(start_bidder(_settings(market, name, seats[name])))

    with ThreadPoolExecutor(max(len(seats), 1)) as pool:
        return dict(zip(seats, pool.map(start, seats), strict=True))


async def keep_alive(bidders: Mapping[str, RunningBidder]) -> None:
    """Restarts a seat that was killed. It comes back on the same ports, with its books from the bank."""
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        for name, bidder in bidders.items():
            if not bidder.alive:
                logger.warning("%s died, and is being restarted.", name)
                try:
                    await asyncio.to_thread(bidder.restart)
                except InputError as error:
                    logger.warning("%s", error)


def endpoint_of(bidder: RunningBidder) -> Endpoint:
    return Endpoint(url=tuple(bidder.bid_urls), pipelining=True)


def _settings(market: Market, seat: str, workers: int) -> BidderSettings:
    scenario = market.scenario
    return BidderSettings(
        seat=seat,
        clock="log",
        seed=scenario.seed,
        plan=market.plans[seat],
        workers=workers,
        dealt_evenly=True,
        bank=scenario.bank or TEMPORARY_BANK,
        # Runs replay the same dates, so in a shared bank each needs accounts of its own.
        account=f"{seat}-{token_hex(6)}",
        # Notices are drained before a run ends, so there is nothing to wait for.
        drain_seconds=0,
    )
