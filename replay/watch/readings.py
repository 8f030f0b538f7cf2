"""The metrics at one moment, and a bounded series of such readings."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from prometheus_client import Metric

PREFIX = "bidlab_"
MAX_READINGS = 300


class Reading:
    def __init__(self, seconds: float, families: Iterable[Metric]) -> None:
        # Since the watch began.
        self.seconds = seconds
        self._samples: dict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
        for family in families:
            for sample in family.samples:
                self._samples[sample.name.removeprefix(PREFIX)].append((sample.labels, sample.value))

    def values(self, name: str, /, **labels: str) -> list[float]:
        return [value for has, value in self._samples.get(name, ()) if labels.items() <= has.items()]

    def total(self, name: str, /, **labels: str) -> float | None:
        """None if there is no such series, as for the books of a foreign bidder."""
        values = self.values(name, **labels)
        return sum(values) if values else None

    def by(self, label: str, name: str, /, **labels: str) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for has, value in self._samples.get(name, ()):
            if labels.items() <= has.items():
                totals[has[label]] += value
        return dict(totals)

    def quantile(
        self, share: float, name: str, since: "Reading | None" = None, **labels: str
    ) -> float | None:
        """Interpolates within a histogram's bucket, as Prometheus does."""
        before = since.by("le", f"{name}_bucket", **labels) if since else {}
        now = self.by("le", f"{name}_bucket", **labels)
        buckets = sorted((float(edge), count - before.get(edge, 0)) for edge, count in now.items())
        if not buckets or buckets[-1][1] <= 0:
            return None
        rank = share * buckets[-1][1]
        low, below = 0.0, 0.0
        for high, count in buckets:
            if count >= rank and high != inf:
                return low + (high - low) * (rank - below) / (count - below)
            if high != inf:
                low, below = high, count
        return low


class Readings:
    """Covers the whole run in bounded memory, by halving its resolution whenever it is full."""

    def __init__(self) -> None:
        self._kept: list[Reading] = []
        self._newest: Reading | None = None
        self._stride = 1
        self._count = 0

    def add(self, reading: Reading) -> None:
        self._newest = reading
        if self._count % self._stride == 0:
            self._kept.append(reading)
        if len(self._kept) > MAX_READINGS:
            del self._kept[1::2]
            self._stride *= 2
        self._count += 1

    def all(self) -> list[Reading]:
        if self._newest is None or self._newest is self._kept[-1]:
            return list(self._kept)
        return [*self._kept, self._newest]
