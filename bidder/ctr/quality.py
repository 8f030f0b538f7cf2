"""How well predictions match the clicks of days that the model has not seen."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score

CALIBRATION_BANDS = 10


class Band(Struct):
    """Rows with similar predictions."""

    rows: int
    clicks: int
    predicted_ctr: float
    observed_ctr: float


class Quality(Struct):
    """`auc` is None unless there are both clicked and unclicked rows. `_sem` is a standard error."""

    auc: float | None
    auc_sem: float | None
    logloss: float
    predicted_ctr: float
    observed_ctr: float
    observed_ctr_sem: float
    calibration: list[Band]


def quality_of(predicted: NDArray[np.float64], clicked: NDArray[np.bool_]) -> Quality:
    rows, clicks = len(clicked), int(clicked.sum())
    auc = float(roc_auc_score(clicked, predicted)) if 0 < clicks < rows else None
    return Quality(
        auc=auc,
        auc_sem=None if auc is None else _auc_sem(auc, clicks, rows - clicks),
        logloss=float(log_loss(clicked, predicted, labels=[False, True])),
        predicted_ctr=float(predicted.mean()),
        observed_ctr=clicks / rows,
        observed_ctr_sem=math.sqrt(clicks * (1 - clicks / rows)) / rows,
        calibration=_bands(predicted, clicked),
    )


def _bands(predicted: NDArray[np.float64], clicked: NDArray[np.bool_]) -> list[Band]:
    """Tenths of the rows, lowest prediction first. Equal predictions stay together."""
    band = np.searchsorted(
        np.quantile(predicted, np.arange(1, CALIBRATION_BANDS) / CALIBRATION_BANDS), predicted
    )
    sums = (np.bincount(band, amount).tolist() for amount in (None, clicked, predicted))
    return [
        Band(rows, int(clicks), expected / rows, clicks / rows)
        for rows, clicks, expected in zip(*sums, strict=True)
        if rows
    ]


def _auc_sem(auc: float, clicks: int, others: int) -> float:
    """Hanley and McNeil's approximation."""
    among_clicks = (clicks - 1) * (auc / (2 - auc) - auc**2)
    among_others = (others - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return math.sqrt(max(auc * (1 - auc) + among_clicks + among_others, 0) / (clicks * others))
