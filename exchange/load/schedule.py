"""When each request should leave. A schedule is arithmetic, and knows nothing of the bidder's pace."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# Working out this many times takes too little to delay a request.
CHUNK = 2048


class Schedule(Struct, frozen=True, kw_only=True):
    seconds: float
    rate: float = 0.0
    # The rate at the end, reached in a straight line.
    ramp_to: float | None = None
    poisson: bool = False
    # Follow the traffic's own times instead of a rate, this many times faster.
    speed: float | None = None
    seed: int = 0


class Shard(Struct, frozen=True):
    """Takes the requests whose number leaves `index` when divided by `count`."""

    index: int = 0
    count: int = 1

    def split(self, parts: int) -> list["Shard"]:
        return [Shard(self.index + part * self.count, self.count * parts) for part in range(parts)]


def send_times(schedule: Schedule, shard: Shard, log_ms: Sequence[int]) -> Iterator[tuple[int, float]]:
    """Each request's number, and its seconds from the start. `log_ms` are the times that `speed` follows."""
    if schedule.speed:
        return _until(schedule.seconds, _logged_times(log_ms, schedule.speed, shard))
    return _until(schedule.seconds, _rate_times(schedule, shard))


Chunks = Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]


def _until(end: float, chunks: Chunks) -> Iterator[tuple[int, float]]:
    for numbers, times in chunks:
        # Without the margin, rounding could add a request at the very end.
        due = times < end - 1e-9
        yield from zip(numbers[due].tolist(), times[due].tolist(), strict=True)
        if not due[-1]:
            return


def _numbers(shard: Shard) -> Iterator[NDArray[np.int64]]:
    return (np.arange(start, start + CHUNK) * shard.count + shard.index for start in count(0, CHUNK))


def _rate_times(schedule: Schedule, shard: Shard) -> Chunks:
    start = schedule.rate
    slope = 0 if schedule.ramp_to is None else (schedule.ramp_to - start) / schedule.seconds
    # Independent Poisson streams add up to a Poisson stream, so each shard draws its own.
    rng = np.random.default_rng([schedule.seed, shard.index])
    reached = 0.0
    for numbers in _numbers(shard):
        expected = numbers.astype(np.float64)
        if schedule.poisson:
            expected = reached + np.cumsum(rng.exponential(shard.count, CHUNK))
            reached = expected[-1]
        # Solves start * t + slope * t^2 / 2 = expected. A falling ramp has no solution past its end.
        with np.errstate(invalid="ignore"):
            times = 2 * expected / (start + np.sqrt(start**2 + 2 * slope * expected))
        yield numbers, times


def lap_seconds(log_ms: Sequence[int]) -> float:
    """From the log's first request to that of the next lap, which starts one mean gap after the last."""
    return (log_ms[-1] - log_ms[0]) / 1000 * len(log_ms) / (len(log_ms) - 1)


def _logged_times(log_ms: Sequence[int], speed: float, shard: Shard) -> Chunks:
    offsets, lap = (np.array(log_ms) - log_ms[0]) / 1000, lap_seconds(log_ms)
    return (
        (numbers, (numbers // len(offsets) * lap + offsets[numbers % len(offsets)]) / speed)
        for numbers in _numbers(shard)
    )
