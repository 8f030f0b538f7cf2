"""Integer money.

A price is a whole number of millionths of a CPM (`_micros`). One impression costs a thousandth of its CPM,
so the same integer is its cost in billionths (`_nanos`), and sums are exact.
"""

MICROS_PER_CPM = 1_000_000
NANOS_PER_UNIT = 1_000_000_000

# Zero is a price, so the absence of a bid needs its own value.
NO_BID = -1
# Stands for "no budget", and leaves room to add to it within 64 bits.
UNLIMITED_NANOS = 2**62
MAX_CPM = 1_000_000
MAX_BUDGET = 1_000_000_000


def to_micros(cpm: float) -> int:
    return round(cpm * MICROS_PER_CPM)


def to_cpm(price_micros: int) -> float:
    return price_micros / MICROS_PER_CPM


def to_nanos(budget: float | None) -> int:
    return UNLIMITED_NANOS if budget is None else round(budget * NANOS_PER_UNIT)


def to_money(nanos: int) -> float:
    return nanos / NANOS_PER_UNIT
