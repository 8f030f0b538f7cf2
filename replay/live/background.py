"""An event loop in its own thread, so that pages keep answering while the caller trains or tunes."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import wait
from contextlib import AbstractAsyncContextManager, contextmanager
from threading import Thread
from typing import Any, Self, TypeVar

from exchange.http.loop import new_event_loop

Result = TypeVar("Result")
WAKE_SECONDS = 0.2


class BackgroundLoop:
    def __enter__(self) -> Self:
        self._loop = new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="exchange", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            # polars makes waits with no time limit carry on through Ctrl-C.
            while not wait([future], WAKE_SECONDS).done:
                pass
            return future.result()
        finally:
            # After Ctrl-C the work would otherwise go on.
            future.cancel()

    @contextmanager
    def entered(self, manager: AbstractAsyncContextManager[Result]) -> Iterator[Result]:
        value = self.run(manager.__aenter__())
        try:
            yield value
        finally:
            self.run(manager.__aexit__(None, None, None))

    @contextmanager
    def running(self, work: Coroutine[Any, Any, None]) -> Iterator[None]:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            yield
        finally:
            future.cancel()
