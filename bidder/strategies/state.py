"""What an arm knows when it bids.

The live bidder keeps this dataclass. The backtest copies it into a numpy record with the same fields, and
compiles the same functions for that. So a field is an integer, a float, a flag or a list of a fixed length.
"""

from dataclasses import dataclass, field

from exchange.openrtb.money import UNLIMITED_NANOS

MEMORY_SIZE = 16
CURVE_STEPS = 24


def even_curve() -> list[float]:
    return [step / CURVE_STEPS for step in range(CURVE_STEPS + 1)]


@dataclass(slots=True)
class State:
    # The auction in hand.
    number: int = 0
    pctr: float = 0.0
    floor_micros: int = 0
    # The key of the seat's random draws.
    stream: int = 0

    # The period, which is a day or a window, and what the arm has done in it.
    start_ms: int = 0
    length_ms: int = 1
    budget_nanos: int = UNLIMITED_NANOS
    spent_nanos: int = 0
    auctions: int = 0
    clicks: int = 0
    expected_clicks: float = 0.0

    # The period has equal steps. These are the shares of its traffic, and of the spend of a buyer with one
    # price per click, that are expected by the start of each. `position` is the steps that have passed.
    traffic_curve: list[float] = field(default_factory=even_curve)
    spend_curve: list[float] = field(default_factory=even_curve)
    position: float = 0.0
    # Auctions expected in the period; 0 without a forecast.
    forecast: float = 0.0
    forecast_is_exact: bool = False
    paces_by_count: bool = False
    # The share of the period's traffic that is due by now, and what it was at the arm's first auction.
    progress: float = 0.0
    first_progress: float = 0.0
    pace: float = 1.0

    # From history, and constant within a plan. Without history, `base_ctr` is the mean pCTR seen.
    base_ctr: float = 0.0
    base_ratio: float = 1.0
    mean_price: float = 0.0
    history_weight: float = 0.0
    has_history: bool = False

    # Learned. These outlast a period.
    avg_ctr: float = 0.0
    ratio: float = 1.0
    pctrs_seen: float = 0.0
    recent_wins: float = 0.0
    recent_clicks: float = 0.0
    recent_bid_micros: float = 0.0
    recent_paid_micros: float = 0.0
    # The strategy's own, all zero at first.
    memory: list[float] = field(default_factory=lambda: [0.0] * MEMORY_SIZE)
