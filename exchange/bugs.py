"""The auction path runs in callbacks, whose exceptions the event loop would only log."""

import asyncio
from typing import Any


async def finish_or_raise(done: asyncio.Future[None]) -> None:
    """Waits for `done`, but stops on a bug in any callback rather than wait for ever."""
    loop = done.get_loop()

    def stop(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error is None or isinstance(error, OSError) or done.done():
            loop.default_exception_handler(context)
        else:
            done.set_exception(error)

    previous = loop.get_exception_handler()
    loop.set_exception_handler(stop)
    try:
        await done
    finally:
        loop.set_exception_handler(previous)
