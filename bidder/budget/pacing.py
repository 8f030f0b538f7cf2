"""How far through its period an arm is, in traffic and in money.

`advance` and `auctions_left` are part of the kernel: the backtest compiles them.
"""

from bidder.history import HOURS, History
from bidder.strategies.state import CURVE_STEPS, State
from exchange.openrtb.money import UNLIMITED_NANOS

HOUR_MS = 3_600_000
DAY_MS = HOURS * HOUR_MS
LOWEST_PACE = 0.5
HIGHEST_PACE = 2.0
# A forecast counts for as much as watching this share of the period.
FORECAST_WEIGHT = 0.02
# History may have missed some hours, so this share of traffic is expected evenly.
EVEN_SHARE = 0.01


def advance(state: State, now_ms: int) -> None:
    """Counts one auction, and brings `progress` and `pace` up to its time."""
    if state.paces_by_count:
        progress = state.auctions / state.forecast if state.auctions < state.forecast else 1.0
    else:
        position = (now_ms - state.start_ms) * CURVE_STEPS / state.length_ms
        if position <= 0:
            progress = 0.0
        elif position >= CURVE_STEPS:
            progress = 1.0
        else:
            step = int(position)
            before = state.curve[step]
            progress = before + (state.curve[step + 1] - before) * (position - step)
    state.progress = progress
    if state.auctions == 0:
        state.first_progress = progress
    state.auctions += 1

    if state.spent_nanos <= 0 or state.budget_nanos == UNLIMITED_NANOS:
        state.pace = 1.0
    else:
        pace = progress * state.budget_nanos / state.spent_nanos
        state.pace = LOWEST_PACE if pace < LOWEST_PACE else HIGHEST_PACE if pace > HIGHEST_PACE else pace


def auctions_left(state: State) -> float:
    """The auctions still expected in the period, with the one in hand: the forecast, corrected by the count."""
    if state.forecast_is_exact:
        return max(state.forecast - state.auctions, 0.0) + 1.0
    watched = state.progress - state.first_progress
    if state.forecast > 0:
        whole = (state.auctions + state.forecast * FORECAST_WEIGHT) / (watched + FORECAST_WEIGHT)
    else:
        whole = state.auctions / max(watched, 1.0 / state.length_ms)
    return whole * (1.0 - state.progress) + 1.0


def days_of_traffic(history: History, start_ms: int, end_ms: int) -> float:
    """The traffic expected between two times, where a whole day's is 1."""
    even = (end_ms - start_ms) / DAY_MS
    if not history.hourly or not any(history.hourly):
        return even
    shaped = (_traffic_until(history.hourly, end_ms) - _traffic_until(history.hourly, start_ms)) / sum(
        history.hourly
    )
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * shaped


def traffic_curve(history: History, start_ms: int, end_ms: int) -> list[float]:
    """The value of `State.curve` for a period."""
    whole = days_of_traffic(history, start_ms, end_ms)
    ends = (start_ms + (end_ms - start_ms) * step // CURVE_STEPS for step in range(CURVE_STEPS + 1))
    return [days_of_traffic(history, start_ms, end) / whole for end in ends]


def _traffic_until(hourly: tuple[int, ...], time_ms: int) -> float:
    days, into_day = divmod(time_ms, DAY_MS)
    hour, into_hour = divmod(into_day, HOUR_MS)
    return days * sum(hourly) + sum(hourly[:hour]) + hourly[hour] * into_hour / HOUR_MS
