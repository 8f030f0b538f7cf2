"""The results of a load test, in a form that adds up across processes and hosts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hdrh.histogram import HdrHistogram
from msgspec import Struct, field
from numpy.typing import NDArray

from exchange.books import OUTCOMES, SKIPPED, Books
from exchange.load.generator import RECORD_FIELDS

BATCH_ROWS = 1_000_000
MAX_MICROSECONDS = 3_600_000_000
PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p999": 99.9, "max": 100}


class Batch(NamedTuple):
    planned_s: NDArray[np.float64]
    lag_ms: NDArray[np.float64]
    # NaN for requests that failed, or were never sent.
    latency_ms: NDArray[np.float64]
    # Indexes into OUTCOMES.
    outcome: NDArray[np.uint8]
    answered: NDArray[np.bool_]


def read_batches(records: Path) -> Iterator[Batch]:
    with records.open("rb") as file:
        while (values := np.fromfile(file, np.float64, BATCH_ROWS * RECORD_FIELDS)).size:
            planned, lag, latency, outcome = values.reshape(-1, RECORD_FIELDS).T
            yield Batch(planned, lag * 1000, np.abs(latency) * 1000, outcome.astype(np.uint8), latency >= 0)


class Histogram:
    """Times to three significant digits. It travels as HdrHistogram's standard text."""

    def __init__(self, text: str = "") -> None:
        self._counts = HdrHistogram(1, MAX_MICROSECONDS, 3)
        self.add_text(text)

    def add_text(self, text: str) -> Histogram:
        if text:
            self._counts.decode_and_add(text)
        return self

    def add_ms(self, times_ms: NDArray[np.float64]) -> Histogram:
        micros = np.minimum(times_ms[~np.isnan(times_ms)] * 1000, MAX_MICROSECONDS)
        # Keeping only the bits that the histogram tells apart leaves few values to record.
        fraction, exponent = np.frexp(micros)
        values, counts = np.unique(
            np.ldexp(np.floor(fraction * 2048), exponent - 11).astype(int), return_counts=True
        )
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            self._counts.record_value(value, count)
        return self

    def text(self) -> str:
        return str(self._counts.encode().decode()) if self._counts.total_count else ""

    def percentiles_ms(self) -> dict[str, float | None]:
        micros = self._counts.get_percentile_to_value_dict(list(PERCENTILES.values()))
        return {
            name: micros[share] / 1000 if self._counts.total_count else None
            for name, share in PERCENTILES.items()
        }


class Tally(Struct):
    # Requests by outcome, and "answered".
    requests: dict[str, int] = field(default_factory=dict)
    # From the exchange's books: "wins", "clicks", "spend_nanos", "partly_invalid" and "resent" requests.
    totals: dict[str, int] = field(default_factory=dict)
    invalid: dict[str, int] = field(default_factory=dict)
    # By "outcome kind".
    notices: dict[str, int] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    latency: str = ""
    lag: str = ""
    last_sent_s: float = 0.0
    # In seconds since 1970.
    started_at: float = 0.0

    @classmethod
    def of_books(cls, books: Books, resent: int) -> Tally:
        return cls(
            totals={
                "wins": books.wins,
                "clicks": books.clicks,
                "spend_nanos": books.spend_nanos,
                "partly_invalid": books.partly_invalid,
                "resent": resent,
            },
            invalid=dict(books.invalid),
            notices={
                f"{outcome} {kind}": count
                for outcome, kinds in books.notices.items()
                for kind, count in kinds.items()
            },
            examples=dict(books.examples),
        )

    @classmethod
    def of_batch(cls, batch: Batch) -> Tally:
        counts = np.bincount(batch.outcome, minlength=len(OUTCOMES)).tolist()
        sent = batch.outcome != OUTCOMES.index(SKIPPED)
        return cls(
            requests={**dict(zip(OUTCOMES, counts, strict=True)), "answered": int(batch.answered.sum())},
            latency=Histogram().add_ms(batch.latency_ms).text(),
            lag=Histogram().add_ms(batch.lag_ms).text(),
            last_sent_s=float((batch.planned_s + batch.lag_ms / 1000).max(where=sent, initial=0)),
        )

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            requests=_sum(self.requests, other.requests),
            totals=_sum(self.totals, other.totals),
            invalid=_sum(self.invalid, other.invalid),
            notices=_sum(self.notices, other.notices),
            examples=other.examples | self.examples,
            latency=Histogram(self.latency).add_text(other.latency).text(),
            lag=Histogram(self.lag).add_text(other.lag).text(),
            last_sent_s=max(self.last_sent_s, other.last_sent_s),
            started_at=max(self.started_at, other.started_at),
        )

    def since(self, earlier: Tally) -> Tally:
        """What the books gained after `earlier`."""
        return Tally(
            totals=_gain(self.totals, earlier.totals),
            invalid=_gain(self.invalid, earlier.invalid),
            notices=_gain(self.notices, earlier.notices),
            examples=self.examples,
        )


def _sum(counts: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    return dict(Counter(counts) + Counter(others))


def _gain(counts: dict[str, int], earlier: dict[str, int]) -> dict[str, int]:
    return dict(Counter(counts) - Counter(earlier))
