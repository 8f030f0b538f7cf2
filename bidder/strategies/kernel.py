"""The steps around every strategy: `observe`, the strategy's own function, `limit`, and then `learn`.

The live bidder calls these as they are and the backtest compiles them, and the two must agree to the bit. So
they use only arithmetic on the state: no clock, no I/O, no random source, and no integer past 63 bits.
Conditional expressions stand in for `min` and `max`, which cost Python a call.
"""

from bidder.budget.pacing import advance
from bidder.strategies.state import State
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM, NO_BID

# Stands for a request that has no pCTR.
NO_PCTR = -1.0
LOWEST_CTR = 1e-9
LOWEST_RATIO = 0.5
HIGHEST_RATIO = 2.0
# History's ratio counts for as much as this many wins.
RATIO_WEIGHT = 100.0
# The prior CTR counts for as much as this many pCTRs.
PRIOR_WEIGHT = 100.0
# In a first-price auction a bid keeps this share of its margin over the floor.
SHADE = 0.7


def observe(state: State, now_ms: int, number: int, pctr: float, floor_micros: int) -> float:
    """Takes in an auction, and returns the pCTR to bid with."""
    advance(state, now_ms)
    if pctr < 0:
        pctr = state.avg_ctr
    elif not state.has_history:
        state.pctrs_seen += 1.0
        mean = state.base_ctr + (pctr - state.base_ctr) / (state.pctrs_seen + PRIOR_WEIGHT)
        state.base_ctr = mean if mean > LOWEST_CTR else LOWEST_CTR
        smooth_ctr(state)
    state.number = number
    state.floor_micros = floor_micros
    state.pctr = pctr
    return pctr


def limit(state: State, cpm: float, available_nanos: int, first_price: bool) -> int:
    """The bid to send for a strategy's price: within the money left, and NO_BID if that misses the floor."""
    if cpm <= 0:
        return NO_BID
    bid = int((cpm if cpm < MAX_CPM else MAX_CPM) * MICROS_PER_CPM + 0.5)
    floor = state.floor_micros
    if first_price and bid > floor:
        bid = shade(bid, floor)
    left = state.budget_nanos - state.spent_nanos
    if left > available_nanos:
        left = available_nanos
    if bid > left:
        bid = left
    return bid if bid >= floor and bid > 0 else NO_BID


def shade(bid_micros: int, floor_micros: int) -> int:
    return floor_micros + int((bid_micros - floor_micros) * SHADE)


def learn(state: State, wins: int, bid_micros: int, paid_micros: int, pctr: float, clicks: int) -> None:
    """Takes in outcomes: one win, one click, or the sums over many."""
    state.spent_nanos += paid_micros
    state.expected_clicks += pctr
    state.clicks += clicks
    state.recent_wins += wins
    state.recent_clicks += clicks
    state.recent_bid_micros += bid_micros
    state.recent_paid_micros += paid_micros
    smooth_ctr(state)
    prior_paid = RATIO_WEIGHT * MICROS_PER_CPM * state.mean_price
    prior_ratio = state.base_ratio if state.base_ratio < HIGHEST_RATIO else HIGHEST_RATIO
    ratio = (prior_paid * prior_ratio + state.recent_bid_micros) / (prior_paid + state.recent_paid_micros)
    state.ratio = LOWEST_RATIO if ratio < LOWEST_RATIO else HIGHEST_RATIO if ratio > HIGHEST_RATIO else ratio


def smooth_ctr(state: State) -> None:
    weight = state.history_weight
    state.avg_ctr = (state.base_ctr * weight + state.recent_clicks) / (weight + state.recent_wins)
