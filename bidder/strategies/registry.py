"""Finds a strategy by name: built in, in a user's file, or behind an entry point."""

from collections.abc import Container
from functools import lru_cache
from itertools import count
from math import isnan
from typing import Any

from bidder.history import History
from bidder.strategies import formulas, rlb
from bidder.strategies.dual import dual
from bidder.strategies.outside import from_entry_point, from_file, from_function, installed_names
from bidder.strategies.runner import ArmRunner, Pricer
from bidder.strategies.state import State
from bidder.strategies.strategy import Strategy
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_nanos

BUILT_IN = {
    strategy.name: strategy
    for strategy in (
        Strategy.built_in("const", formulas.const, needs_pctr=False),
        Strategy.built_in("rand", formulas.rand, needs_pctr=False, conflict=formulas.rand_conflict),
        Strategy.built_in("mcpc", formulas.mcpc),
        Strategy.built_in("lin", formulas.lin),
        Strategy.built_in("ortb", formulas.ortb),
        Strategy.built_in("rlb", rlb.rlb, tabulate=rlb.tabulate),
        Strategy.built_in("paced-lin", formulas.paced_lin),
        Strategy.built_in("dual", dual),
    )
}


_in_process: dict[str, Strategy] = {}


def register(function: Any, taken: Container[str] = ()) -> str:
    """Names a function for this process alone, as a notebook needs. Its next version takes over the name."""
    plain = f"{getattr(function, '__name__', 'strategy')}()"
    # Lambdas, and functions from one factory, share a name.
    name = next(each for n in count(1) if (each := plain if n == 1 else f"{plain} #{n}") not in taken)
    _in_process[name] = from_function(name, function)
    return name


def names_a_file(name: str) -> bool:
    """Whether finding this strategy runs a file that the name points to."""
    return ":" in name or name.endswith(".py")


def find_strategy(name: str) -> Strategy:
    if name in BUILT_IN:
        return BUILT_IN[name]
    strategy = from_file(name) if names_a_file(name) else _in_process.get(name) or from_entry_point(name)
    if strategy is None:
        known = ", ".join([*BUILT_IN, *installed_names()])
        raise InputError(f"there is no strategy {name!r}; choose from {known}, or give FILE.py:FUNCTION")
    _try_once(strategy)
    return strategy


@lru_cache(maxsize=64)
def _try_once(strategy: Strategy) -> None:
    """Shows a typing error before any process starts, by asking for a bid early in an ordinary day."""
    ctr, mean_price = History().avg_ctr, History().mean_price
    state = State(pctr=ctr, avg_ctr=ctr, base_ctr=ctr, mean_price=mean_price, length_ms=DAY_MS)
    state.budget_nanos, state.forecast, state.auctions, state.progress = to_nanos(6020), 434_000.0, 1, 1e-6
    runner = ArmRunner("trial", Pricer(strategy, strategy.resolve({})), state)
    if isnan(runner.ask(ctr)):
        raise InputError(f"on a trial auction, {runner.fault}")
