"""The controller with real Ax, in a small world whose best setting is known."""

import json
import math

import numpy as np
import pytest
from ax.storage.json_store.load import load_experiment

from bidder.history import History
from bidder.plan import Arm
from bidder.totals import ArmTotals
from bidder.tuning.controller import MAX_FAILURES_IN_A_ROW, Controller
from bidder.tuning.problem import define_problem
from bidder.tuning.settings import TuneSettings
from bidder.tuning.state import STATE_FILE, State, Tally
from bidder.tuning.summary import summarize
from bidder.tuning.windows import Played, WindowFailed
from exchange.openrtb.errors import InputError

AUCTIONS = 400_000


class World:
    """Clicks peak at `best_bid`, spend rises with the bid, and windows differ by up to a factor of two."""

    def __init__(self, best_bid=80, ctr=0.002, failing=()):
        self.best_bid, self.ctr, self.failing = best_bid, ctr, failing
        self.rng = np.random.default_rng(1)
        self.books = []

    def totals(self, window, arm, level=1.0):
        bid = arm.settings["base_bid"]
        wins = self.rng.poisson(level * arm.share * 100_000 * math.exp(-(math.log(bid / self.best_bid) ** 2)))
        return ArmTotals(
            day=0,
            campaign="default",
            arm=arm.name,
            version=1,
            window=window,
            auctions=round(AUCTIONS * arm.share),
            wins=int(wins),
            clicks=int(self.rng.poisson(wins * self.ctr)),
            spend_nanos=round(wins * bid * 1e6),
            expected_clicks=wins * self.ctr,
            pctr_squares=wins * self.ctr**2,
            cost_squares=wins * (bid / 1000) ** 2,
        )

    def backtest(self, parameters):
        return Tally.of([self.totals("", Arm(settings=parameters))])

    def run(self, name, arms, *, held_out=False):
        assert sum(arm.share for arm in arms) == pytest.approx(1)
        if name in self.failing:
            raise WindowFailed("the bidder is down")
        level = self.rng.uniform(0.7, 1.4)
        self.books += [self.totals(name, arm, level) for arm in arms]
        return Played(name, 0, 1, self.books)

    def bookmark(self):
        return len(self.books)


def controller_for(world, folder=None, **settings):
    settings = TuneSettings(**{"search": {"base_bid": (20, 200)}, "arms": 4} | settings)
    problem = define_problem(settings, Arm(), History(), budget_cpm=None, trials=3, seed=0)
    return Controller(State(problem=problem), world, folder)


def tuned(world, **settings):
    controller = controller_for(world, **settings)
    controller.run()
    return summarize(controller)


def test_finds_the_peak_through_drift_and_moves_traffic_there(tmp_path):
    controller = controller_for(World(), trials=4)
    controller.run()
    summary = summarize(controller)
    assert summary["best"]["parameters"]["base_bid"] == pytest.approx(80, rel=0.12)
    assert summary["verdict"]["status"] == "confirmed"
    gain = summary["confirmation"]["lift"]
    assert gain["low"] < math.exp(math.log(50 / 80) ** 2) - 1 < gain["high"]
    first, *_, last = (max(arm["share"] for arm in trial["arms"]) for trial in summary["trials"])
    assert first == 0.25
    assert last > 0.8
    assert all(each["sem"] > 0 for trial in summary["trials"] for each in trial["metrics"].values())

    controller.beliefs.surrogate.save(tmp_path / "ax.json")
    assert len(load_experiment(str(tmp_path / "ax.json")).arms_by_name) > 5


def test_a_cost_per_click_limit_holds_the_bid_down():
    # A click costs half the bid here.
    summary = tuned(World(), constraints=("cpc <= 32",), trials=4)
    assert 55 < summary["best"]["parameters"]["base_bid"] < 68


def test_a_limit_that_nothing_meets_is_reported():
    assert tuned(World(), constraints=("cpc <= 1",), trials=1)["verdict"]["status"] == "infeasible"
    summary = tuned(World(), objective="clicks,spend", constraints=("spend <= 0.01",), trials=2)
    assert (summary["verdict"]["status"], summary["pareto"]) == ("empty", [])


def test_a_setting_that_fails_its_confirmation_is_not_recommended():
    world = World()
    controller = controller_for(world, trials=1)
    controller.step()
    world.best_bid = 50
    controller.run()
    summary = summarize(controller)
    assert summary["verdict"]["status"] == "worse"
    assert summary["recommended"] == summary["control"]["parameters"] != summary["best"]["parameters"]


def test_live_windows_overrule_a_stale_warm_start():
    controller = controller_for(World(best_bid=110), trials=5)
    controller.warm_start(World(best_bid=70).backtest, windows_long=1)
    assert controller.beliefs.leader.parameters["base_bid"] == pytest.approx(70, rel=0.1)
    controller.run()
    assert controller.beliefs.leader.parameters["base_bid"] == pytest.approx(110, rel=0.15)


def test_no_clicks_at_all_is_thin_evidence():
    summary = tuned(World(ctr=0))
    assert summary["verdict"]["status"] == "thin"
    assert len({arm["parameters"]["base_bid"] for trial in summary["trials"] for arm in trial["arms"]}) >= 8
    json.dumps(summary, allow_nan=False)


def test_one_arm_has_all_the_traffic():
    summary = tuned(World(), arms=1, trials=6)
    assert [[arm["share"] for arm in trial["arms"]] for trial in summary["trials"]] == [[1.0]] * 6


def test_a_failed_window_is_not_learned_from_and_is_made_up_for():
    summary = tuned(World(failing={"trial-1"}), trials=1)
    assert [trial["status"] for trial in summary["trials"]] == ["failed", "completed"]
    assert summary["trials"][0]["metrics"] == {}


def test_it_gives_up_on_a_bidder_that_stays_down():
    summary = tuned(World(failing={f"trial-{number}" for number in range(99)}))
    assert len(summary["trials"]) == MAX_FAILURES_IN_A_ROW
    assert (summary["gave_up"], summary["best"]) == ("the bidder is down", None)


def test_late_clicks_go_to_the_window_and_arm_that_bid():
    world = World()
    controller = controller_for(world)
    first = controller.step()
    before = [arm.tally.clicks for arm in first.arms]
    world.books[1].clicks += 7
    controller.step()
    assert [arm.tally.clicks - then for arm, then in zip(first.arms, before, strict=True)] == [0, 7, 0, 0]


def test_a_resumed_controller_proposes_what_an_unbroken_one_would(tmp_path):
    unbroken = controller_for(World(), tmp_path)
    unbroken.step()
    unbroken.step()
    resumed = Controller(State.load(tmp_path), World())
    assert [arm.parameters for arm in resumed.step().arms] == [arm.parameters for arm in unbroken.step().arms]


@pytest.mark.parametrize(
    ("content", "problem"), [('{"format": 9}', "format 9"), ('{"format": 1, "pro', "damaged")]
)
def test_unreadable_state_is_refused(tmp_path, content, problem):
    (tmp_path / STATE_FILE).write_text(content)
    with pytest.raises(InputError, match=problem):
        State.load(tmp_path)
