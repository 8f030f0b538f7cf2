"""Trains on a log's earlier days, and scores the model and its baseline on the later ones."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidder.ctr.baseline import LogisticBaseline
from bidder.ctr.batch import LOG_COLUMNS, predict
from bidder.ctr.model import Model
from bidder.ctr.quality import Quality, quality_of
from bidder.ctr.training import fit
from exchange.openrtb.errors import InputError
from replay.logs.log import Log
from replay.logs.table import sum_totals

logger = logging.getLogger(__name__)

LEAKING_AUC = 0.9
FEW_CLICKS = 100


def train_and_score(log: Log, until: date | None, *, seed: int, tags: bool) -> tuple[Model, dict[str, Any]]:
    """The model and its summary. The figures are null when no day is left to score."""
    earlier, later = _split(log, until)
    started = time.perf_counter()
    fitted = fit(
        (log.day(day, LOG_COLUMNS) for day in earlier), seed=seed, tags=tags, synthetic=log.synthetic
    )
    seconds = time.perf_counter() - started
    model = fitted.model
    quality = _score(log, later, lambda table: predict(model, table)) if later else None
    baseline = None
    if quality and fitted.booster:
        baseline = _score(log, later, LogisticBaseline(fitted.sample, model.features).predict)
    held_out = _describe(log, later)
    notes = _notes(quality, held_out["clicks"], tags=bool(model.content.ranked_tags))
    for note in notes:
        logger.warning(note)
    return model, {
        **(msgspec.to_builtins(quality) if quality else dict.fromkeys(Quality.__struct_fields__)),
        "baseline": msgspec.to_builtins(baseline),
        "importance": fitted.importance(),
        "trees": len(model.content.trees),
        "avg_ctr": model.avg_ctr,
        "training": _describe(log, earlier),
        "held_out": held_out,
        "seconds": seconds,
        "synthetic": log.synthetic,
        "notes": notes,
    }


def _split(log: Log, until: date | None) -> tuple[list[date], list[date]]:
    if not log.has_features:
        raise InputError(
            f"{log.files[0].path}: the {log.layout} layout has no request features to learn from; "
            "pass a raw or prepared log"
        )
    until = until or log.days[max(len(log.days) - 2, 0)]
    if until < log.days[0]:
        raise InputError(f"--until is {until}, before the log's first day; give {log.days[0]} or later")
    return [day for day in log.days if day <= until], [day for day in log.days if day > until]


def _score(log: Log, days: Sequence[date], pctr_of: Callable[[pl.DataFrame], NDArray[np.float64]]) -> Quality:
    tables = (log.day(day, LOG_COLUMNS) for day in days)
    predicted, clicked = zip(
        *((pctr_of(table), table["clicked"].to_numpy()) for table in tables), strict=True
    )
    return quality_of(np.concatenate(predicted), np.concatenate(clicked))


def _describe(log: Log, days: Sequence[date]) -> dict[str, Any]:
    totals = sum_totals(map(log.totals, days))
    return {"days": [day.isoformat() for day in days], "rows": totals.rows, "clicks": totals.clicks}


def _notes(quality: Quality | None, clicks: int, *, tags: bool) -> list[str]:
    if quality is None:
        return ["The model learned from every day, so none is left to score it on."]
    notes = []
    if tags:
        notes.append("User tags leak the click in iPinYou's logs, so these figures may flatter the model.")
    if clicks < FEW_CLICKS:
        notes.append(f"The held-out days have only {clicks} clicks, so the figures are mostly chance.")
    elif quality.auc is not None and quality.auc > LEAKING_AUC:
        notes.append(f"An AUC above {LEAKING_AUC} usually means that a feature leaks the click.")
    return notes
