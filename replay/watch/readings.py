"""The metrics at one moment, with the sums that the live page takes of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf

from prometheus_client import Metric

PREFIX = "bidlab_"


class Reading:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._samples: dict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
        for family in families:
            for sample in family.samples:
                self._samples[sample.name.removeprefix(PREFIX)].append((sample.labels, sample.value))

    def values(self, metric: str, **labels: str) -> list[float]:
        return [value for has, value in self._samples[metric] if labels.items() <= has.items()]

    def total(self, metric: str, **labels: str) -> float:
        return sum(self.values(metric, **labels))

    def by(self, label: str, metric: str, **labels: str) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for has, value in self._samples[metric]:
            if labels.items() <= has.items():
                totals[has[label]] += value
        return dict(totals)

    def shared(self, metric: str, seat: str) -> float | None:
        """For what all of a seat's replicas report alike, such as its budget. None for a foreign seat."""
        return max(self.by("bidder", metric, seat=seat).values(), default=None)

    def buckets(self, metric: str, **labels: str) -> dict[float, float]:
        return {float(edge): count for edge, count in self.by("le", f"{metric}_bucket", **labels).items()}


def quantile(share: float, buckets: Mapping[float, float]) -> float | None:
    """From a histogram's cumulative counts, interpolating within a bucket as Prometheus does."""
    rank = share * buckets.get(inf, 0)
    if rank <= 0:
        return None
    low, below = 0.0, 0.0
    for high, count in sorted(buckets.items())[:-1]:
        if count >= rank:
            return low + (high - low) * (rank - below) / (count - below)
        low, below = high, count
    return low
