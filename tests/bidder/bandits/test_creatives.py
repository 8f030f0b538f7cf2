from collections import Counter

import numpy as np
import pytest

from bidder.bandits.creatives import CreativeChooser
from bidder.bandits.policies import chance_of_best
from bidder.plan import Campaign, Creative

ALL = (0, 1, 2)


def chooser(policy, weights=(1, 1, 1), stream=1):
    creatives = tuple(Creative(id=name, weight=weight) for name, weight in zip("abc", weights, strict=True))
    return CreativeChooser(Campaign(creatives=creatives, creative_policy=policy), stream)


def shares(chooser, eligible=ALL, numbers=range(6000)):
    counts = Counter(chooser.choose(number, eligible) for number in numbers)
    return [counts[index] / len(numbers) for index in ALL]


@pytest.mark.parametrize(
    ("policy", "weights", "eligible", "expected"),
    [
        ("ab", (1, 1, 1), ALL, [1 / 3] * 3),
        ("thompson", (9, 1, 1), ALL, [1 / 3] * 3),
        ("ucb1", (9, 1, 1), ALL, [1 / 3] * 3),
        ("gp", (0.7, 0.2, 0.1), ALL, [0.7, 0.2, 0.1]),
        ("gp", (0.6, 0.3, 0.1), (1, 2), [0, 0.75, 0.25]),
        ("gp", (1, 0, 0), (1, 2), [0, 0.5, 0.5]),
    ],
)
def test_traffic_before_any_win(policy, weights, eligible, expected):
    assert shares(chooser(policy, weights), eligible) == pytest.approx(expected, abs=0.04)


def test_a_weight_of_zero_gets_nothing_while_another_creative_fits():
    assert shares(chooser("gp", (1, 0, 1e-4)))[1] == 0


def test_a_worker_that_sees_every_nth_auction_splits_evenly_too():
    assert shares(chooser("ab"), numbers=range(0, 1365 * 3000, 1365)) == pytest.approx([1 / 3] * 3, abs=0.04)


def test_thompson_shows_each_creative_with_its_chance_of_being_best():
    thompson = chooser("thompson")
    thompson.update({"a": 1000, "b": 1000, "c": 1000, "retired": 5}, {"a": 1, "c": 3})
    chances = chance_of_best(np.full(3, 1000.0), np.array([1.0, 0, 3]), np.random.default_rng(0))
    assert chances[2] > 0.7
    assert shares(thompson) == pytest.approx(chances, abs=0.04)


def test_ucb1_tries_a_new_creative_and_then_follows_its_bound():
    ucb = chooser("ucb1")
    ucb.update({"a": 5000, "b": 5000}, {"a": 500, "b": 1500})
    assert shares(ucb) == [0, 0, 1]
    ucb.update({"a": 5000, "b": 5000, "c": 5000}, {"a": 500, "b": 1500})
    assert shares(ucb) == [0, 1, 0]
    assert shares(ucb, (0, 2)) == [1, 0, 0]


def test_a_click_may_arrive_before_its_win():
    thompson = chooser("thompson")
    thompson.update({}, {"b": 30})
    assert shares(thompson)[1] > 0.9


def test_a_restarted_worker_chooses_as_it_did_before():
    old, new = chooser("thompson"), chooser("thompson")
    old.update({"a": 10}, {})
    for worker in (old, new):
        worker.update({"a": 50, "b": 40}, {"b": 1})
    assert [old.choose(n, ALL) for n in range(200)] == [new.choose(n, ALL) for n in range(200)]


def test_thompson_learns_from_clicks_that_come_five_thousand_wins_late():
    thompson, rng = chooser("thompson"), np.random.default_rng(3)
    wins, clicks, on_the_way = Counter(), Counter(), [[] for _ in range(5)]
    for start in range(0, 60_000, 1000):
        shown = np.array([thompson.choose(number, ALL) for number in range(start, start + 1000)])
        wins.update("abc"[index] for index in shown)
        on_the_way.append(shown[rng.random(1000) < np.array([0.002, 0.004, 0.008])[shown]])
        clicks.update("abc"[index] for index in on_the_way.pop(0))
        thompson.update(wins, clicks)
    assert wins["c"] > 45_000
