"""`dual`: bid pCTR times a price per click, and keep that price where the budget lasts to the period's end.

Under a budget, the most clicks come from one price per click for the whole day (the budget's dual variable).
To find it, the strategy takes spend per auction to be `steepness * level**2`, where `level` is its bid for an
auction of average pCTR. That is exact when prices are spread evenly. It measures the steepness from its own
recent spend, and solves for the level that spends the money left on the auctions left. Where the square is
wrong, the next measurement corrects it. Auctions count for more in the hours that history found richer.

It reads only totals, so late notices and other workers' spend fit in.
"""

import math
from typing import Annotated

from bidder.budget.pacing import auctions_left, richness
from bidder.strategies.state import State
from bidder.strategies.strategy import Range
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM, NANOS_PER_UNIT

# Places in `state.memory`. The level, the price per click that a cap allows, and all auctions measured:
LEVEL, CAP, AGE = 0, 1, 2
# Fading sums over recent auctions, of 1, of level**2 and of spend:
AUCTIONS, EXPOSURE, SPEND = 3, 4, 5
# The period's start, auctions and spend at the last correction:
LAST_START, LAST_AUCTIONS, LAST_SPENT = 6, 7, 8

CORRECT_EVERY = 8
# The win that steadies a measurement counts for this many auctions at most.
STEADYING_AUCTIONS = 50.0
# The sums reach back over these shares of the auctions seen and the auctions left, whichever is less.
REACH_OF_SEEN = 0.03
REACH_OF_LEFT = 0.1
# To that is added this many auctions, or this share of the period's. Notices come late, and a reach shorter
# than their delay would make the level swing.
SHORTEST_REACH = 200.0
SHORTEST_SHARE = 0.01
# Spend that is off by this factor means that the market has changed, and each correction shortens the reach.
UPHEAVAL = 2.0
UPHEAVAL_FADE = 0.9
# A level this many times the highest bid buys nearly everything. A higher one would be slow to return.
TOP_LEVEL = 10.0
# It aims to finish this share of the period early, since money left at the end buys nothing.
EARLY = 0.002
# Under a cap on cost per click, the price per click rises by the cap for each such share of spend in hand.
CAP_CUSHION = 0.02
# Real clicks outweigh expected ones after about this many.
CLICKS_TO_TRUST = 20.0


def dual(
    pctr: float,
    state: State,
    impressions: Annotated[float, Range(0, 1, None, "1 buys impressions, not clicks", whole=True)] = 0,
    max_cpc: Annotated[float, Range(0, MAX_CPM, None, "a cap on money per click; 0 is no cap")] = 0,
    max_bid: Annotated[float, Range(0, MAX_CPM, None, "the highest bid")] = 300,
) -> float:
    memory = state.memory
    if memory[LEVEL] == 0 or memory[LAST_START] != state.start_ms or state.auctions <= memory[LAST_AUCTIONS]:
        if memory[LEVEL] >= max_bid:
            # The last period could not spend its money, so its sums say little about this one.
            memory[AUCTIONS] = 0.0
        restart_count(state)
        correct(state, impressions, max_cpc, max_bid)
    elif state.auctions >= memory[LAST_AUCTIONS] + CORRECT_EVERY:
        measure(state)
        correct(state, impressions, max_cpc, max_bid)

    bid = memory[LEVEL] if impressions else memory[LEVEL] * pctr / state.base_ctr
    if max_cpc > 0 and bid > pctr * memory[CAP]:
        bid = pctr * memory[CAP]
    return bid if bid < max_bid else max_bid


def restart_count(state: State) -> None:
    state.memory[LAST_START] = float(state.start_ms)
    state.memory[LAST_AUCTIONS] = float(state.auctions)
    state.memory[LAST_SPENT] = float(state.spent_nanos)


def measure(state: State) -> None:
    """Adds the auctions and spend since the last correction to the fading sums."""
    memory = state.memory
    auctions = state.auctions - memory[LAST_AUCTIONS]
    spend = (state.spent_nanos - memory[LAST_SPENT]) / MICROS_PER_CPM
    restart_count(state)
    if state.budget_nanos - state.spent_nanos < memory[LEVEL] * MICROS_PER_CPM:
        # The budget is cutting bids short, so spend says nothing about the market.
        return
    memory[AGE] += auctions
    reach = min(REACH_OF_SEEN * memory[AGE], REACH_OF_LEFT * auctions_left(state)) + shortest_reach(state)
    # The second term drops a first guess that rested on a wild forecast.
    kept = min(reach / (reach + auctions), 2 * reach / memory[AUCTIONS])
    memory[SPEND] = memory[SPEND] * kept + max(spend, 0.0)
    weighted = auctions * richness(state)[0]
    memory[AUCTIONS] = memory[AUCTIONS] * kept + weighted
    memory[EXPOSURE] = memory[EXPOSURE] * kept + weighted * memory[LEVEL] * memory[LEVEL]


def shortest_reach(state: State) -> float:
    return max(SHORTEST_REACH, SHORTEST_SHARE * (state.auctions + auctions_left(state)))


def level_for(state: State, affordable: float) -> float:
    """The level at which an auction costs this much on average."""
    memory = state.memory
    # Prices spread evenly from 0 to twice their mean would call for this.
    guess = math.sqrt(4 * state.mean_price * affordable)
    if memory[AUCTIONS] > 0:
        # One average win is added to both sides, so that a few losses do not send the level soaring.
        win = min(STEADYING_AUCTIONS * affordable, state.mean_price)
        shortfall = (affordable * memory[AUCTIONS] + win) / (memory[SPEND] + win)
        level = math.sqrt(shortfall * memory[EXPOSURE] / memory[AUCTIONS])
        if not 1 / UPHEAVAL < shortfall < UPHEAVAL:
            memory[AGE] *= UPHEAVAL_FADE
        # After a time with nothing to buy, the level is so high that starting again is the quickest way down.
        if shortfall > 1 / UPHEAVAL or level < UPHEAVAL * guess:
            return level
    # The sums start as if the guess had been right for a while, which covers the wait for the first notices.
    memory[AGE] = 0.0
    memory[AUCTIONS] = shortest_reach(state)
    memory[EXPOSURE] = memory[AUCTIONS] * guess * guess
    memory[SPEND] = memory[AUCTIONS] * affordable
    return guess


def correct(state: State, impressions: float, max_cpc: float, max_bid: float) -> None:
    memory = state.memory
    left = auctions_left(state)
    left = max(left - EARLY * (state.auctions + left), left / 2) * richness(state)[1]
    level = level_for(state, max(float(state.budget_nanos - state.spent_nanos), 1.0) / MICROS_PER_CPM / left)
    level = min(level, max_bid if impressions else TOP_LEVEL * max_bid)

    if max_cpc > 0:
        memory[CAP] = capped_click_price(state, max_cpc)
        if not impressions:
            level = min(level, memory[CAP] * state.base_ctr)
    memory[LEVEL] = level


def capped_click_price(state: State, max_cpc: float) -> float:
    """Wins cost less than their bids, so this may pass the cap while the average cost stays under it."""
    delivered = (state.clicks + CLICKS_TO_TRUST) / (state.expected_clicks + CLICKS_TO_TRUST)
    cap = max_cpc * min(delivered, 1.0)
    spent = state.spent_nanos / NANOS_PER_UNIT
    in_hand = cap * state.expected_clicks - spent
    return 1000 * cap * max(1.0 + in_hand / (CAP_CUSHION * spent + state.mean_price / 1000), 0.5)
