"""Lets the stages of parsing overlap. polars, numpy and the decompressors all release the GIL."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], depth: int) -> Iterator[T]:
    """The same items, made by another thread while the caller works on earlier ones. None ends them."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        # No waiting: an abandoned generator can be closed by the garbage collector, on that very thread.
        thread.shutdown(wait=False, cancel_futures=True)
