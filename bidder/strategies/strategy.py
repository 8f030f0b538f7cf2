"""A strategy is a function `(pctr, state, name=default, ...) -> CPM`. Its defaults are its parameters."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

from bidder.history import History
from exchange.openrtb.errors import InputError

# The mean CPM in iPinYou's logs.
USUAL_PRICE = 70.0

BidFunction = Callable[..., float | None]
# Takes history, the budget per auction as a CPM, and the settings.
Tabulate = Callable[[History, float, Mapping[str, float]], Sequence[float]]


@dataclass(frozen=True)
class Range:
    """Describes a parameter, as in `base_bid: Annotated[float, Range(0, 1000, search=(20, 100))] = 50`."""

    low: float = -math.inf
    high: float = math.inf
    # What `tune` and `compare` try unless told otherwise. Without it they leave the parameter alone.
    search: tuple[float, float] | None = None
    doc: str = ""
    whole: bool = False
    # A CPM whose default and search range suit `USUAL_PRICE`. Searches scale them to the market.
    is_price: bool = False


@dataclass(frozen=True)
class Parameter:
    default: float
    low: float
    high: float
    search: tuple[float, float] | None
    doc: str
    whole: bool
    is_price: bool


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    # Always plain Python. `compilable` is what the backtest may hand to numba.
    function: BidFunction
    compilable: BidFunction | None
    parameters: Mapping[str, Parameter]
    needs_pctr: bool = True
    # Works out a table before bidding starts, which the function then takes after `state`.
    tabulate: Tabulate | None = None
    # Returns what is wrong with a combination of settings, if anything is.
    conflict: Callable[[Mapping[str, float]], str | None] | None = None

    @classmethod
    def built_in(cls, name: str, function: BidFunction, **details: Any) -> Self:
        inputs = 3 if "tabulate" in details else 2
        return cls(name, function, function, parameters_of(name, function, inputs), **details)

    def resolve(self, settings: Mapping[str, float]) -> dict[str, float]:
        """A checked value for every parameter, in the function's order."""
        for key, value in settings.items():
            parameter = self.parameters.get(key)
            if parameter is None:
                known = ", ".join(self.parameters) or "none"
                raise InputError(f"strategy {self.name} has no parameter {key!r}; it takes {known}")
            if not (math.isfinite(value) and parameter.low <= value <= parameter.high) or (
                parameter.whole and value != int(value)
            ):
                raise InputError(
                    f"{key} of strategy {self.name} is {value:g}; give a "
                    f"{'whole' if parameter.whole else 'finite'} number "
                    f"from {parameter.low:,.10g} to {parameter.high:,.10g}"
                )
        resolved = {key: float(settings.get(key, each.default)) for key, each in self.parameters.items()}
        if self.conflict and (problem := self.conflict(resolved)):
            raise InputError(f"strategy {self.name}: {problem}")
        return resolved


def parameters_of(name: str, function: BidFunction, inputs: int = 2) -> dict[str, Parameter]:
    arguments = list(inspect.signature(function, eval_str=True).parameters.values())
    plain = all(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in arguments)
    if len(arguments) < inputs or not plain or any(a.default is not a.empty for a in arguments[:inputs]):
        raise InputError(
            f"strategy {name} takes ({', '.join(map(str, arguments))}); "
            "write it as `def bid(pctr, state, base_bid=50.0)`"
        )
    return {argument.name: _parameter(name, argument) for argument in arguments[inputs:]}


def _parameter(strategy: str, argument: inspect.Parameter) -> Parameter:
    default = argument.default
    if not isinstance(default, int | float) or not math.isfinite(default):
        raise InputError(f"{argument.name} of strategy {strategy} needs a finite number as its default")
    described = next((each for each in get_args(argument.annotation) if isinstance(each, Range)), None)
    if described is None:
        low, high = sorted((default / 4, default * 4)) if default else (0.0, 1.0)
        described = Range(search=(low, high))
    return Parameter(float(default), **vars(described))
