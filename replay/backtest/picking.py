"""Picks a strategy's settings by a plain search: a coarse grid on each parameter, then ever smaller steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import log2
from typing import Any

import numpy as np

from bidder.strategies.strategy import USUAL_PRICE, Parameter, Strategy
from exchange.openrtb.errors import InputError

GRID_POINTS = 7
# As shares of a parameter's search range, on a log scale where the range is positive.
STEPS = (1 / 8, 1 / 16, 1 / 32, 1 / 64)
MOVES_PER_STEP = 12

Settings = dict[str, float]
# The built-in `map`, or a pool's.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def searchable(strategy: Strategy, fixed: Mapping[str, float]) -> dict[str, Parameter]:
    return {key: each for key, each in strategy.parameters.items() if each.search and key not in fixed}


def pick_settings(
    strategy: Strategy,
    fixed: Mapping[str, float],
    mean_price: float,
    score: Callable[[Settings], float],
    each: Mapper,
) -> Settings:
    """The best-scoring settings found, starting from the defaults. Of equals, the one found first stays."""
    free = {key: _in_market(parameter, mean_price) for key, parameter in searchable(strategy, fixed).items()}

    @cache
    def score_of(values: tuple[float, ...]) -> float:
        try:
            settings = strategy.resolve({**fixed, **dict(zip(free, values, strict=True))})
        except InputError:
            return -np.inf
        return score(settings)

    def best_along(best: tuple[float, ...], place: int, values: list[float]) -> tuple[float, ...]:
        points = [best, *((*best[:place], value, *best[place + 1 :]) for value in values)]
        return points[np.argmax(list(each(score_of, points)))]

    best = tuple(parameter.default for parameter in free.values())
    for place, parameter in enumerate(free.values()):
        lowest = _range_of(parameter)[0]
        grid = [_moved(parameter, lowest, share) for share in np.linspace(0, 1, GRID_POINTS).tolist()]
        best = best_along(best, place, grid)
    for step in STEPS:
        for _ in range(MOVES_PER_STEP):
            before = best
            for place, parameter in enumerate(free.values()):
                best = best_along(best, place, [_moved(parameter, best[place], way) for way in (-step, step)])
            if best == before:
                break
    return {**fixed, **dict(zip(free, best, strict=True))}


def _in_market(parameter: Parameter, mean_price: float) -> Parameter:
    """Far above the market every bid does the same, and a search would find no slope."""
    scale = 2.0 ** round(log2(mean_price / USUAL_PRICE)) if parameter.is_price else 1.0
    low, high = _range_of(parameter)
    return replace(parameter, default=parameter.default * scale, search=(low * scale, high * scale))


def _range_of(parameter: Parameter) -> tuple[float, float]:
    return parameter.search or (parameter.low, parameter.high)


def _moved(parameter: Parameter, value: float, share: float) -> float:
    """A step may leave the search range, since an unusual budget needs an unusual bid."""
    low, high = _range_of(parameter)
    moved = value * (high / low) ** share if low > 0 else value + (high - low) * share
    tidy = float(round(moved)) if parameter.whole else float(f"{moved:.3g}")
    return min(max(tidy, parameter.low), parameter.high)
