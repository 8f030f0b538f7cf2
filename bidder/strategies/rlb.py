"""`rlb`: the dynamic programme of Cai et al., "Real-Time Bidding by Reinforcement Learning" (2017).

It bids the most at which a win is worth the future clicks that its price would have bought. A period is
played as episodes, each with an even share of the money left. Prices and budgets here are whole CPMs.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated

from bidder.budget.pacing import auctions_left
from bidder.history import TOP_PRICE, History
from bidder.strategies.state import State
from bidder.strategies.strategy import Range
from exchange.openrtb.money import MICROS_PER_CPM

# Places in `state.memory`: the period, the episode's first and last auctions, and the spend that ends it.
PERIOD_START, FIRST_AUCTION, LAST_AUCTION, LAST_NANOS = range(4)


def rlb(
    pctr: float,
    state: State,
    table: Sequence[float],
    episode: Annotated[float, Range(10, 10_000, None, "auctions in an episode", whole=True)] = 1000,
) -> float:
    """`table` holds its width, and then V(t, b) row by row."""
    memory = state.memory
    if memory[PERIOD_START] != state.start_ms or not (
        memory[FIRST_AUCTION] < state.auctions <= memory[LAST_AUCTION]
    ):
        start_episode(state, episode)
    auctions = int(memory[LAST_AUCTION]) - state.auctions + 1
    budget = max(int((memory[LAST_NANOS] - state.spent_nanos) / MICROS_PER_CPM), 0)

    width = int(table[0])
    if budget >= width:
        # Past the table's edge, a shorter episode with the same budget per auction stands in.
        auctions = max(auctions * (width - 1) // budget, 1)
        budget = width - 1
    here = 1 + (auctions - 1) * width + budget
    # V never falls as the budget grows, so halving finds the largest price that is worth paying.
    low, high = 0, min(budget, TOP_PRICE)
    while low < high:
        price = (low + high + 1) // 2
        if pctr + table[here - price] - table[here] >= 0:
            low = price
        else:
            high = price - 1
    return float(low)


def start_episode(state: State, episode: float) -> None:
    left = auctions_left(state)
    auctions = min(episode, float(int(left)))
    money = float(state.budget_nanos - state.spent_nanos)
    state.memory[PERIOD_START] = float(state.start_ms)
    state.memory[FIRST_AUCTION] = float(state.auctions)
    state.memory[LAST_AUCTION] = state.auctions + auctions - 1
    state.memory[LAST_NANOS] = state.spent_nanos + money * (auctions / left)


def tabulate(history: History, budget_per_auction: float, settings: Mapping[str, float]) -> Sequence[float]:
    # Imported here, since only this strategy needs numba in order to bid.
    from bidder.strategies.rlb_table import value_table

    return value_table(history, budget_per_auction, int(settings["episode"]))
