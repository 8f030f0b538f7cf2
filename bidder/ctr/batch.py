"""Features of a whole log table: each scalar function is applied to its column's distinct values."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidder.ctr.fields import FieldValue, hour_of, size_of
from bidder.ctr.model import Model
from exchange.openrtb.money import MICROS_PER_CPM

TEXT_FIELDS = ("domain", "slot", "region", "city", "exchange", "format", "visibility", "user_agent", "tags")
# What training and scoring read of a log table.
LOG_COLUMNS = ("time_ms", "clicked", "floor_micros", "width", "height", *TEXT_FIELDS)
DERIVED_FIELDS = {
    "floor": pl.col("floor_micros").fill_null(0) / MICROS_PER_CPM,
    "hour": hour_of(pl.col("time_ms")),
    "size": size_of(pl.col("width").cast(pl.Int64), pl.col("height")),
}


def apply_to_distinct(
    table: pl.DataFrame, field: str, function: Callable[[FieldValue], object], result: type[pl.DataType]
) -> pl.Series:
    """`function` of each row's field, as `fields_of` would read it from the row's request."""
    values = table.select(DERIVED_FIELDS.get(field, pl.col(field))).to_series()
    distinct = values.unique()
    results = pl.Series([function(value) for value in distinct.to_list()], dtype=result)
    return values.replace_strict(distinct, results, return_dtype=result)


def predict(model: Model, table: pl.DataFrame) -> NDArray[np.float64]:
    """Each row's pCTR, to the last bit what `Model.score` gives for the row's request."""
    rows = np.empty((len(model.features), table.height), np.int64)
    for found, feature, finder in zip(rows, model.features, model.finders, strict=True):
        found[:] = apply_to_distinct(table, feature.field, finder.find, pl.Int64).to_numpy()
    return model.score_rows(rows.T)
