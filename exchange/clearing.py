"""Who wins and what they pay. The live exchange, the backtest and the arena all call `clear`."""

from collections.abc import Sequence
from typing import NamedTuple

from exchange.openrtb.draws import draw
from exchange.openrtb.money import NO_BID

NO_WINNER = -1


class Rules(NamedTuple):
    first_price: bool = False
    tie_beats_outside: bool = True
    lone_bidder_pays_bid: bool = False
    tie_stream: int = 0


def clear(
    bids_micros: Sequence[int], floor_micros: int, outside_micros: int, rules: Rules, number: int
) -> tuple[int, int, int]:
    """The winning seat, its price, and the least that it had to bid. Takes one bid, or NO_BID, per seat.

    With no winner, the price is 0 and the least bid is what would have won.
    """
    winner = NO_WINNER
    best = NO_BID
    runner_up = NO_BID
    tied = 0
    for seat in range(len(bids_micros)):
        bid = bids_micros[seat]
        if bid < floor_micros:
            continue
        if bid > best:
            winner, best, runner_up, tied = seat, bid, best, 1
        elif bid == best:
            runner_up = bid
            tied += 1
            if draw(rules.tie_stream + tied, number) * tied < 1:
                winner = seat
        elif bid > runner_up:
            runner_up = bid

    reserve = max(floor_micros, outside_micros)
    if best < reserve or (best == outside_micros and not rules.tie_beats_outside):
        return NO_WINNER, 0, reserve
    least = max(reserve, runner_up)
    if rules.first_price or (rules.lone_bidder_pays_bid and runner_up == NO_BID):
        return winner, best, least
    return winner, least, least
