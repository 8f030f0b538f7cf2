"""A user's own player: loading its class, checking its bids, and keeping its randomness reproducible."""

import random
import runpy
import traceback
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bidder.strategies.outside import let_import_neighbours
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MAX_CPM


def load_class(file: str, name: str) -> type:
    if not Path(file).is_file():
        raise InputError(f"--player: there is no file {file}; pass FILE.py:CLASS")
    let_import_neighbours(Path(file))
    found = _guarded(file, lambda: runpy.run_path(file)).get(name)
    if not isinstance(found, type):
        raise InputError(f"{file} has no class {name}; pass FILE.py:CLASS")
    for method in ("bid", "notify"):
        if not callable(getattr(found, method, None)):
            raise InputError(
                f"{file}: {name} has no {method}; it needs bid(user_id) and notify(won, price, clicked)"
            )
    return found


class OwnPlayer:
    """Gives the class its own seeded `random` and `numpy.random`, as if it had a process to itself."""

    _holder: ClassVar["OwnPlayer | None"] = None

    def __init__(self, kind: type, users: int, rounds: int, rng: random.Random) -> None:
        self._name = kind.__name__
        self._python_state = rng.getstate()
        self._numpy_state = np.random.RandomState(rng.getrandbits(32)).get_state()
        self._player = self._call(kind, users, rounds)

    def bid(self, user_id: int) -> float:
        bid = self._call(self._player.bid, user_id)
        if not isinstance(bid, Real) or not 0 <= float(bid) <= MAX_CPM:
            raise InputError(f"{self._name}.bid returned {bid!r:.60}; return a number from 0 to {MAX_CPM:,}")
        return float(bid)

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        self._call(self._player.notify, won, price, clicked)

    def _call(self, function: Callable[..., Any], *args: object) -> Any:
        if OwnPlayer._holder is not self:
            if OwnPlayer._holder:
                OwnPlayer._holder._python_state = random.getstate()
                OwnPlayer._holder._numpy_state = np.random.get_state()
            random.setstate(self._python_state)
            np.random.set_state(self._numpy_state)
            OwnPlayer._holder = self
        return _guarded(self._name, function, *args)


def _guarded(who: str, function: Callable[..., Any], *args: object) -> Any:
    try:
        return function(*args)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename != __file__ and "runpy" not in frame.filename]
        place = f"{theirs[0].filename}, line {theirs[0].lineno}" if theirs else who
        raise InputError(f"{place}: {type(error).__name__}: {error}; fix the player") from error
