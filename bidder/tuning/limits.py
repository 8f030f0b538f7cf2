"""How a setting's results stand against an outcome constraint."""

import math
from collections.abc import Mapping

from bidder.tuning.settings import Limit
from bidder.tuning.state import Estimate


def excess(limit: Limit, metrics: Mapping[str, Estimate]) -> Estimate:
    """Positive when the limit is broken.

    A limit on a unit cost is taken as spend minus what the units may cost, which has a value at no clicks.
    """
    if limit.metric in ("cpc", "cpm"):
        spend = metrics["spend"]
        units = metrics["clicks" if limit.metric == "cpc" else "impressions"]
        price = limit.bound if limit.metric == "cpc" else limit.bound / 1000
        over, sem = spend.mean - price * units.mean, math.hypot(spend.sem, price * units.sem)
    else:
        over, sem = metrics[limit.metric].mean - limit.bound, metrics[limit.metric].sem
    return Estimate(over if limit.at_most else -over, sem)
