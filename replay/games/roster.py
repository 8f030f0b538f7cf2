"""From `--player` values to players."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random

from msgspec import Struct

from bidder.bandits.players import Bayes, EpsilonGreedy, Player, RandomPlayer, Ucb
from exchange.openrtb.draws import stream_of
from exchange.openrtb.errors import InputError
from replay.games.own_player import OwnPlayer, load_class
from replay.games.settings import MAX_PLAYERS, ArenaSettings

Maker = Callable[[int, int, Random], Player]
_BUILT_IN: dict[str, Maker] = {"random": RandomPlayer, "ucb": Ucb, "bayes": Bayes}
_GREEDY = "epsilon-greedy"


class Entry(Struct, frozen=True):
    """A seat in the game. The name is unique, and `source` says what plays there."""

    name: str
    source: str


def entries_of(settings: ArenaSettings) -> list[Entry]:
    sources = []
    for source in settings.players:
        if source == f"{_GREEDY}:sweep":
            sources += [f"{_GREEDY}:{tenths / 10:g}" for tenths in range(11)]
        else:
            sources.append(source)
    if not 1 <= len(sources) <= MAX_PLAYERS:
        raise InputError(f"--player names {len(sources)} players; a game takes 1 to {MAX_PLAYERS}")
    seen: Counter[str] = Counter()
    entries = []
    for source in sources:
        name = source if source.startswith(f"{_GREEDY}:") else source.rpartition(":")[2]
        seen[name] += 1
        entries.append(Entry(name if seen[name] == 1 else f"{name} #{seen[name]}", source))
    return entries


def recruit(entry: Entry, settings: ArenaSettings) -> Callable[[int], Player]:
    """Returns what builds the entry's player afresh for the game of a given seed."""
    make = _maker(entry.source, settings.epsilon)
    return lambda seed: make(settings.users, settings.rounds, Random(stream_of(seed, entry.name)))


def _maker(source: str, default_epsilon: float) -> Maker:
    if source in _BUILT_IN:
        return _BUILT_IN[source]
    if source == _GREEDY:
        return partial(EpsilonGreedy, epsilon=default_epsilon)
    place, _, detail = source.rpartition(":")
    if place == _GREEDY:
        return partial(EpsilonGreedy, epsilon=_epsilon(detail))
    if place and detail.isidentifier():
        return partial(OwnPlayer, load_class(place, detail))
    raise InputError(
        f"--player is {source!r}; use {', '.join(_BUILT_IN)}, {_GREEDY}[:EPSILON|:sweep] or FILE.py:CLASS"
    )


def _epsilon(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"--player {_GREEDY} has epsilon {text!r}; use a number from 0 to 1, or sweep")
