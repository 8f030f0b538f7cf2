"""The compiled scorer of boosted trees.

A request does not walk a tree from node to node. Each split that sends it right rules out the leaves on the
left, and it ends in the leftmost leaf that remains (the method known as QuickScorer). What one
category rules out in every tree is worked out once, as a row of bit masks, so scoring is an AND of one row
per feature. With no branches to mispredict and no links to follow, a bad model cannot make it loop or stray.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numba import njit, typeof, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

MAX_DEPTH = 4
MAX_LEAVES = 2**MAX_DEPTH
ALL_LEAVES = 2**MAX_LEAVES - 1
# Log odds are summed as integers, so the order of the sum, which the compiler chooses, cannot change it.
LOG_ODDS_UNIT = 2.0**-40

Index = Annotated[int, Meta(ge=0)]
Moderate = Annotated[float, Meta(ge=-100, le=100)]
Masks = NDArray[np.uint16]
Leaves = NDArray[np.int64]
RowNumbers = NDArray[np.int32]


class Split(Struct, array_like=True):
    """A value of `threshold` or more rules out the leaves from `first_leaf` up to `stop_leaf`."""

    column: Index
    threshold: Moderate
    first_leaf: Index
    stop_leaf: Index


class Tree(Struct, forbid_unknown_fields=True):
    """`leaves` are log odds, from left to right."""

    splits: list[Split]
    leaves: Annotated[list[Moderate], Meta(max_length=MAX_LEAVES)]

    def __post_init__(self) -> None:
        if len(self.splits) != len(self.leaves) - 1:
            raise ValueError("a tree needs one more leaf than splits")
        # No split may rule out the last leaf, so one always remains.
        if not all(split.first_leaf < split.stop_leaf < len(self.leaves) for split in self.splits):
            raise ValueError("a split names leaves that its tree lacks")


def masks_of(trees: Sequence[Tree], first_column: int, values: NDArray[np.float32]) -> Masks:
    """The leaves that each row of `values` allows in each tree. Its columns start at `first_column`."""
    masks = np.full((len(trees), len(values)), ALL_LEAVES, np.uint16)
    for allowed, tree in zip(masks, trees, strict=True):
        for split in tree.splits:
            if 0 <= (column := split.column - first_column) < values.shape[1]:
                on_the_left = (1 << split.stop_leaf) - (1 << split.first_leaf)
                allowed[values[:, column] >= np.float32(split.threshold)] &= ALL_LEAVES ^ on_the_left
    return np.ascontiguousarray(masks.T)


def leaves_of(trees: Sequence[Tree]) -> Leaves:
    """MAX_LEAVES places for each tree, end to end."""
    leaves = np.zeros((len(trees), MAX_LEAVES))
    for places, tree in zip(leaves, trees, strict=True):
        places[: len(tree.leaves)] = tree.leaves
    return np.rint(leaves.ravel() / LOG_ODDS_UNIT).astype(np.int64)


def request_scorer() -> Callable[[Masks, Leaves, float, bytes], float]:
    """The compiled `_score_packed` itself, which saves numba's search for an overload on every call."""
    signature = (types.uint16[:, ::1], types.int64[::1], types.float64, typeof(b""))
    return _score_packed.compile(signature)  # type: ignore[no-any-return]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _score_packed(masks: Masks, leaves: Leaves, base_log_odds: float, rows: bytes) -> float:
    return _score(masks, leaves, base_log_odds, np.frombuffer(rows, np.int32))  # type: ignore[no-any-return]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _score(masks: Masks, leaves: Leaves, base_log_odds: float, rows: RowNumbers) -> float:
    allowed = np.full(masks.shape[1], ALL_LEAVES, np.uint16)
    for row in rows:
        mask = masks[row]
        for tree in range(len(allowed)):
            allowed[tree] &= mask[tree]
    total = 0
    for tree in range(len(allowed)):
        # An unsigned index spares the test for a negative one, which would stop vectorisation.
        total += leaves[np.uint64(tree * MAX_LEAVES + trailing_zeros(np.int64(allowed[tree])))]
    return 1 / (1 + math.exp(-(base_log_odds + total * LOG_ODDS_UNIT)))


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def score_many(masks: Masks, leaves: Leaves, base_log_odds: float, rows: RowNumbers) -> NDArray[np.float64]:
    """`rows` has a line for each request, with the row of `masks` for each feature."""
    scores = np.empty(len(rows))
    for request in range(len(rows)):
        scores[request] = _score(masks, leaves, base_log_odds, rows[request])
    return scores
