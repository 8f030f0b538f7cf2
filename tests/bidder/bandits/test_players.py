from math import log, sqrt
from random import Random

import pytest

from bidder.bandits.players import TOP_BID, Bayes, EpsilonGreedy, Ucb


def win(player, user, price, clicked, times=1):
    for _ in range(times):
        player.bid(user)
        player.notify(True, price, clicked)


def test_greedy_counts_a_tie_as_best_and_drops_a_user_that_lost_money():
    player = EpsilonGreedy(3, 100, Random(0), epsilon=0)
    assert [player.bid(user) for user in range(3)] == [TOP_BID] * 3
    win(player, 0, 0.5, False)
    assert [player.bid(user) == TOP_BID for user in range(3)] == [False, True, True]
    win(player, 1, 0.5, True)
    assert [player.bid(user) == TOP_BID for user in range(3)] == [False, True, False]
    win(player, 1, 0.9, False)
    assert [player.bid(user) == TOP_BID for user in range(3)] == [False, False, True]


def test_greedy_explores_with_probability_epsilon():
    player = EpsilonGreedy(1, 100, Random(0), epsilon=0.3)
    assert sum(player.bid(0) != TOP_BID for _ in range(5000)) == pytest.approx(1500, rel=0.07)


def test_ucb_follows_its_definition_in_every_round():
    rng, users = Random(1), 6
    player, profits = Ucb(users, 3000, Random(2)), [[] for _ in range(users)]
    for _ in range(1500):
        user = rng.randrange(users)
        bid = player.bid(user)
        if len(profits[user]) < 10:
            assert bid == 1
        else:
            total = sum(map(len, profits))
            bounds = [sum(p) / len(p) + sqrt(2 * log(total) / len(p)) if p else -9 for p in profits]
            if bounds[user] == max(bounds):
                assert bid == TOP_BID
            else:
                assert 0 <= bid <= max(0, sum(profits[user]) / len(profits[user]))
        won, price, clicked = rng.random() < 0.6, rng.random() / 2, rng.random() < user / users
        player.notify(won, price, clicked if won else None)
        if won:
            profits[user].append(clicked - price)


def test_bayes_pays_for_information_only_while_it_can_use_it():
    assert Bayes(5, 10_000, Random()).bid(0) > Bayes(5, 20, Random()).bid(0) > 0.5
    player = Bayes(5, 5, Random())
    win(player, 0, 0.2, True, times=3)
    player.bid(0)
    player.notify(False, 0.9, None)
    assert player.bid(0) == pytest.approx(4 / 5)
