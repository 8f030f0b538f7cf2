"""How the default synthetic log compares with iPinYou's advertiser 1458, and how much a model can learn."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.figures import Figure
from bidder.ctr.batch import predict
from bidder.ctr.training import train
from exchange.openrtb.money import MICROS_PER_CPM
from replay.logs.generator import ROWS_PER_DAY, synthetic_day


def expected_auc(scores: NDArray[np.float64], true_ctr: NDArray[np.float64]) -> float:
    """The AUC that endless draws of clicks would give."""
    ranked = true_ctr[np.argsort(scores)]
    misses = 1 - ranked
    return float(ranked @ (misses.cumsum() - misses / 2) / ranked.sum() / misses.sum())


def measure(scratch: Path) -> list[Figure]:
    days = [synthetic_day(index, rows=ROWS_PER_DAY, seed=0) for index in range(6)]
    price = pl.col("price_micros") / MICROS_PER_CPM
    ctr, mean_price, cheap, at_floor, correlation = (
        pl.concat(days)
        .select(
            ctr=pl.mean("clicked") * 10_000,
            mean_price=price.mean(),
            cheap=(price <= 50).mean() * 100,
            at_floor=(pl.col("price_micros") == pl.col("floor_micros")).mean() * 100,
            correlation=pl.corr(price, "true_ctr"),
        )
        .row(0)
    )
    truth = days[-1]["true_ctr"].to_numpy()
    learned = expected_auc(predict(train(days[:-1]), days[-1]), truth)
    return [
        Figure("Synthetic CTR", ctr, "in 10,000", at_least=7, at_most=9),
        Figure("Mean price", mean_price, "CPM", at_least=65, at_most=73),
        Figure("Prices of 50 or less", cheap, "%"),
        Figure("Prices equal to the floor", at_floor, "%"),
        Figure("Correlation of price and true CTR", correlation, ""),
        Figure("AUC on day 6 of the model of days 1 to 5", learned, "", at_least=0.70, at_most=0.74),
        Figure("AUC on day 6 of the true CTR", expected_auc(truth, truth), ""),
    ]
