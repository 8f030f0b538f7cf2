"""Lets the stages of parsing overlap. polars, numpy and the decompressors all release the GIL."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], stage: str) -> Iterator[T]:
    """The same items, each made by the stage's thread while the caller works on the last. None ends them."""
    coming = _thread_of(stage).submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = _thread_of(stage).submit(next, items, None)
        yield item


@cache
def _thread_of(stage: str) -> ThreadPoolExecutor:
    """One for all files, since malloc keeps the freed blocks of each thread that it has seen."""
    return ThreadPoolExecutor(1, stage)
