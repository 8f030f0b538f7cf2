"""`bidlab tune` and `bidlab control`, with real Ax, the real kernel and real bidder processes."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bidder.admin_client import AdminClient
from bidder.launch import start_bidder
from bidder.plan_check import read_plan
from bidder.settings import BidderSettings
from bidder.tuning.state import STATE_FILE, State
from exchange.http.loop import run
from replay.cli.main import main

ROWS = 12_000


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """A synthetic scored log whose pCTR is right, with clicks enough to judge by."""
    rng = np.random.default_rng(0)
    pctr = rng.lognormal(-3.3, 0.7, ROWS).clip(max=0.9)
    prices = rng.lognormal(4, 0.7, ROWS).clip(1, 300).astype(int)
    rows = zip((rng.random(ROWS) < pctr).astype(int), prices, pctr, strict=True)
    file = tmp_path_factory.mktemp("scored") / "log.txt"
    file.write_text("".join(f"{click} {price} {chance:.6f}\n" for click, price, chance in rows))
    return file


@pytest.fixture
def tune(tmp_path, capsys):
    def tune(*args):
        status = main(["tune", *map(str, args), "--out", str(tmp_path / "out"), "--json"])
        assert status == 0
        return json.loads(capsys.readouterr().out)

    return tune


def records(summary):
    return pl.read_parquet(Path(summary["folder"], "records/*.parquet"))


def test_over_http_each_window_bids_its_own_coefficients_against_rivals(tune, log):
    # With the other factors off, a bid is the arm's base_bid.
    flat = (
        "--set",
        "ctr_coef=0",
        "--set",
        "pacing_coef=0",
        "--search",
        "base_bid=10..40",
        "--set",
        "base_bid=20",
    )
    summary = tune(log, "--scenario", "tune-rivals", "--window", 600, "--trials", 2, "--arms", 3, *flat)
    bids = records(summary).filter(seat="tuned").sort("number")["bid_micros"]
    for position, trial in enumerate([*summary["trials"], summary["confirmation"]]):
        if trial:
            counts = dict(bids[600 * position : 600 * (position + 1)].value_counts().rows())
            for arm in trial["arms"]:
                assert counts.pop(round(arm["parameters"]["base_bid"] * 1e6)) > 0.8 * arm["auctions"]
            assert sum(counts.values()) < 60
    assert [seat["name"] for seat in summary["seats"]] == ["tuned", "eager", "flat"]
    assert summary["differences"] == []
    for seat in summary["seats"]:
        assert seat["bids"] > 0
        assert seat["spend"] == seat["bidder_spend"] <= seat["budget"]


def test_a_poor_setting_is_beaten_on_held_out_traffic_and_the_plan_loads(tune, log):
    summary = tune(log, "--offline", "--window", 3000, "--trials", 4, "--set", "base_bid=8")
    assert summary["verdict"]["status"] == "confirmed"
    assert summary["confirmation"]["lift"]["low"] > 0
    assert any("played 2 times" in note for note in summary["notes"])
    [campaign] = read_plan(summary["recommendation"]).campaigns
    assert campaign.arms[0].settings == summary["best"]["parameters"]
    assert campaign.budget == summary["seats"][0]["daily_budget"]


def test_the_warm_start_uses_the_history_day_and_few_clicks_are_thin_evidence(tune, synthetic_log):
    summary = tune(
        synthetic_log, "--offline", "--window", "6h", "--trials", 2, "--search", "base_bid=20..100"
    )
    assert summary["warm_start_trials"] > 6
    [seat] = summary["seats"]
    assert seat["spend"] <= seat["budget"] < seat["daily_budget"]
    assert "leader" in [arm["role"] for arm in summary["trials"][0]["arms"]]
    assert summary["verdict"]["status"] == "thin"


@pytest.mark.parametrize("goal", ["clicks", "impressions"])
def test_a_frontier_spans_its_range_of_spend(tune, log, goal):
    summary = tune(log, "--offline", "--objective", f"{goal},spend", "--window", 6000, "--trials", 3)
    spends, goals = (
        [each["metrics"][name]["mean"] for each in summary["pareto"]] for name in ("spend", goal)
    )
    assert len(spends) >= 5
    assert (spends, goals) == (sorted(spends), sorted(goals))
    assert 5 * spends[0] < spends[-1] <= float(summary["constraints"][0].split()[-1])
    assert summary["seats"][0]["budget"] is None


def test_a_budget_per_window_holds(tune, log):
    flags = "--objective", "impressions", "--window", 2000, "--window-budget", 10, "--trials", 2
    summary = tune(log, "--offline", *flags, "--set", "base_bid=150", "--search", "base_bid=100..300")
    for trial in summary["trials"]:
        assert sum(arm["spend"] for arm in trial["arms"]) == pytest.approx(9.8, abs=0.2)


def test_resume_after_kill_keeps_finished_windows(tune, log, bidlab, tmp_path):
    flags = log, "--offline", "--window", 1000, "--strategy", "lin"
    folder = tmp_path / "out"
    with subprocess.Popen(bidlab.argv("tune", *flags, "--trials", 200, "--out", folder)) as process:
        while not ((folder / STATE_FILE).exists() and len(State.load(folder).trials) >= 2):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    before = State.load(folder).trials

    assert main(["tune", *map(str, flags), "--arms", "3", "--out", str(folder), "--resume"]) == 2
    summary = tune(*flags, "--trials", len(before) + 1, "--resume")
    assert State.load(folder).trials[:-1] == before
    played = records(summary)
    assert played["number"].to_list() == [*range(summary["auctions"])]
    assert played["paid_micros"].sum() == round(summary["seats"][0]["spend"] * 1e9)


def test_a_days_budget_caps_its_windows_and_an_edited_strategy_is_not_resumed(tune, log, tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text("def bid(pctr, state, price=60): return price")
    flags = log, "--offline", "--strategy", f"{file}:bid", "--search", "price=20..90", "--window", 1000
    flags += "--budget", 12, "--window-budget", 10, "--trials", 2
    summary = tune(*flags)
    assert summary["seats"][0]["spend"] <= summary["seats"][0]["budget"] == 12
    assert any("may use up its budget" in note for note in summary["notes"])
    file.write_text("def bid(pctr, state, price=60): return price / 2")
    assert main(["tune", *map(str, flags), "--out", str(tmp_path / "out"), "--resume"]) == 2
    assert "mine.py has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--seat", "nobody"], "choose from bidder-1"),
        (["--trials", "0"], "trials"),
        (["--window", "soon"], "such as 1d"),
        (["--window", "5000000"], "shorter --window"),
        (["--window-budget", "nan"], "--window-budget is nan"),
        (["--search", "base_bid=9"], "LOW..HIGH"),
        (["--search", "ctr_coef=0..9"], "from 0 to 2"),
        (["--resume"], "holds no tuning run"),
        (["--offline", "--faults", "drop=0.5"], "over HTTP"),
    ],
)
def test_wrong_flags_are_refused_before_anything_is_written(log, tmp_path, capsys, flags, remedy):
    assert main(["tune", str(log), "--out", str(tmp_path), *flags]) == 2
    assert remedy in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_exchange_bidder_and_controller_complete_three_trials_on_their_own(log, bidlab, monkeypatch):
    with start_bidder(BidderSettings(clock="log")) as bidder:
        admin = AdminClient(bidder.admin_url, bidder.token)
        own = run(admin.plan()).campaigns
        monkeypatch.setenv("BIDLAB_ADMIN_TOKEN", "wrong")
        assert "refused BIDLAB_ADMIN_TOKEN" in bidlab.refusal("control", "--bidder", bidder.admin_url)
        monkeypatch.setenv("BIDLAB_ADMIN_TOKEN", bidder.token)
        replay = bidlab.argv("exchange", log, "--bidder", bidder.bid_url, "--speed", 7200, "--laps", 25)
        with subprocess.Popen(replay, cwd=bidlab.folder) as exchange:
            try:
                flags = "--clock", "log", "--window", 400, "--trials", 3, "--arms", 3
                summary = bidlab.json("control", "--bidder", bidder.admin_url, *flags)
            finally:
                exchange.terminate()
        completed = [trial for trial in summary["trials"] if trial["status"] == "completed"]
        assert len(completed) == 3
        assert all(trial["auctions"] >= 400 for trial in completed)
        [campaign] = run(admin.plan()).campaigns
        if summary["verdict"]["status"] == "confirmed":
            assert campaign.arms[0].settings == summary["best"]["parameters"]
        else:
            assert (campaign,) == own


def test_the_ipinyou_sample_is_too_thin_for_a_winner(tune, test_data):
    summary = tune(test_data / "ipinyou/season2", "--offline", "--trials", 2, "--no-warm-start")
    assert "too thin to pick a winner" in summary["verdict"]["text"]


def test_a_run_is_not_resumed_on_a_changed_log(tune, log, tmp_path, capsys):
    own = tmp_path / "log.txt"
    own.write_bytes(log.read_bytes())
    flags = [str(own), "--offline", "--window", "500", "--trials", "1", "--strategy", "lin"]
    tune(*flags)
    own.write_text(log.read_text() + "0 5 0.01\n")
    assert main(["tune", *flags, "--resume", "--out", str(tmp_path / "out")]) == 2
    assert "the log has changed" in capsys.readouterr().err


def test_a_short_confirmation_is_judged_as_a_whole_window(tune, log):
    flags = "--objective", "impressions", "--window", 8000, "--trials", 2, "--budget", "none"
    const = "--strategy", "const", "--set", "price=10", "--search", "price=200..300"
    summary = tune(log, "--offline", *flags, *const, "--constraint", "impressions >= 7000")
    assert summary["confirmation"]["auctions"] == 4000
    assert summary["verdict"]["status"] == "confirmed"


def test_a_fixed_budget_per_window_is_not_scaled_by_its_traffic(tune, synthetic_log):
    flags = "--objective", "impressions", "--window", "6h", "--window-budget", 1, "--trials", 3, "--arms", 1
    const = "--strategy", "const", "--search", "price=60..300", "--no-warm-start"
    summary = tune(synthetic_log, "--offline", *flags, *const)
    assert summary["best"]["metrics"]["spend"]["mean"] == pytest.approx(1, abs=0.02)


def test_a_resumed_run_keeps_its_answers_and_the_differences_in_its_books(tune, log):
    flags = log, "--strategy", "lin", "--window", 300, "--arms", 2, "--faults", "lose=0.2"
    first = tune(*flags, "--trials", 1)
    resumed = tune(*flags, "--trials", 2, "--resume")
    gaps = [each["seats"][0]["wins"] - each["seats"][0]["bidder_wins"] for each in (first, resumed)]
    assert 0 < gaps[0] < gaps[1]
    assert f"bidder-1: {gaps[1]} burl notices were never acknowledged" in resumed["differences"][0]
    assert sum(resumed["seats"][0]["answers"].values()) == resumed["auctions"]
