"""Trains the pCTR model with XGBoost.

Thinning the unclicked rows multiplies the odds of a click by a known factor. XGBoost gets that factor as an
offset, so the trees learn the log's own odds, and nothing is left to correct when bidding.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl
import xgboost
from numpy.typing import NDArray

from bidder.ctr.encoding import Encoder, Rows, rank_tags
from bidder.ctr.features import FEATURES, features_with
from bidder.ctr.model import Model
from bidder.ctr.model_file import CODE_COLUMNS, MAX_TREES, ModelFile
from bidder.ctr.sample import Sample
from bidder.ctr.trees import MAX_DEPTH, Split, Tree
from bidder.history import History

logger = logging.getLogger(__name__)

MIN_CLICKS = 3
PATIENCE_ROUNDS = 30
CALIBRATION_STEPS = 8
PARAMETERS = {
    "objective": "binary:logistic",
    "eval_metric": "logloss",
    "max_depth": MAX_DEPTH,
    "eta": 0.05,
    "min_child_weight": 2,
    "lambda": 10,
    "subsample": 0.8,
    "colsample_bytree": 0.6,
    "max_bin": 64,
    # The sample is small, and a replay's other processes need the cores.
    "nthread": 1,
}


@dataclass(frozen=True)
class Fit:
    """A model and what it came from. There is no booster when the clicks were too few for trees."""

    model: Model
    sample: Sample
    booster: xgboost.Booster | None

    def importance(self) -> dict[str, float]:
        """Each feature's share of the trees' gain, highest first."""
        gains = dict.fromkeys(self.model.content.codes, 0.0)
        by_column: dict[str, Any] = (
            self.booster.get_score(importance_type="total_gain") if self.booster else {}
        )
        for column, gain in by_column.items():
            gains[self.model.features[int(column.removeprefix("f")) // CODE_COLUMNS].name] += gain
        total = sum(gains.values()) or 1.0
        return {name: gain / total for name, gain in sorted(gains.items(), key=lambda item: -item[1])}


def train(
    days: Iterable[pl.DataFrame], *, seed: int = 0, tags: bool = False, synthetic: bool = False
) -> Model:
    """`days` are log tables, of which only `batch.LOG_COLUMNS` are read."""
    return fit(days, seed=seed, tags=tags, synthetic=synthetic).model


def fit(days: Iterable[pl.DataFrame], *, seed: int = 0, tags: bool = False, synthetic: bool = False) -> Fit:
    sample = Sample(days, seed)
    if min(sample.clicks, sample.rows - sample.clicks) < MIN_CLICKS:
        return Fit(_average_model(sample, synthetic), sample, None)
    ranked_tags = rank_tags(sample) if tags else []
    encoder = Encoder(sample, features_with(ranked_tags))
    avg_ctr = sample.clicks / sample.rows
    booster = _boost(sample, encoder, _log_odds(avg_ctr))
    base_log_odds = _calibrate(booster, sample, encoder, _log_odds(avg_ctr))
    content = ModelFile(
        avg_ctr=avg_ctr,
        synthetic=synthetic,
        days=tuple(sample.days),
        base_log_odds=base_log_odds,
        ranked_tags=ranked_tags,
        codes=encoder.codes(),
        trees=[_tree_of(msgspec.json.decode(dump)) for dump in booster.get_dump(dump_format="json")],
    )
    return Fit(Model(content), sample, booster)


def _average_model(sample: Sample, synthetic: bool) -> Model:
    # One click's worth of the prior keeps the average above zero.
    avg_ctr = (sample.clicks + 1) / (sample.rows + 1 / History().avg_ctr)
    logger.warning(
        f"{sample.clicks:,} of {sample.rows:,} earlier rows are clicked, which is too little to learn from: "
        f"every request gets the average CTR, taken as {avg_ctr:.4%}."
    )
    content = ModelFile(
        avg_ctr=avg_ctr,
        synthetic=synthetic,
        days=tuple(sample.days),
        base_log_odds=_log_odds(avg_ctr),
        ranked_tags=[],
        codes={feature.name: {} for feature in FEATURES},
        trees=[],
    )
    return Model(content)


def _boost(sample: Sample, encoder: Encoder, base_log_odds: float) -> xgboost.Booster:
    """Finds the number of trees on the sample's later part, then learns that many from all of it."""
    offsets = base_log_odds + np.log(sample.thinning)

    def data(matrix: NDArray[np.float32], rows: Rows) -> xgboost.DMatrix:
        return xgboost.DMatrix(matrix[rows], sample.clicked[rows], base_margin=offsets[rows], nthread=1)

    later = sample.later()
    matrix = encoder.matrix(~later, out_of_fold=True)
    # A higher lift may never lower the pCTR. That keeps noise out, and puts unseen values between the rest.
    rising = (1, 0) * (matrix.shape[1] // CODE_COLUMNS)
    parameters = PARAMETERS | {"seed": sample.seed, "monotone_constraints": rising}
    trial = xgboost.train(
        parameters,
        data(matrix, ~later),
        MAX_TREES,
        evals=[(data(matrix, later), "later")],
        early_stopping_rounds=PATIENCE_ROUNDS,
        verbose_eval=False,
    )
    everything = np.ones_like(later)
    matrix = encoder.matrix(everything, out_of_fold=True)
    return xgboost.train(parameters, data(matrix, everything), trial.best_iteration + 1)


def _calibrate(booster: xgboost.Booster, sample: Sample, encoder: Encoder, base_log_odds: float) -> float:
    """Sets the booster's base so that, with the codes that bidding uses, it expects the clicks there were."""
    matrix = encoder.matrix(np.ones_like(sample.clicked), out_of_fold=False)
    no_base = np.zeros(len(matrix), np.float32)
    margins = booster.inplace_predict(matrix, predict_type="margin", base_margin=no_base).astype(np.float64)
    for _ in range(CALIBRATION_STEPS):
        expected = np.average(1 / (1 + np.exp(-base_log_odds - margins)), weights=sample.weights)
        base_log_odds += _log_odds(sample.clicks / sample.rows) - _log_odds(expected)
    booster.set_param("base_score", str(1 / (1 + math.exp(-base_log_odds))))
    return base_log_odds


def _tree_of(root: dict[str, Any]) -> Tree:
    splits: list[Split] = []
    leaves: list[float] = []

    def visit(node: dict[str, Any]) -> None:
        if "leaf" in node:
            leaves.append(node["leaf"])
            return
        children = {child["nodeid"]: child for child in node["children"]}
        first_leaf = len(leaves)
        visit(children[node["yes"]])
        column = int(node["split"].removeprefix("f"))
        splits.append(Split(column, node["split_condition"], first_leaf, len(leaves)))
        visit(children[node["no"]])

    visit(root)
    return Tree(splits, leaves)


def _log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))
