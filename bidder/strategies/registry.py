"""Finds a strategy by name: built in, in a user's file, or behind an entry point."""

from bidder.strategies import formulas, rlb
from bidder.strategies.dual import dual
from bidder.strategies.outside import from_entry_point, from_file, installed_names
from bidder.strategies.strategy import Strategy
from exchange.openrtb.errors import InputError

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


def names_a_file(name: str) -> bool:
    """Whether finding this strategy runs a file that the name points to."""
    return ":" in name or name.endswith(".py")


def find_strategy(name: str) -> Strategy:
    if names_a_file(name):
        return from_file(name)
    strategy = BUILT_IN.get(name) or from_entry_point(name)
    if strategy is None:
        known = ", ".join([*BUILT_IN, *installed_names()])
        raise InputError(f"there is no strategy {name!r}; choose from {known}, or give FILE.py:FUNCTION")
    return strategy
