"""Windows on a serving bidder, through its admin API."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from bidder.admin_client import AdminClient
from bidder.launch import start_bidder
from bidder.plan import Arm, Campaign, Plan
from bidder.settings import BidderSettings
from bidder.tuning.replicas import Replicas
from bidder.tuning.settings import Length
from bidder.tuning.wall_clock import WallClockWindows
from bidder.tuning.windows import WindowFailed
from exchange.http.loop import run

ARMS = Arm(name="control", share=0.5), Arm(name="new", settings={"base_bid": 70}, share=0.5)


@pytest.fixture(scope="module")
def bidder():
    with start_bidder(BidderSettings()) as bidder:
        yield bidder


@pytest.fixture
def admin(bidder):
    return AdminClient(bidder.admin_url, bidder.token)


def windows_on(bidder, ms):
    return WallClockWindows(Replicas([bidder.admin_url], bidder.token), Campaign(), Length(ms=ms), None)


def in_open_window(bidder, admin, act):
    """Calls `act` with the plan once a long window is in it, and returns how that window ends."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(windows_on(bidder, 60_000).run, "trial-1", ARMS)
        while not (plan := run(admin.plan())).campaigns[0].window:
            assert not running.done()
            time.sleep(0.01)
        act(plan)
        return running.result()


def test_a_window_runs_its_time_and_gives_the_campaign_its_arms_back(bidder, admin):
    before = run(admin.plan())
    played = windows_on(bidder, 200).run("trial-1", ARMS)
    after = run(admin.plan())
    assert played.end_ms - played.start_ms == 200
    assert (after.version, after.campaigns) == (before.version + 2, before.campaigns)


def test_a_refused_push_fails_the_window(bidder):
    with pytest.raises(WindowFailed, match="base_bid"):
        windows_on(bidder, 200).run("trial-1", [Arm(settings={"base_bid": -1})])


def test_an_operators_plan_ends_the_window_and_stays(bidder, admin):
    theirs = Campaign(budget=5, arms=(Arm(strategy="const"),))
    with pytest.raises(WindowFailed, match="someone else"):
        in_open_window(bidder, admin, lambda plan: run(admin.push(replace(plan, campaigns=(theirs,)))))
    windows_on(bidder, 50).run("trial-2", ARMS)
    assert run(admin.plan()).campaigns == (theirs,)


def test_an_operators_change_to_the_campaigns_own_arms_outlasts_the_window(bidder, admin):
    own = (Arm(settings={"base_bid": 7}),)

    def edit(plan):
        [campaign] = plan.campaigns
        assert campaign.window.arms == ARMS
        shortened = replace(campaign.window, end_ms=campaign.window.end_ms - 1)
        run(admin.push(replace(plan, campaigns=(replace(campaign, arms=own, window=shortened),))))

    with pytest.raises(WindowFailed, match="someone else"):
        in_open_window(bidder, admin, edit)
    [campaign] = run(admin.plan()).campaigns
    assert (campaign.arms, campaign.window) == (own, None)


def test_a_worker_that_dies_fails_the_window(bidder, admin):
    [worker] = run(admin.status()).worker_pids
    with pytest.raises(WindowFailed):
        in_open_window(bidder, admin, lambda plan: os.kill(worker, signal.SIGKILL))


def test_replicas_on_one_bank_are_counted_once(bidder):
    other_name = bidder.admin_url.replace("127.0.0.1", "localhost")
    assert len(Replicas([bidder.admin_url, other_name], bidder.token).banks) == 1


def test_a_plan_reaches_a_bank_through_any_replica_that_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr("secrets.token_urlsafe", lambda _: "token")
    settings = BidderSettings(bank=str(tmp_path / "bank.sqlite"))
    with start_bidder(settings) as survivor, start_bidder(settings) as stopped:
        urls = stopped.admin_url, survivor.admin_url, stopped.admin_url.replace("127.0.0.1", "localhost")
        replicas = Replicas(urls, "token")
        stopped.stop()
        replicas.change_plans(lambda plan: replace(plan, campaigns=(Campaign(budget=5),)))
        assert replicas.plans()[0].campaigns[0].budget == 5


def test_replicas_with_other_settings_keep_them(bidder, monkeypatch):
    monkeypatch.setattr("secrets.token_urlsafe", lambda _: bidder.token)
    own = Campaign(arms=(Arm(settings={"base_bid": 30}),))
    with start_bidder(BidderSettings(plan=Plan(campaigns=(own,)))) as other:
        replicas = Replicas([bidder.admin_url, other.admin_url], bidder.token)
        with pytest.raises(WindowFailed, match="different strategies or settings"):
            WallClockWindows(replicas, Campaign(), Length(ms=50), None).run("trial-1", ARMS)
        assert replicas.plans()[1].campaigns == (own,)
