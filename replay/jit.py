"""Lets numba compile plain functions from other files, and cache the result safely.

numba's cache notices edits only in the file of the cached function, so a cached name carries a digest of
every source that goes into the machine code. That also gives each variant its own cache files, which
processes that start together would otherwise race for.
"""

import inspect
from collections.abc import Callable, Container, Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from numba.extending import register_jitable


def make_jitable(modules: Iterable[ModuleType], but: Container[object] = ()) -> None:
    for module in modules:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and function not in but:
                register_jitable(forceinline=True)(function)


def named_for_cache(
    function: Callable[..., Any], name: str, sources: tuple[ModuleType, ...]
) -> Callable[..., Any]:
    function.__qualname__ = f"{name.replace('-', '_')}_{_digest(sources)}"
    return function


@cache
def _digest(sources: tuple[ModuleType, ...]) -> str:
    return sha256(b"".join(Path(inspect.getfile(each)).read_bytes() for each in sources)).hexdigest()[:16]
