"""The backtest's one loop. It runs compiled over numpy records, or as it is over lists and dataclasses."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from bidder.arms import pick
from bidder.strategies.kernel import learn, limit, observe
from bidder.strategies.state import State
from exchange.clearing import NO_WINNER, Rules, clear
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM, NANOS_PER_UNIT, NO_BID

NO_FAULT = -1


class Auctions(NamedTuple):
    """Columns of the log, and of the outcomes that the loop fills in."""

    time_ms: Any
    pctr: Any
    floor_micros: Any
    outside_micros: Any
    would_click: Any
    bids_micros: Any
    winners: Any
    paid_micros: Any


class Players(NamedTuple):
    """Columns with a row per seat, and then with a row per arm. A seat's arms are consecutive."""

    first_arm: Any
    split_stream: Any
    day_left_nanos: Any
    chosen_arm: Any
    bid_micros: Any
    bounds: Any
    strategies: Any
    states: Any
    tallies: Any


class Terms(NamedTuple):
    """How the published protocols turn a price into a bid. The default is the live bidder's way."""

    whole_bids: bool = False
    top_bid: float = float(MAX_CPM)
    may_overspend: bool = False


@dataclass(slots=True)
class Tally:
    """The counted fields of ArmTotals."""

    auctions: int = 0
    bids: int = 0
    wins: int = 0
    clicks: int = 0
    spend_nanos: int = 0
    expected_clicks: float = 0.0
    pctr_squares: float = 0.0
    cost_squares: float = 0.0


def play_auctions(log: Auctions, first_number: int, players: Players, rules: Rules, terms: Terms) -> int:
    """Returns NO_FAULT, or stops at a strategy's first fault and returns its arm."""
    states, tallies, bids = players.states, players.tallies, players.bid_micros
    for row in range(len(log.time_ms)):
        number = first_number + row
        floor = log.floor_micros[row]
        for seat in range(len(bids)):
            arm = players.first_arm[seat]
            if players.bounds[arm] < inf:
                arm = pick(players.bounds, arm, players.split_stream[seat], number)
            state = states[arm]
            pctr = observe(state, log.time_ms[row], number, log.pctr[row], floor)
            cpm = ask(players.strategies[arm], pctr, state)
            if not -inf < cpm < inf:
                return int(arm)
            if terms.whole_bids:
                bid = whole_bid(state, cpm, terms)
            else:
                bid = limit(state, cpm, players.day_left_nanos[seat], rules.first_price)
            players.chosen_arm[seat] = arm
            bids[seat] = log.bids_micros[row, seat] = bid
            tallies[arm].auctions += 1
            tallies[arm].bids += bid != NO_BID

        winner, paid, _ = clear(bids, floor, log.outside_micros[row], rules, number)
        log.winners[row] = winner
        log.paid_micros[row] = paid
        if winner != NO_WINNER:
            arm = players.chosen_arm[winner]
            clicks = int(log.would_click[row])
            players.day_left_nanos[winner] -= paid
            learn(states[arm], 1, bids[winner], paid, states[arm].pctr, clicks)
            count_win(tallies[arm], paid, states[arm].pctr, clicks)
    return NO_FAULT


def ask(strategy: Any, pctr: float, state: State) -> float:
    """Here the strategy is an ArmRunner. The compiled loop has a function pointer in its place."""
    return float(strategy.ask(pctr))


def whole_bid(state: State, cpm: float, terms: Terms) -> int:
    left = state.budget_nanos - state.spent_nanos
    if cpm < 0 or (terms.may_overspend and left <= 0):
        return NO_BID
    bid = int(min(cpm, terms.top_bid)) * MICROS_PER_CPM
    return bid if terms.may_overspend else min(bid, left)


def count_win(tally: Tally, paid_micros: int, pctr: float, clicks: int) -> None:
    cost = paid_micros / NANOS_PER_UNIT
    tally.wins += 1
    tally.clicks += clicks
    tally.spend_nanos += paid_micros
    tally.expected_clicks += pctr
    tally.pctr_squares += pctr * pctr
    tally.cost_squares += cost * cost
