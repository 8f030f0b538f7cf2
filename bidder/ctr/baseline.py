"""The baseline: logistic regression on the one-hot form of the same features and the same sample."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from bidder.ctr.batch import distinct_values
from bidder.ctr.features import Feature
from bidder.ctr.sample import Sample

INVERSE_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


class LogisticBaseline:
    """Its penalty is chosen on the sample's later part, as the number of trees is."""

    def __init__(self, sample: Sample, features: tuple[Feature, ...]) -> None:
        categories = [sample.categories(feature) for feature in features]
        sizes = [len(feature.names) + 1 for feature in categories]
        one_hot = OneHotEncoder(categories=[np.arange(size) for size in sizes])
        matrix = one_hot.fit_transform(np.stack([feature.numbers for feature in categories], axis=1))
        clicked, weights, later = sample.clicked, sample.weights, sample.later()
        # The default tolerance is met at once when clicks are rare, long before the weights settle.
        regression = LogisticRegression(solver="newton-cg", tol=1e-7, warm_start=True)

        def later_loss(inverse_penalty: float) -> float:
            regression.set_params(C=inverse_penalty).fit(matrix[~later], clicked[~later], weights[~later])
            chances = regression.predict_proba(matrix[later])[:, 1]
            return float(log_loss(clicked[later], chances, sample_weight=weights[later], labels=[0, 1]))

        best = min(INVERSE_PENALTIES, key=later_loss) if not clicked[~later].all() else INVERSE_PENALTIES[0]
        regression.set_params(C=best).fit(matrix, clicked, weights)
        self._intercept = float(regression.intercept_[0])
        coefficients = np.split(regression.coef_[0], np.cumsum(sizes)[:-1])
        self._terms = [
            (feature, dict(zip([*known.names, None], learned.tolist(), strict=True)))
            for feature, known, learned in zip(features, categories, coefficients, strict=True)
        ]

    def predict(self, table: pl.DataFrame) -> NDArray[np.float64]:
        terms = (_term(table, feature, coefficients) for feature, coefficients in self._terms)
        return np.asarray(expit(self._intercept + sum(terms)))


def _term(
    table: pl.DataFrame, feature: Feature, coefficients: dict[str | None, float]
) -> NDArray[np.float64]:
    values, places = distinct_values(table, feature.field)
    return np.array([coefficients.get(feature.category(value), 0.0) for value in values])[places]
