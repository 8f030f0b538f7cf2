"""How far through its period an arm is, in traffic and in money.

`advance`, `auctions_left` and `richness` are part of the kernel: the backtest compiles them.
"""

from bidder.strategies.state import CURVE_STEPS, State, even_curve
from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.money import UNLIMITED_NANOS

LAST_POSITION = CURVE_STEPS - 1e-9
LOWEST_PACE = 0.5
HIGHEST_PACE = 2.0
# The pace rises after this many auctions, or this share of the period, without a win. Otherwise a rival that
# always bids a little more shuts an arm out for good, since only a win could move its pace.
PATIENCE = 500
PATIENT_SHARE = 0.1
# A forecast counts for as much as watching this share of the period.
FORECAST_WEIGHT = 0.02
# History may have missed some hours, so this share of traffic is expected evenly.
EVEN_SHARE = 0.01


def advance(state: State, now_ms: int) -> None:
    """Counts one auction, and brings `progress` and `pace` up to its time."""
    if state.paces_by_count:
        position = state.auctions * CURVE_STEPS / state.forecast
    else:
        position = (now_ms - state.start_ms) * CURVE_STEPS / state.length_ms
    position = 0.0 if position < 0 else LAST_POSITION if position > LAST_POSITION else position
    step = int(position)
    before = state.traffic_curve[step]
    progress = before + (state.traffic_curve[step + 1] - before) * (position - step)
    state.position = position
    state.progress = progress
    if state.auctions == 0:
        state.first_progress = progress
    state.auctions += 1

    if state.budget_nanos == UNLIMITED_NANOS:
        state.pace = 1.0
    elif state.spent_nanos <= 0:
        is_early = state.auctions <= PATIENCE and progress - state.first_progress <= PATIENT_SHARE
        state.pace = 1.0 if is_early else HIGHEST_PACE
    else:
        pace = progress * state.budget_nanos / state.spent_nanos
        state.pace = LOWEST_PACE if pace < LOWEST_PACE else HIGHEST_PACE if pace > HIGHEST_PACE else pace


def auctions_left(state: State) -> float:
    """The auctions still expected in the period, with the one in hand. The count corrects the forecast."""
    if state.forecast_is_exact:
        return max(state.forecast - state.auctions, 0.0) + 1.0
    watched = state.progress - state.first_progress
    if state.forecast > 0:
        whole = (state.auctions + state.forecast * FORECAST_WEIGHT) / (watched + FORECAST_WEIGHT)
    else:
        whole = state.auctions / max(watched, 1.0 / state.length_ms)
    return whole * (1.0 - state.progress) + 1.0


def richness(state: State) -> tuple[float, float]:
    """What one price per click spends on an auction now, and on one of those left. The mean is 1."""
    step = int(state.position)
    traffic, spend = state.traffic_curve, state.spend_curve
    in_step = spend[step + 1] - spend[step]
    now = in_step / (traffic[step + 1] - traffic[step])
    if step == CURVE_STEPS - 1:
        return now, now
    return now, (1.0 - spend[step] - in_step * (state.position - step)) / (1.0 - state.progress)


def days_between(hourly: tuple[int, ...] | None, start_ms: int, end_ms: int) -> float:
    """How much of something with this daily shape falls between two times, where a whole day's is 1."""
    even = (end_ms - start_ms) / DAY_MS
    if not hourly or not any(hourly):
        return even
    shaped = (_sum_until(hourly, end_ms) - _sum_until(hourly, start_ms)) / (sum(hourly) * HOUR_MS)
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * shaped


def curve_of(hourly: tuple[int, ...] | None, start_ms: int, end_ms: int) -> list[float]:
    """A daily shape as one of State's curves."""
    if not hourly or end_ms - start_ms < CURVE_STEPS:
        return even_curve()
    whole = days_between(hourly, start_ms, end_ms)
    ends = (start_ms + (end_ms - start_ms) * step // CURVE_STEPS for step in range(CURVE_STEPS + 1))
    return [days_between(hourly, start_ms, end) / whole for end in ends]


def _sum_until(hourly: tuple[int, ...], time_ms: int) -> int:
    """In hourly's unit times milliseconds, which keeps it exact."""
    days, into_day = divmod(time_ms, DAY_MS)
    hour, into_hour = divmod(into_day, HOUR_MS)
    return (days * sum(hourly) + sum(hourly[:hour])) * HOUR_MS + hourly[hour] * into_hour
