"""Serving what is off the auction path (admin API, metrics, live page) with aiohttp."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from exchange.openrtb.errors import InputError


@asynccontextmanager
async def serve_pages(app: web.Application, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port in use, since 0 asks for a free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"cannot listen on {host}:{port} ({error.strerror}); pick another port"
            ) from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
