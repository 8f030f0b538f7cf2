from pathlib import Path

import pytest

from bidder.arms import CampaignArms, Delta
from bidder.history import History
from bidder.plan import Arm, Campaign
from bidder.strategies.registry import BUILT_IN
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import NO_BID, UNLIMITED_NANOS, to_cpm, to_micros, to_nanos

MIDNIGHT = 15_862 * 86_400_000
NOON = MIDNIGHT + 43_200_000
HISTORY = History(avg_ctr=0.001, mean_price=60, ratio=1.6, impressions=10**6)


def runner_of(strategy, history=HISTORY, **settings):
    campaign = Campaign(budget=100, arms=(Arm(strategy=strategy, settings=settings),))
    return CampaignArms(campaign, history, 0).arm_for(MIDNIGHT, 0)


def bid(runner, pctr=0.002, number=0):
    return to_cpm(runner.price(NOON, number, pctr, 0, UNLIMITED_NANOS))


@pytest.mark.parametrize(
    ("strategy", "settings", "cpm"),
    [
        ("const", {"price": 80}, 80),
        ("mcpc", {}, 120),
        ("mcpc", {"cpc": 10}, 20),
        ("lin", {"base_bid": 30}, 60),
        ("ortb", {"c": 10, "k": 40}, 20),
        ("paced-lin", {}, 100),
        ("paced-lin", {"ctr_coef": 0.5, "pay_to_bid_coef": 0.5}, 50 * 1.5 * 1.3),
    ],
)
def test_formulas(strategy, settings, cpm):
    assert bid(runner_of(strategy, **settings)) == pytest.approx(cpm)


def test_rand_covers_its_range():
    runner = runner_of("rand", low=20, high=30)
    bids = [bid(runner, number=number) for number in range(500)]
    assert 20 <= min(bids) < 20.2
    assert 29.8 < max(bids) <= 30


@pytest.mark.parametrize(("spent", "pace"), [(0, 1), (10, 2), (40, 1.25), (50, 1), (80, 0.625)])
def test_pace_is_planned_spend_over_spend_and_is_clipped(spent, pace):
    runner = runner_of("paced-lin", ctr_coef=0)
    runner.absorb(Delta(spend_nanos=to_nanos(spent)))
    assert bid(runner) == pytest.approx(50 * pace)


def test_an_arm_that_never_wins_comes_to_bid_more():
    runner = runner_of("paced-lin", ctr_coef=0)
    assert [bid(runner) for _ in range(501)][-2:] == [50, 100]
    quiet = runner_of("paced-lin", ctr_coef=0)
    times_ms = (MIDNIGHT + hours * 3_600_000 for hours in (12, 14, 15))
    assert [to_cpm(quiet.price(now_ms, 0, 0.002, 0, UNLIMITED_NANOS)) for now_ms in times_ms] == [50, 50, 100]


def test_planned_spend_follows_the_traffic_of_history():
    runner = runner_of("const", History(hourly=(1,) * 12 + (3,) * 12))
    assert runner.planned_nanos(NOON) == pytest.approx(to_nanos(25), rel=0.011)


def test_two_negative_factors_do_not_make_a_bid():
    runner = runner_of("paced-lin", ctr_coef=2, pay_to_bid_coef=2, pacing_coef=2)
    runner.absorb(Delta(spend_nanos=to_nanos(99)))
    assert runner.price(MIDNIGHT, 0, 0.0001, 0, UNLIMITED_NANOS) == NO_BID


def test_the_averages_move_with_wins_and_clicks():
    runner = runner_of("paced-lin")
    for _ in range(1000):
        runner.won(to_micros(300), to_micros(10), 0.001)
    assert runner.state.ratio == 2
    before = runner.state.avg_ctr
    runner.clicked()
    assert before < runner.state.avg_ctr == pytest.approx(0.001)


def test_without_history_the_average_ctr_follows_the_pctrs_seen():
    runner = runner_of("lin", History())
    assert [bid(runner, 0.004) for _ in range(5000)][-1] == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize(
    ("floor", "available", "first_price", "sent"),
    [
        (50, 99, False, 50),
        (51, 99, False, None),
        (0, 30, False, 30),
        (40, 30, False, None),
        (40, 99, True, 47),
    ],
)
def test_a_bid_is_shaded_capped_and_not_sent_under_the_floor(floor, available, first_price, sent):
    micros = runner_of("const").price(NOON, 0, None, to_micros(floor), to_micros(available), first_price)
    assert micros == (NO_BID if sent is None else pytest.approx(to_micros(sent), abs=1))


@pytest.mark.parametrize(
    ("strategy", "settings", "message"),
    [
        ("const", {"base_bid": 5}, "it takes price"),
        ("const", {"price": -1}, "from 0"),
        ("const", {"price": float("nan")}, "finite"),
        ("paced-lin", {"ctr_coef": 2.1}, "from 0 to 2"),
        ("rand", {"low": 200}, "above high"),
        ("dual", {"impressions": 0.5}, "whole"),
    ],
)
def test_wrong_settings_are_refused(strategy, settings, message):
    with pytest.raises(InputError, match=message):
        BUILT_IN[strategy].resolve(settings)


def test_the_manual_lists_every_parameter_with_its_default_and_search_range():
    manual = (Path(__file__).parents[3] / "docs/strategies.md").read_text()
    for strategy in BUILT_IN.values():
        for name, parameter in strategy.parameters.items():
            search = " {:g}..{:g}".format(*parameter.search) if parameter.search else ""
            assert f"| `{strategy.name}` | `{name}` | {parameter.default:g} |{search} |" in manual
