"""The strategies that are one formula. Each returns a CPM."""

import math
from collections.abc import Mapping
from typing import Annotated

from bidder.strategies.state import State
from bidder.strategies.strategy import Range
from exchange.openrtb.draws import draw
from exchange.openrtb.money import MAX_CPM

BASE_BID = "the bid for an auction of average pCTR"


def _price(search: tuple[float, float], doc: str) -> Range:
    return Range(0, MAX_CPM, search, doc, is_price=True)


def const(pctr: float, state: State, price: Annotated[float, _price((5, 300), "the bid")] = 50) -> float:
    return price


def rand(
    pctr: float,
    state: State,
    low: Annotated[float, Range(0, MAX_CPM, None, "the lowest bid")] = 0,
    high: Annotated[float, _price((10, 300), "the highest bid")] = 100,
) -> float:
    return low + (high - low) * draw(state.stream, state.number)


def rand_conflict(settings: Mapping[str, float]) -> str | None:
    low, high = settings["low"], settings["high"]
    return f"low is {low:g}, which is above high, {high:g}; raise high" if low > high else None


def mcpc(
    pctr: float,
    state: State,
    cpc: Annotated[float, Range(0, MAX_CPM, None, "money per click; 0 takes history's cost per click")] = 0,
) -> float:
    return pctr * (cpc * 1000 if cpc > 0 else state.mean_price / state.base_ctr)


def lin(pctr: float, state: State, base_bid: Annotated[float, _price((5, 300), BASE_BID)] = 50) -> float:
    return pctr * base_bid / state.base_ctr


def ortb(
    pctr: float,
    state: State,
    c: Annotated[float, _price((5, 100), "the bid that wins half of all auctions")] = 50,
    k: Annotated[float, _price((10, 1000), "the scale of bids; a larger budget takes more")] = 150,
) -> float:
    return math.sqrt(c * pctr * k / state.base_ctr + c * c) - c


def paced_lin(
    pctr: float,
    state: State,
    base_bid: Annotated[float, _price((20, 100), BASE_BID)] = 50,
    ctr_coef: Annotated[float, Range(0, 2, (0, 1), "the weight of pCTR over the average CTR")] = 1,
    pay_to_bid_coef: Annotated[float, Range(0, 2, (0, 1), "the weight of mean bid over mean price paid")] = 0,
    pacing_coef: Annotated[float, Range(0, 2, (0, 1), "the weight of planned spend over spend so far")] = 1,
) -> float:
    by_ctr = 1.0 + ctr_coef * (pctr / state.avg_ctr - 1.0)
    by_ratio = 1.0 + pay_to_bid_coef * (state.ratio - 1.0)
    by_pace = 1.0 + pacing_coef * (state.pace - 1.0)
    if by_ctr <= 0 or by_ratio <= 0 or by_pace <= 0:
        return 0.0
    return base_bid * by_ctr * by_ratio * by_pace
