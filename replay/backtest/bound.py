"""The hindsight bound: the most expected clicks that a budget could buy, knowing every price."""

import numpy as np
from numpy.typing import NDArray


class HindsightBound:
    """Buys auctions in order of pCTR over cost. The last is bought in part, so that nothing can pass it."""

    def __init__(self, pctr: NDArray[np.float64], cost_nanos: NDArray[np.int64]) -> None:
        paid = cost_nanos > 0
        order = np.argsort(-pctr[paid] / cost_nanos[paid])
        self._spend = np.concatenate(([0], cost_nanos[paid][order])).cumsum()
        self._clicks = np.concatenate(([pctr[~paid].sum()], pctr[paid][order])).cumsum()

    def at(self, budget_nanos: int) -> float:
        return float(np.interp(budget_nanos, self._spend, self._clicks))
