"""Users' own strategies, from `FILE.py:FUNCTION` or from the `bidlab.strategies` entry points."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any
from zlib import crc32

from bidder.strategies.strategy import Strategy, parameters_of
from exchange.openrtb.errors import InputError

ENTRY_POINTS = "bidlab.strategies"


def from_file(name: str) -> Strategy:
    file, _, function = name.rpartition(":")
    if not file.endswith(".py") or not function:
        raise InputError(f"strategy {name!r} must name a file and a function, as in my_file.py:my_bid")
    try:
        source = source_of(Path(file).resolve())
    except OSError as error:
        raise InputError(f"cannot read the strategy file {file}: {error.strerror}") from None
    return _from_source(name, Path(file).resolve(), source, function)


@cache
def source_of(file: Path) -> bytes:
    """Read once, so that an edit does not change a run that is under way."""
    return file.read_bytes()


@cache
def from_entry_point(name: str) -> Strategy | None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return from_function(name, _loaded(name, entry.load))
    return None


def installed_names() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS).names)


def from_function(name: str, function: Any) -> Strategy:
    """A function under `numba.njit` is compiled into the backtest. Any other runs as plain Python."""
    plain = getattr(function, "py_func", function)
    if not inspect.isfunction(plain):
        raise InputError(f"strategy {name} is {type(function).__name__}, not a function")
    parameters = _loaded(name, lambda: parameters_of(name, plain))
    # By Python's custom, an argument that starts with an underscore is unused.
    needs_pctr = not next(iter(inspect.signature(plain).parameters)).startswith("_")
    return Strategy(name, plain, None if plain is function else function, parameters, needs_pctr)


def let_import_neighbours(file: Path) -> None:
    """They come last, so that none hides an installed package."""
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)


def fault_of(strategy: Strategy, outcome: object) -> str:
    """One line on a bid that raised `outcome`, or returned it."""
    if isinstance(outcome, Exception):
        return f"strategy {strategy.name} raised {_located(outcome, strategy.function.__code__.co_filename)}"
    return f"strategy {strategy.name} returned {outcome!r:.40}; return a finite CPM, or None for no bid"


# The source is part of the key, so that a notebook's next call sees edits to the file.
@lru_cache(maxsize=64)
def _from_source(name: str, path: Path, source: bytes, function: str) -> Strategy:
    module = ModuleType(f"bidlab_strategy_{crc32(bytes(path)):08x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    let_import_neighbours(path)
    _loaded(name, lambda: exec(compile(source, path, "exec"), vars(module)), str(path))
    if not hasattr(module, function):
        raise InputError(f"{path} has no function {function!r}; check the name after the colon")
    return from_function(name, getattr(module, function))


def _loaded(name: str, load: Callable[[], Any], file: str = "") -> Any:
    try:
        return load()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"loading strategy {name} raised {_located(error, file)}") from error


def _located(error: Exception, file: str) -> str:
    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}{f' on line {lines[-1]}' if lines else ''}: {error}"
