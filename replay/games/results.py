"""What both games report: checkpoints for their curves, and means with intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CHECKPOINTS = 200


def checkpoints(steps: int) -> list[int]:
    """Evenly spaced step counts, ending at `steps`."""
    count = min(steps, CHECKPOINTS)
    return [steps * point // count for point in range(1, count + 1)]


def mean_with_interval(name: str, samples: ArrayLike) -> dict[str, float | None]:
    """The mean and the ends of its 95% interval, which a single sample does not have."""
    values = np.asarray(samples, dtype=np.float64)
    mean = float(values.mean())
    if len(values) < 2:
        return {name: mean, f"{name}_low": None, f"{name}_high": None}
    margin = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def interval_text(name: str, row: Mapping[str, Any]) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return "-" if low is None else f"{low:,.0f} to {high:,.0f}"
