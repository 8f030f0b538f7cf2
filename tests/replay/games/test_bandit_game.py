import numpy as np
import polars as pl
import pytest

from replay.games.bandit_game import play
from replay.games.bandit_loop import draw_ctr
from replay.games.results import mean_with_interval
from replay.games.settings import BanditSettings


@pytest.mark.parametrize(("policy", "reward"), [("ab", 4003), ("ucb1", 5701), ("thompson", 5966)])
def test_rewards_match_an_independent_prototype(policy, reward):
    summary = play(BanditSettings(seeds=30), policy).summary()
    assert summary["reward"] == pytest.approx(reward, rel=0.01)
    assert summary["reward"] + summary["regret"] == pytest.approx(6000, rel=0.01)
    assert sum(summary["pulls"]) == pytest.approx(20_000)
    assert summary["chance_best"][2] > 0.95


def test_gp_moves_its_traffic_to_the_best_arm():
    course = play(BanditSettings(pulls=7000, gp_seeds=1), "gp")
    last_batches = course.pulls[-1, 0] - course.pulls[-58, 0]
    assert last_batches[2] > 0.9 * last_batches.sum()


def test_regret_follows_the_best_arm_of_the_moment():
    course = play(BanditSettings(ctr=(0.1, 0.5), drift_to=(0.5, 0.1), pulls=2000), "ab")
    halfway, end = course.regret[99].mean(axis=0), course.regret[-1].mean(axis=0)
    assert halfway == pytest.approx([100, 0], abs=4)
    assert end == pytest.approx([100, 100], abs=4)


@pytest.mark.parametrize(("ctr", "deviation"), [(0.2, 0.01), (0.0005, 0.0005)])
def test_the_spread_leaves_the_mean_alone(ctr, deviation):
    rng = np.random.default_rng(0)
    drawn = np.array([draw_ctr.py_func(ctr, 0.01, rng) for _ in range(100_000)])
    assert drawn.mean() == pytest.approx(ctr, rel=0.01)
    assert drawn.std() == pytest.approx(deviation, rel=0.03)


def test_intervals_use_students_t():
    assert mean_with_interval("x", [1, 2, 3])["x_high"] == pytest.approx(2 + 4.3027 / 3**0.5, rel=1e-4)
    assert mean_with_interval("x", [1]) == {"x": 1, "x_low": None, "x_high": None}


def test_the_command_writes_records_that_add_up_to_its_rewards(bidlab):
    summary = bidlab.json("bandits", "--ctr", "0.1,0.4", "--pulls", 250, "--policy", "ab,thompson")
    folder = bidlab.folder / summary["folder"]
    last = pl.read_parquet(folder / "records").filter(pull=250)
    assert [player["name"] for player in summary["players"]] == ["ab", "thompson"]
    for player in summary["players"]:
        assert last.filter(policy=player["name"])["clicks"].sum() / 20 == pytest.approx(player["reward"])
    assert (folder / "report.html").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--ctr", "0.1,1.5"), "--ctr"),
        (("--policy", "best"), "choose from ab"),
        (("--drift-to", "0.1"), "each of the 3 arms"),
        (("--pulls", 1_000_000), "--batch 5000"),
    ],
)
def test_wrong_flags_get_a_remedy(bidlab, flags, words):
    assert words in bidlab.refusal("bandits", *flags)
