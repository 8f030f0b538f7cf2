"""Waiting for a server that may still be starting."""

import asyncio
import time

from exchange.http.address import header_lines, public_url, split_url
from exchange.http.client import Pool

RETRY_SECONDS = 0.1
ATTEMPT_SECONDS = 5.0


async def wait_until_ready(url: str, seconds: float, *, health_check: bool = False) -> str | None:
    """Returns None once the server is ready, or else what was still wrong after `seconds`.

    Ready means that it takes a connection, or with `health_check` that a GET of the URL has a 2xx status.
    """
    give_up_at = time.monotonic() + seconds
    while problem := await (_unhealthy(url) if health_check else _unreachable(url)):
        if time.monotonic() >= give_up_at:
            return problem
        await asyncio.sleep(RETRY_SECONDS)
    return None


async def _unreachable(url: str) -> str | None:
    origin, _ = split_url(url)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(origin.host, origin.port), ATTEMPT_SECONDS)
    except OSError as error:
        return f"cannot connect to {origin.authority}: {str(error) or 'no answer'}"
    writer.close()
    return None


async def _unhealthy(url: str) -> str | None:
    origin, target = split_url(url)
    pool = Pool(origin, timeout_seconds=ATTEMPT_SECONDS)
    try:
        reply = await pool.fetch(b"GET %b HTTP/1.1\r\n%b\r\n" % (target.encode(), header_lines(origin, {})))
    finally:
        pool.close()
    if reply.status < 0:
        return reply.body.decode()
    return None if reply.status < 300 else f"{public_url(url)} has status {reply.status}"
