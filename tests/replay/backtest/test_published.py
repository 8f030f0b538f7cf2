"""The published tables of Cai et al. and Zhang et al. Their costs are a thousand times the spend."""

import json

import numpy as np
import pytest

from exchange.openrtb.errors import InputError
from replay.api import backtest

FILES = {"rlb": ("2997/test.theta.txt", "2997/info.json"), "optimal-rtb": ("1458/test.txt", "1458/train.txt")}


def seat_of(test_data, protocol, budget, strategy, settings):
    log, history = (test_data / "ipinyou/scored" / name for name in FILES[protocol])
    result = backtest(log, strategy, history=history, protocol=protocol, budget=budget, settings=settings)
    return result.summary["seats"][0]


def figures(seat):
    return seat["wins"], seat["clicks"], round(seat["spend"] * 1000)


@pytest.mark.parametrize(
    ("protocol", "budget", "strategy", "settings", "published"),
    [
        ("rlb", "1/32", "mcpc", {}, (14_752, 48, 307_751)),
        ("rlb", "1/32", "lin", {"base_bid": 10}, (32_208, 71, 203_610)),
        ("rlb", "1/32", "rlb", {}, (39_680, 78, 304_375)),
        ("optimal-rtb", "1/16", "const", {"price": 5}, (740, 0, 2_958)),
        ("optimal-rtb", "1/16", "lin", {"base_bid": 75}, (10_843, 13, 339_097)),
        ("optimal-rtb", "1/16", "ortb", {"c": 32, "k": 290}, (12_556, 11, 339_091)),
    ],
)
def test_published_rows(test_data, protocol, budget, strategy, settings, published):
    assert figures(seat_of(test_data, protocol, budget, strategy, settings)) == published


def test_rlb_at_another_budget_equals_a_direct_reading_of_its_definition(test_data):
    log, history = (test_data / "ipinyou/scored" / name for name in FILES["rlb"])
    info = json.loads(history.read_text())
    budget = int(info["cost_train"] / info["imp_train"] / 16 * 1000)
    chance = np.array(info["price_counter_train"]) + 1.0
    chance /= chance.sum()
    value = np.zeros((1000, budget + 1))
    for t in range(1, 1000):
        before = value[t - 1]
        value[t] = before
        for price in range(301):
            gain = info["clk_train"] / info["imp_train"] + before[: budget + 1 - price] - before[price:]
            value[t, price:] += chance[price] * np.maximum(gain, 0)
        value[t, 0] = 0

    wins = clicks = cost = 0
    for number, (click, price, pctr) in enumerate(np.loadtxt(log).tolist()):
        if number % 1000 == 0:
            left = budget
        row = value[999 - number % 1000]
        if price <= left and pctr + row[left - int(price)] - row[left] >= 0:
            wins, clicks, cost, left = wins + 1, clicks + click, cost + price, left - int(price)

    seat = seat_of(test_data, "rlb", "1/16", "rlb", {})
    assert figures(seat) == (wins, clicks, cost)
    assert seat["budget"] == 157 * budget / 1000


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"protocol": "rlb"}, "--history"),
        ({"protocol": "optimal-rtb", "budget": 100}, "takes a share"),
        ({"protocol": "optimal-rtb", "bidders": 2}, "one bidder"),
        ({"protocol": "optimal-rtb", "auction": "first-price"}, "logged price"),
    ],
)
def test_what_a_protocol_does_not_define_is_refused(tmp_path, fields, remedy):
    (tmp_path / "scored.txt").write_text("0 50 0.001\n1 20 0.002\n")
    with pytest.raises(InputError, match=remedy):
        backtest(tmp_path / "scored.txt", "const", **fields)
