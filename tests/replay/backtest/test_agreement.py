"""The compiled loop against the functions that the live bidder calls, one auction at a time."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import bidder
from bidder.arms import CampaignArms
from bidder.history import History
from bidder.plan import Arm, Campaign, Plan, Window
from bidder.strategies.registry import BUILT_IN, register
from exchange.clearing import NO_WINNER, Rules, clear
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.draws import stream_of
from exchange.openrtb.money import to_nanos
from replay.backtest.driver import Backtest
from tests.replay.backtest.markets import START_MS, even_day, plan_of, play_alone

SHAPED = History(
    avg_ctr=0.02,
    impressions=5000,
    auctions_per_day=2500,
    hourly=tuple(range(1, 25)),
    hourly_spend=tuple(range(30, 6, -1)),
)
SETTINGS = {"paced-lin": {"pay_to_bid_coef": 0.5}, "rlb": {"episode": 100}}


def one_at_a_time(plans, days, rules):
    seats = [
        CampaignArms(plan.campaigns[0], plan.history, stream_of(0, name)) for name, plan in plans.items()
    ]
    all_bids = []
    for day in days:
        left = [to_nanos(plan.campaigns[0].budget) for plan in plans.values()]
        for row, (now, floor, outside, clicked) in enumerate(day.table.rows()):
            number = day.first_number + row
            pctr = None if day.pctr is None else float(day.pctr[row])
            runners = [seat.arm_for(now, number) for seat in seats]
            bids = [
                runner.price(now, number, pctr, floor, money, rules.first_price)
                for runner, money in zip(runners, left, strict=True)
            ]
            winner, paid, _ = clear(bids, floor, outside, rules, number)
            if winner != NO_WINNER:
                left[winner] -= paid
                runners[winner].won(bids[winner], paid, runners[winner].state.pctr)
                if clicked:
                    runners[winner].clicked()
            all_bids.append(bids)
    return np.array(all_bids)


def assert_same_bids(plans, days, rules):
    backtest = Backtest(plans, rules, 0)
    compiled = np.concatenate([backtest.play(day).bids_micros for day in days])
    assert np.array_equal(compiled, one_at_a_time(plans, days, rules))
    assert all(sum(totals.wins for totals in backtest.totals(name)) > 20 for name in plans)
    return backtest


@pytest.mark.parametrize("history", [SHAPED, History()], ids=["history", "priors"])
@pytest.mark.parametrize("strategy", BUILT_IN)
def test_every_strategy_bids_the_same_compiled_and_live(strategy, history):
    plans = {"seat": plan_of(strategy, 30, history, **SETTINGS.get(strategy, {}))}
    assert_same_bids(plans, [even_day(day=0), even_day(day=1)], Rules())


@pytest.mark.parametrize("first_price", [False, True])
def test_rivals_arms_and_a_window_over_midnight_agree(first_price):
    arms = (
        Arm(name="a", share=0.5),
        Arm(name="b", strategy="dual", settings={"max_cpc": 1.5}, share=0.3),
        Arm(name="c", strategy="rand", share=0.2),
    )
    window = Window(
        name="night", start_ms=START_MS + DAY_MS // 2, end_ms=START_MS + DAY_MS * 5 // 4, budget=15
    )
    plans = {
        "split": Plan(campaigns=(Campaign(budget=30, arms=arms, window=window),), history=SHAPED),
        "twin-1": plan_of("const", 20, SHAPED),
        "twin-2": plan_of("const", 20, SHAPED),
    }
    backtest = assert_same_bids(plans, [even_day(day=0), even_day(day=1)], Rules(first_price, tie_stream=7))

    in_window = [totals for totals in backtest.totals("split") if totals.window == "night"]
    assert len({totals.day for totals in in_window}) == 2
    for arm in arms:
        own = [totals for totals in in_window if totals.arm == arm.name]
        assert sum(totals.auctions for totals in own) == pytest.approx(2250 * arm.share, rel=0.1)
        assert 0 < sum(totals.spend_nanos for totals in own) <= to_nanos(15 * arm.share)


def test_requests_without_a_pctr_agree():
    day = even_day()
    day = type(day)(0, day.table, None, None, day.history)
    assert_same_bids({"seat": plan_of("dual", 30, day.history)}, [day], Rules())


@pytest.mark.parametrize("strategy", BUILT_IN)
@pytest.mark.parametrize("budget", [0, 0.001, 3])
def test_no_strategy_overspends(strategy, budget):
    outcomes, totals = play_alone(even_day(), strategy, budget)
    assert outcomes.paid_micros.sum() == totals.spend_nanos <= to_nanos(budget)


def test_cutting_a_day_into_stretches_changes_nothing():
    day = even_day()
    backtest = Backtest({"seat": plan_of("dual", 30, day.history)}, Rules(), 0)
    pieces = []
    for start in range(0, len(day), 701):
        backtest.apply("seat", replace(plan_of("dual", 30, day.history), version=start))
        pieces.append(backtest.play(day.cut(start, start + 701)).bids_micros)
    assert np.array_equal(np.concatenate(pieces), play_alone(day, "dual", 30)[0].bids_micros)


def test_a_plain_python_strategy_equals_its_compiled_twin():
    def twin(pctr, state, base_bid=50):
        return pctr * base_bid / state.base_ctr

    day = even_day()
    assert play_alone(day, register(twin), 30)[1] == play_alone(day, "lin", 30)[1]


PLAY_ONE_DAY = """
from replay.backtest import compiled
from tests.replay.backtest.markets import even_day, play_alone
from exchange.openrtb.clock import DAY_MS
outcomes, _ = play_alone(even_day(), "const", None, price=500_000)
print(outcomes.bids_micros.max(), sum(compiled._loop().stats.cache_hits.values()))
"""


def test_the_compiled_loop_is_cached_and_follows_edits_in_other_files(tmp_path):
    root = Path(bidder.__file__).parents[1]
    for package in ("bidder", "exchange", "replay", "tests"):
        shutil.copytree(root / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))

    def top_bid_and_cache_hits():
        command = [sys.executable, "-c", PLAY_ONE_DAY]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    assert top_bid_and_cache_hits() == ["500000000000", "0"]
    assert top_bid_and_cache_hits() == ["500000000000", "1"]
    kernel = tmp_path / "bidder/strategies/kernel.py"
    kernel.write_text(kernel.read_text() + "\nMAX_CPM = 7\n")
    assert top_bid_and_cache_hits() == ["7000000", "0"]
