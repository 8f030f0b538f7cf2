"""The raw auction records of a replay: a row per auction and seat. Summaries and reports derive from them."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from exchange.openrtb.money import NO_BID
from replay.driver import Outcomes, Stretch
from replay.parquet import write_parquet


class Records:
    """Kept as a Parquet file per stretch, or in memory when there is no folder."""

    def __init__(self, seats: Sequence[str], folder: Path | None) -> None:
        self._seats = seats
        self._folder = folder
        self._frames: list[pl.DataFrame] = []

    def add(self, stretch: Stretch, outcomes: Outcomes) -> pl.DataFrame:
        frame = pl.concat(self._seat_rows(stretch, outcomes, seat) for seat in range(len(self._seats)))
        if self._folder is None:
            self._frames.append(frame)
        else:
            write_parquet(frame, self._folder / f"{stretch.first_number:012d}.parquet")
        return frame

    def table(self) -> pl.LazyFrame:
        if self._folder is None:
            return pl.concat(self._frames).lazy()
        return pl.scan_parquet(sorted(self._folder.glob("[!.]*.parquet")), glob=False)

    def forget_from(self, number: int) -> None:
        """Drops the stretches that a resumed run is about to play again."""
        for file in self._folder.glob("[!.]*.parquet") if self._folder else ():
            if int(file.stem) >= number:
                file.unlink()

    def _seat_rows(self, stretch: Stretch, outcomes: Outcomes, seat: int) -> pl.DataFrame:
        won = outcomes.winners == seat
        latency = outcomes.latency_ms
        bid = pl.lit(pl.Series(outcomes.bids_micros[:, seat]))
        return stretch.table.select(
            number=pl.int_range(stretch.first_number, stretch.first_number + len(stretch)),
            time_ms="time_ms",
            seat=pl.lit(self._seats[seat]),
            floor_micros="floor_micros",
            market_micros="price_micros",
            pctr=pl.lit(None, pl.Float64) if stretch.pctr is None else pl.Series(stretch.pctr),
            bid_micros=pl.when(bid != NO_BID).then(bid),
            won=pl.Series(won),
            paid_micros=pl.Series(outcomes.paid_micros * won),
            clicked=pl.Series(outcomes.clicked & won),
            latency_ms=pl.lit(None, pl.Float32)
            if latency is None
            else pl.Series(latency[:, seat], dtype=pl.Float32, nan_to_null=True),
        )
