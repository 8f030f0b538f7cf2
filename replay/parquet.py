"""Writing a table of records."""

from io import BytesIO
from pathlib import Path

import polars as pl

from bidder.files import replacing


def write_parquet(table: pl.DataFrame, file: Path) -> None:
    # Python does the writing, because polars would report a full disk as a malformed file.
    parquet = BytesIO()
    table.write_parquet(parquet, compression="lz4", statistics=False)
    with replacing(file) as partial:
        partial.write_bytes(parquet.getbuffer())
