import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from bidder.arms import CampaignArms
from bidder.history import History
from exchange.clearing import Rules
from exchange.openrtb.money import to_money, to_nanos
from replay.api import compare
from replay.backtest.bound import HindsightBound
from replay.backtest.driver import Backtest
from replay.driver import Stretch
from replay.history import history_of, hourly_spend, sums_of
from replay.logs.generator import synthetic_day
from tests.replay.backtest.markets import START_MS, even_day, plan_of, play_alone

ROWS = 100_000


@pytest.fixture(scope="module")
def days():
    return [synthetic_day(index, rows=ROWS, seed=11) for index in range(2)]


def share_of_bound(table, pctr, history, share):
    cost = np.maximum(table["price_micros"].to_numpy(), table["floor_micros"].to_numpy())
    budget = to_money(table["price_micros"].sum()) * share
    _, totals = play_alone(Stretch(0, table, pctr, None, history), "dual", budget)
    assert 0.99 <= totals.spend_nanos / to_nanos(budget) <= 1
    return totals.expected_clicks / HindsightBound(pctr, cost).at(to_nanos(budget))


def test_the_bound_buys_the_best_value_first_and_the_last_in_part():
    bound = HindsightBound(np.array([0.1, 0.4, 0.3, 0.05]), np.array([10, 20, 10, 0]))
    assert [bound.at(budget) for budget in (0, 10, 20, 1000)] == pytest.approx([0.05, 0.35, 0.55, 0.85])


@pytest.mark.parametrize(
    ("file", "history", "least"),
    [
        ("2997/test.theta.txt", "2997/info.json", [0.96, 0.98, 0.98]),
        ("2997/test.theta.txt", None, [0.96, 0.98, 0.98]),
        ("1458/test.txt", "1458/train.txt", [0.98] * 3),
        ("1458/train.txt", None, [0.98] * 3),
    ],
)
def test_nears_the_bound_on_scored_files(test_data, file, history, least):
    scored = test_data / "ipinyou/scored"
    table = compare(scored / file, ["dual"], ["1/32", "1/16", "1/5"], history=history and scored / history)
    assert (table["share_of_bound"].to_numpy() >= least).all()
    assert (table["spend"] / table["budget"]).is_between(0.99, 1).all()


@pytest.mark.parametrize("share", [1 / 32, 1 / 16, 1 / 5])
@pytest.mark.parametrize(("forecast", "least"), [(1, 0.98), (0.8, 0.95), (1.25, 0.95)])
def test_nears_the_bound_on_synthetic_days_even_with_a_wrong_forecast(days, share, forecast, least):
    history = history_of([sums_of(days[0])])
    history = replace(history, auctions_per_day=ROWS * forecast, traffic_is_exact=forecast == 1)
    assert share_of_bound(days[1], days[1]["true_ctr"].to_numpy(), history, share) >= least


def test_saves_money_for_the_hours_that_history_found_richer(days):
    earlier, pctr = (
        day["true_ctr"].to_numpy() * (1 + (day["time_ms"] // 3_600_000 % 24 > 15).to_numpy()) for day in days
    )
    blind = history_of([sums_of(days[0])])
    informed = replace(blind, hourly_spend=hourly_spend(days[0], earlier))
    assert share_of_bound(days[1], pctr, blind, 1 / 16) < 0.96
    assert share_of_bound(days[1], pctr, informed, 1 / 16) > 0.985


def test_needs_no_history_at_all():
    day = even_day(ROWS, history=History())
    assert share_of_bound(day.table, day.pctr, day.history, 1 / 16) > 0.98


def test_an_impressions_goal_buys_the_cheapest_auctions():
    day = even_day(ROWS)
    cost = np.sort(np.maximum(day.table["price_micros"], day.table["floor_micros"]))
    most = np.searchsorted(cost.cumsum(), to_nanos(300))
    wins = play_alone(day, "dual", 300, impressions=1)[1].wins
    assert wins > 0.97 * most
    assert wins > 1.1 * play_alone(day, "dual", 300)[1].wins


@pytest.mark.parametrize("settings", [{}, {"impressions": 1}])
@pytest.mark.parametrize("budget", [3000, None])
def test_a_cap_on_cost_per_click_is_kept_and_nearly_reached(settings, budget):
    _, totals = play_alone(even_day(ROWS), "dual", budget, max_cpc=0.8, **settings)
    spend = to_money(totals.spend_nanos)
    assert 0.72 < spend / totals.expected_clicks <= 0.8
    assert spend / totals.clicks <= 0.8


def test_a_cap_that_does_not_bind_costs_next_to_nothing():
    day = even_day(ROWS)
    capped, free = (play_alone(day, "dual", 300, max_cpc=cap)[1].expected_clicks for cap in (5, 0))
    assert capped == pytest.approx(free, rel=0.002)


def test_recovers_when_a_rival_that_won_everything_leaves():
    day = even_day(ROWS)
    outbid = pl.int_range(ROWS).is_between(0.4 * ROWS, 0.6 * ROWS)
    table = day.table.with_columns(price_micros=pl.when(outbid).then(10**9).otherwise("price_micros"))
    assert share_of_bound(table, day.pctr, day.history, 1 / 32) > 0.93


def test_holds_steady_when_notices_come_half_a_percent_of_the_day_late():
    day, lag = even_day(ROWS), ROWS // 200
    cost = np.maximum(day.table["price_micros"].to_numpy(), day.table["floor_micros"].to_numpy())
    runner = CampaignArms(plan_of("dual", 200, day.history).campaigns[0], day.history, 0).arm_for(START_MS, 0)
    notices, left, expected_clicks = {}, to_nanos(200), 0
    for number, (now, pctr, price) in enumerate(
        zip(day.table["time_ms"], day.pctr.tolist(), cost.tolist(), strict=True)
    ):
        if number in notices:
            runner.won(*notices.pop(number))
        if (bid := runner.price(now, number, pctr, 0, left)) >= price:
            notices[number + lag] = bid, price, pctr
            left, expected_clicks = left - price, expected_clicks + pctr
    assert expected_clicks > 0.98 * HindsightBound(day.pctr, cost).at(to_nanos(200))


def test_a_day_with_no_budget_does_not_spoil_the_next():
    first, second = even_day(ROWS, day=0), even_day(ROWS, day=1)
    backtest = Backtest({"seat": plan_of("dual", None, first.history)}, Rules(), 0)
    backtest.play(first)
    backtest.apply("seat", plan_of("dual", 400, second.history))
    backtest.play(second)
    fresh = play_alone(second, "dual", 400)[1]
    assert backtest.totals("seat")[1].expected_clicks > 0.99 * fresh.expected_clicks
