"""Hands the loop, the kernel and the strategies to numba.

The loop reaches strategies through C function pointers, so one compiled loop serves any mix of them.
Users' strategies are not cached, as they may depend on anything.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from math import nan
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, overload
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.typing import NDArray

from bidder import arms, history
from bidder.budget import pacing
from bidder.strategies import dual, formulas, kernel, rlb, state
from bidder.strategies.registry import BUILT_IN
from bidder.strategies.runner import Pricer
from bidder.strategies.strategy import Strategy
from exchange import clearing
from exchange.openrtb import clock, draws, money
from exchange.openrtb.errors import InputError
from replay.backtest import loop
from replay.jit import make_jitable, named_for_cache

# numba may compile any function of the kernel's modules, and takes constants from the other sources.
KERNEL_MODULES = (pacing, kernel, formulas, dual, rlb, arms, clearing, draws, loop)
SOURCES = (*KERNEL_MODULES, state, history, clock, money)


def _dtype_of(example: Any) -> np.dtype[np.void]:
    values = {field.name: np.asarray(getattr(example, field.name)) for field in fields(example)}
    return np.dtype([(name, value.dtype, value.shape) for name, value in values.items()], align=True)


DTYPES = {kind: _dtype_of(kind()) for kind in (state.State, loop.Tally)}
ADDRESSES = np.dtype([("function", np.intp), ("settings", np.intp), ("table", np.intp)])
NUMBER_COLUMNS = ("first_arm", "split_stream", "day_left_nanos", "chosen_arm", "bid_micros", "bounds")
FLOATS = types.CPointer(types.float64)
BID_SIGNATURE = types.float64(types.float64, numba.from_dtype(DTYPES[state.State]), FLOATS, FLOATS)


def play_auctions(
    log: loop.Auctions, first_number: int, players: loop.Players, rules: clearing.Rules, terms: loop.Terms
) -> int:
    """Takes and updates the same `players` as the plain loop."""
    pricers: list[Pricer] = [runner.pricer for runner in players.strategies]
    # These arrays must outlive the loop, which has only their addresses.
    settings = [np.array([*pricer.settings.values()], float) for pricer in pricers]
    tables = [np.asarray(pricer.table or ()) for pricer in pricers]
    addresses = [
        (_bid_function(pricer.strategy).address, values.ctypes.data, table.ctypes.data)
        for pricer, values, table in zip(pricers, settings, tables, strict=True)
    ]
    packed = players._replace(
        **{name: np.array(getattr(players, name)) for name in NUMBER_COLUMNS},
        strategies=np.array(addresses, ADDRESSES),
        states=_records(players.states),
        tallies=_records(players.tallies),
    )
    faulty_arm: int = _loop()(log, first_number, packed, rules, terms)
    _copy_back(packed.states, players.states)
    _copy_back(packed.tallies, players.tallies)
    return faulty_arm


def warm_up(strategies: Sequence[Strategy]) -> None:
    """Compiles or loads now what would otherwise hold up the first auction."""
    _loop()
    for strategy in strategies:
        _bid_function(strategy)


def _records(objects: Sequence[Any]) -> NDArray[np.void]:
    dtype = DTYPES[type(objects[0])]
    return np.array([tuple(getattr(each, name) for name in dtype.names or ()) for each in objects], dtype)


def _copy_back(records: NDArray[np.void], objects: Sequence[Any]) -> None:
    for row, each in zip(records.tolist(), objects, strict=True):
        for name, value in zip(records.dtype.names or (), row, strict=True):
            setattr(each, name, value.tolist() if isinstance(value, np.ndarray) else value)


@cache
def _loop() -> Any:
    def column(kind: Any, readonly: bool = False) -> Any:
        return types.Array(kind, 1, "C", readonly=readonly)

    whole, real = types.int64, types.float64
    inputs = [column(kind, readonly=True) for kind in (whole, real, whole, whole, types.boolean)]
    outputs = [types.Array(whole, 2, "C"), column(types.int16), column(whole)]
    records = [column(numba.from_dtype(dtype)) for dtype in (ADDRESSES, *DTYPES.values())]
    signature = whole(
        types.NamedTuple([*inputs, *outputs], loop.Auctions),
        whole,
        types.NamedTuple([*[column(whole)] * 5, column(real), *records], loop.Players),
        numba.typeof(clearing.Rules()),
        numba.typeof(loop.Terms()),
    )

    def play(log: Any, first_number: int, players: Any, rules: Any, terms: Any) -> int:
        return loop.play_auctions(log, first_number, players, rules, terms)

    return numba.njit(signature, cache=True, nogil=True, _nrt=False)(named_for_cache(play, "loop", SOURCES))


@cache
def _bid_function(strategy: Strategy) -> Any:
    function, count, has_table = strategy.compilable, len(strategy.parameters), bool(strategy.tabulate)
    assert function is not None

    def bid(pctr: float, state: Any, settings: Any, table: Any) -> float:
        values = to_fixed_tuple(numba.carray(settings, count), count)
        inputs = (pctr, state, table) if has_table else (pctr, state)
        arguments = inputs + values
        try:
            cpm = function(*arguments)
        except Exception:
            return nan
        return -1.0 if cpm is None else cpm + 0.0

    if strategy in BUILT_IN.values():
        return numba.cfunc(BID_SIGNATURE, cache=True)(named_for_cache(bid, strategy.name, SOURCES))
    try:
        return numba.cfunc(BID_SIGNATURE)(bid)
    except (NumbaError, UnsupportedBytecodeError) as error:
        reason = next(line for line in str(error).splitlines() if line.strip() and "pipeline" not in line)
        raise InputError(
            f"numba cannot compile strategy {strategy.name}: {reason.strip()}; "
            "without its decorator it runs as plain Python"
        ) from error


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing_context: Any, function: Any, pctr: Any, state: Any, settings: Any, table: Any) -> Any:
    """Calls a `_bid_function` by its address. The settings and the table come as addresses too."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, pctr, state, *arrays = values
        arguments = [
            pctr,
            state,
            *(builder.inttoptr(each, context.get_value_type(FLOATS)) for each in arrays),
        ]
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)

    return types.float64(function, pctr, state, settings, table), emit


@overload(loop.ask)
def _ask(strategy, pctr, state):  # type: ignore[no-untyped-def]
    return lambda strategy, pctr, state: _call(
        strategy.function, pctr, state, strategy.settings, strategy.table
    )


make_jitable(KERNEL_MODULES, but=[loop.ask])
