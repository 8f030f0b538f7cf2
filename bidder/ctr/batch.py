"""Features of a whole log table: each scalar function is applied to its column's distinct values."""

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


def distinct_values(table: pl.DataFrame, field: str) -> tuple[list[FieldValue], NDArray[np.uint32]]:
    """A field's distinct values, as `fields_of` reads them from requests, and each row's place among them."""
    values = table.select(DERIVED_FIELDS.get(field, pl.col(field))).to_series()
    codes = values.to_physical()
    first_rows = codes.arg_unique()
    places = codes.replace_strict(codes.gather(first_rows), pl.int_range(len(first_rows), eager=True))
    return values.gather(first_rows).to_list(), places.cast(pl.UInt32).to_numpy()


def predict(model: Model, table: pl.DataFrame) -> NDArray[np.float64]:
    """Each row's pCTR, to the last bit what `Model.score` gives for the row's request."""
    if table.is_empty():
        return np.empty(0)
    rows = []
    for field, finder in model.finders.items():
        values, places = distinct_values(table, field)
        found = np.frombuffer(b"".join(map(finder.find, values)), np.int32)
        rows.append(found.reshape(len(values), -1).take(places, axis=0))
    return model.score_rows(np.hstack(rows))
