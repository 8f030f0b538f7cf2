"""The arena's built-in players. Each learns which users are worth a bid from its own wins.

A player is built with the numbers of users and rounds. Each round calls `bid` and then `notify`.
"""

from math import log
from random import Random
from typing import Protocol

from bidder.bandits.policies import posterior, upper_bound

TOP_BID = 0.99


class Player(Protocol):
    def bid(self, user_id: int) -> float: ...

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        """Only the winner learns of the click. The others get None."""


class RandomPlayer:
    def __init__(self, users: int, rounds: int, rng: Random) -> None:
        self._random = rng.random

    def bid(self, user_id: int) -> float:
        return self._random()

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        pass


class _ProfitLearner:
    """Keeps the mean profit per win of each user."""

    def __init__(self, users: int, rounds: int, rng: Random) -> None:
        self._random = rng.random
        self._wins = [0] * users
        self._profits = [0.0] * users
        self._user = 0

    def _learn(self, profit: float) -> None:
        user = self._user
        self._wins[user] += 1
        self._profits[user] += (profit - self._profits[user]) / self._wins[user]


class EpsilonGreedy(_ProfitLearner):
    def __init__(self, users: int, rounds: int, rng: Random, epsilon: float) -> None:
        super().__init__(users, rounds, rng)
        self._epsilon = epsilon
        self._best = 0.0

    def bid(self, user_id: int) -> float:
        self._user = user_id
        if self._random() < self._epsilon:
            return self._random()
        return TOP_BID if self._profits[user_id] >= self._best else TOP_BID * self._random()

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        if won:
            was_best = self._profits[self._user] >= self._best
            self._learn(bool(clicked) - price)
            self._best = max(self._profits) if was_best else max(self._best, self._profits[self._user])


class Ucb(_ProfitLearner):
    OPENING_WINS = 10

    def __init__(self, users: int, rounds: int, rng: Random) -> None:
        super().__init__(users, rounds, rng)
        self._all_wins = 0
        self._log_all_wins = 0.0
        self._leader = 0

    def bid(self, user_id: int) -> float:
        self._user = user_id
        if self._wins[user_id] < self.OPENING_WINS:
            return 1.0
        bound = self._bound(user_id)
        # Most users trail the last known leader, which spares a look at all the others.
        if bound >= self._bound(self._leader):
            self._leader = max(range(len(self._wins)), key=self._bound)
            if bound >= self._bound(self._leader):
                return TOP_BID
        return max(self._profits[user_id], 0.0) * self._random()

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        if won:
            self._learn(bool(clicked) - price)
            self._all_wins += 1
            self._log_all_wins = log(self._all_wins)

    def _bound(self, user: int) -> float:
        wins = self._wins[user]
        # A user that it has never won gets the opening bid, and takes no part in the ranking.
        return upper_bound(self._profits[user], wins, self._log_all_wins, 1.0) if wins else float("-inf")


class Bayes:
    """Bids what a win is worth: the chance of a click, plus the profit that one more observation will save.

    Against a price that is uniform on 0..1, a bid that misses the true chance by e forgoes e^2 / 2 a visit.
    After n observations, counting the prior's two, one more cuts the expected e^2 by about
    mean * (1 - mean) / (n + 1)^2. Later wins come at a rate of `mean` a visit and shrink that saving, and
    summing it over the user's remaining visits gives the term in `bid`.
    """

    def __init__(self, users: int, rounds: int, rng: Random) -> None:
        self._users = users
        self._rounds_left = rounds
        self._wins = [0.0] * users
        self._clicks = [0.0] * users
        self._user = 0

    def bid(self, user_id: int) -> float:
        self._user = user_id
        self._rounds_left -= 1
        hits, misses = posterior(self._wins[user_id], self._clicks[user_id])
        mean = hits / (hits + misses)
        after = hits + misses + 1
        visits = self._rounds_left / self._users
        return mean + mean * (1 - mean) * visits / (2 * after * (after + mean * visits))

    def notify(self, won: bool, price: float, clicked: bool | None) -> None:
        if won:
            self._wins[self._user] += 1
            self._clicks[self._user] += bool(clicked)
