"""The second-price game. `play_game` keeps the rules and balances, and a table holds each round's auction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bidder.bandits.players import Player
from exchange.clearing import Rules, clear
from exchange.openrtb.draws import stream_of
from exchange.openrtb.money import MICROS_PER_CPM, NO_BID, to_cpm, to_micros
from replay.games.roster import Entry, recruit
from replay.games.settings import ArenaSettings

# A bid of 1 travels as a CPM of 1, so balances are in millionths.
CLICK_MICROS = MICROS_PER_CPM
OUT_BELOW_MICROS = -1000 * MICROS_PER_CPM


class Table(Protocol):
    def start(self, seed: int) -> None:
        """Seat fresh players for the game of this seed."""

    def auction(self, number: int, user: int, clicks: bool, seats: Sequence[int]) -> tuple[int, int]:
        """The winner among `seats`, and its price in micros. The players learn the outcome."""


@dataclass(frozen=True)
class Game:
    """A value for each round that was played."""

    users: list[int]
    winners: list[int]
    prices_micros: list[int]
    clicked: list[bool]


def rules_of(seed: int) -> Rules:
    return Rules(lone_bidder_pays_bid=True, tie_stream=stream_of(seed, "ties"))


def play_game(table: Table, players: int, settings: ArenaSettings, seed: int) -> Game:
    rng = np.random.default_rng(seed)
    secret_chances = rng.random(settings.users)
    visitors = rng.integers(settings.users, size=settings.rounds)
    users, clicked = visitors.tolist(), (rng.random(settings.rounds) < secret_chances[visitors]).tolist()

    table.start(seed)
    seats = list(range(players))
    balances = [0] * players
    winners, prices = [], []
    for number, user in enumerate(users):
        winner, price = table.auction(number, user, clicked[number], seats)
        winners.append(winner)
        prices.append(price)
        balances[winner] += CLICK_MICROS * clicked[number] - price
        if balances[winner] < OUT_BELOW_MICROS:
            seats.remove(winner)
            if not seats:
                break
    return Game(users[: len(winners)], winners, prices, clicked[: len(winners)])


class LocalTable:
    """All the players in this process."""

    def __init__(self, entries: Sequence[Entry], settings: ArenaSettings) -> None:
        self._builders = [recruit(entry, settings) for entry in entries]
        self._players: list[Player] = []
        self._rules = Rules()

    def start(self, seed: int) -> None:
        self._players = [build(seed) for build in self._builders]
        self._rules = rules_of(seed)

    def auction(self, number: int, user: int, clicks: bool, seats: Sequence[int]) -> tuple[int, int]:
        players = self._players
        bids = [NO_BID] * len(players)
        for seat in seats:
            bids[seat] = to_micros(players[seat].bid(user))
        winner, price_micros, _ = clear(bids, 0, 0, self._rules, number)
        price = to_cpm(price_micros)
        for seat in seats:
            if seat == winner:
                players[seat].notify(True, price, clicks)
            else:
                players[seat].notify(False, price, None)
        return winner, price_micros
