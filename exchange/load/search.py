"""The search for the highest rate that passes: double until a rate fails, then halve the gap."""

from collections.abc import Callable

PRECISION = 1.05
# With fewer, a bidder that fails at every rate would pass a slow step by chance.
LEAST_STEP_REQUESTS = 100
LOWEST_RATE = 10.0


def highest_rate(passes: Callable[[float], bool], start: float, ceiling: float) -> float | None:
    """None if even the lowest rate fails."""
    good: float | None = None
    bad: float | None = None
    rate = min(start, ceiling)
    while True:
        # The first step may meet a cold start, so it has a second chance.
        if passes(rate) or (good is bad is None and passes(rate)):
            good = rate
        else:
            bad = rate
        if bad is None:
            if rate >= ceiling:
                return good
            rate = min(2 * rate, ceiling)
        elif good is None:
            if rate <= LOWEST_RATE:
                return None
            rate = max(rate / 4, LOWEST_RATE)
        elif bad <= good * PRECISION:
            return good
        else:
            rate = float(round((good * bad) ** 0.5))
            if not good < rate < bad:
                return good
