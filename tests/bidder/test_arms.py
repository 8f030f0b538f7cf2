from collections import Counter
from datetime import datetime

import pytest

from bidder.arms import CampaignArms
from bidder.budget.pacing import auctions_left
from bidder.history import History
from bidder.plan import Arm, Campaign, Window
from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_nanos

MIDNIGHT = 15_862 * DAY_MS
TWO_ARMS = (Arm(name="a", share=0.75), Arm(name="b", share=0.25))


def arms_of(**fields):
    return CampaignArms(Campaign(budget=100, **fields), History(auctions_per_day=24_000), 0)


def spend(runner, money):
    runner.won(to_nanos(money), to_nanos(money), 0.001)


def test_arms_split_traffic_and_budget():
    arms = arms_of(arms=TWO_ARMS)
    taken = Counter(arms.arm_for(MIDNIGHT, number).name for number in range(10_000))
    assert taken["b"] == pytest.approx(2500, abs=150)
    assert [runner.state.budget_nanos for runner in arms.runners] == [to_nanos(75), to_nanos(25)]


def test_a_late_win_does_not_touch_the_next_day_and_time_does_not_go_back():
    arms = arms_of()
    yesterday, today = arms.arm_for(MIDNIGHT - 1, 0), arms.arm_for(MIDNIGHT, 1)
    spend(yesterday, 5)
    assert today.state.spent_nanos == 0
    arms.replan(Campaign(budget=100), History())
    assert (arms.arm_for(MIDNIGHT - 1, 2), arms.day) == (today, 15_862)


def test_a_day_follows_the_time_zone_through_a_change_of_clocks():
    arms = arms_of(timezone="Europe/Berlin")
    runner = arms.arm_for(int(datetime.fromisoformat("2024-03-31T00:30+01:00").timestamp()) * 1000, 0)
    assert runner.state.length_ms == 23 * HOUR_MS
    assert runner.state.start_ms % DAY_MS == 23 * HOUR_MS


def test_a_new_plan_cannot_forget_the_days_spend():
    arms = arms_of()
    spend(arms.arm_for(MIDNIGHT, 0), 40)
    arms.replan(Campaign(budget=100, arms=(Arm(settings={"base_bid": 9}),)), History())
    assert arms.arm_for(MIDNIGHT, 1).state.spent_nanos == to_nanos(40)
    arms.replan(Campaign(budget=100, arms=TWO_ARMS), History())
    arms.roll(MIDNIGHT)
    assert [runner.state.spent_nanos for runner in arms.runners] == [to_nanos(30), to_nanos(10)]


def test_the_campaigns_own_arm_has_the_whole_day_outside_a_window():
    window = Window(name="w", start_ms=MIDNIGHT + HOUR_MS, end_ms=MIDNIGHT + 7 * HOUR_MS, arms=TWO_ARMS)
    arms = arms_of(arms=(Arm(name="own"),), window=window)
    spend(arms.arm_for(MIDNIGHT, 0), 3)
    assert (arms.window, [runner.name for runner in arms.runners]) == ("", ["own"])

    arms.roll(window.start_ms)
    assert arms.window == "w"
    assert [runner.state.budget_nanos for runner in arms.runners] == [to_nanos(18.75), to_nanos(6.25)]
    for runner in arms.runners:
        assert runner.state.spent_nanos == 0
        spend(runner, 4)

    after = arms.arm_for(window.end_ms, 1)
    assert (after.name, after.state.spent_nanos, after.state.budget_nanos) == (
        "own",
        to_nanos(11),
        to_nanos(100),
    )


def test_the_forecast_is_corrected_by_a_bidder_that_starts_at_noon():
    runner = arms_of().arm_for(MIDNIGHT, 0)
    for number in range(12_000):
        runner.price(MIDNIGHT + 12 * HOUR_MS + number * 1800, number, None, 0, 0)
    assert auctions_left(runner.state) == pytest.approx(12_000, rel=0.05)


@pytest.mark.parametrize(
    "fields",
    [
        {"timezone": "Mars/Olympus"},
        {"arms": (Arm(), Arm())},
        {"arms": (Arm(strategy="nothing"),)},
        {"window": Window(name="w", start_ms=5, end_ms=5)},
    ],
)
def test_a_wrong_plan_changes_nothing(fields):
    arms = arms_of()
    with pytest.raises(InputError):
        arms.replan(Campaign(budget=1, **fields), History())
    assert arms.arm_for(MIDNIGHT, 0).state.budget_nanos == to_nanos(100)
