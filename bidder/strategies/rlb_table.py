"""RLB's value function: V(t, b), the clicks expected with t auctions and a budget of b left."""

from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bidder.history import TOP_PRICE, History

# Half a gigabyte. `rlb` scales larger budgets down to fit.
MAX_CELLS = 2**26
# A budget this far above the cost of every auction hardly binds, and a narrow table serves it.
AMPLE = 1.25
NARROW = 2000
BLOCK = 256


def value_table(history: History, budget_per_auction: float, episode: int) -> Sequence[float]:
    if budget_per_auction > AMPLE * history.mean_price:
        largest = NARROW
    else:
        largest = min(max(round(budget_per_auction * episode), TOP_PRICE), MAX_CELLS // episode)
    return _table(history.price_counts, history.mean_price, history.avg_ctr, episode, largest + 1)


@lru_cache(maxsize=2)
def _table(
    price_counts: tuple[int, ...], mean_price: float, avg_ctr: float, episode: int, width: int
) -> Sequence[float]:
    if price_counts:
        weights = np.ones(TOP_PRICE + 1)
        weights[: len(price_counts)] += price_counts
    else:
        weights = np.exp(-np.arange(TOP_PRICE + 1) / mean_price)
    table = np.zeros(1 + episode * width)
    table[0] = width
    _fill(table[1:].reshape(episode, width), weights / weights.sum(), avg_ctr)
    # Indexing a memoryview yields Python's own floats, which are quicker than numpy's.
    return cast(Sequence[float], table.data)


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _fill(values: NDArray[np.float64], chance: NDArray[np.float64], avg_ctr: float) -> None:
    width = values.shape[1]
    for auctions in range(1, values.shape[0]):
        before, now = values[auctions - 1], values[auctions]
        now[:] = before
        # Budgets go in blocks, so that the inner loop vectorises and stays in the cache.
        for start in range(1, width, BLOCK):
            stop = min(start + BLOCK, width)
            for price in range(min(len(chance), stop)):
                first = max(start, price)
                sums, kept, after = now[first:stop], before[first:stop], before[first - price : stop - price]
                worthwhile = 0
                for place in range(stop - first):
                    gain = avg_ctr + after[place] - kept[place]
                    worthwhile += gain > 0
                    sums[place] += chance[price] * (gain if gain > 0 else 0.0)
                if not worthwhile:
                    break
