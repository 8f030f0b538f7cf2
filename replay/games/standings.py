"""Balances over time and the final table, derived from the rounds of the arena's games."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.games.arena import CLICK_MICROS, OUT_BELOW_MICROS, Game
from replay.games.results import checkpoints, mean_with_interval


class Standings:
    def __init__(self, names: Sequence[str], rounds: int) -> None:
        self._names = names
        self._marks = np.array(checkpoints(rounds))
        # An item per game. Balances are by checkpoint and player, the others by player.
        self._balances_micros: list[NDArray[np.int64]] = []
        self._wins: list[NDArray[np.int64]] = []
        self._clicks: list[NDArray[np.int64]] = []

    def add(self, game: Game) -> None:
        winners, clicked = np.array(game.winners), np.array(game.clicked)
        profits = CLICK_MICROS * clicked - np.array(game.prices_micros)
        changes = np.zeros((len(self._marks), len(self._names)), dtype=np.int64)
        np.add.at(changes, (np.searchsorted(self._marks, np.arange(len(winners)), "right"), winners), profits)
        self._balances_micros.append(changes.cumsum(axis=0))
        self._wins.append(np.bincount(winners, minlength=len(self._names)))
        self._clicks.append(np.bincount(winners[clicked], minlength=len(self._names)))

    def records(self) -> pl.DataFrame:
        balances = np.stack(self._balances_micros)
        game, mark, player = np.indices(balances.shape).reshape(3, -1)
        return pl.DataFrame(
            {
                "game": game,
                "round": self._marks[mark],
                "player": pl.Series(self._names).gather(player),
                "balance": balances.ravel() / CLICK_MICROS,
            }
        )

    def players(self) -> list[dict[str, Any]]:
        finals = np.stack(self._balances_micros)[:, -1]
        first = finals == finals.max(axis=1, keepdims=True)
        per_game = {
            "wins": self._wins,
            "clicks": self._clicks,
            "first_share": first,
            "first_with_profit_share": first & (finals > 0),
            "out_share": finals < OUT_BELOW_MICROS,
        }
        means = {key: np.mean(np.asarray(values), axis=0) for key, values in per_game.items()}
        return [
            {
                "name": name,
                **mean_with_interval("balance", finals[:, seat] / CLICK_MICROS),
                **{key: float(values[seat]) for key, values in means.items()},
            }
            for seat, name in enumerate(self._names)
        ]


def rounds_table(game: Game, index: int, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "game": index,
            "round": np.arange(1, len(game.winners) + 1),
            "user": game.users,
            "winner": pl.Series(names).gather(game.winners),
            "price_micros": game.prices_micros,
            "clicked": game.clicked,
        }
    )
