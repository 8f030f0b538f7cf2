"""Real supervisors and workers, over loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from asyncio import run
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.redis_server import RedisServer, free_port
from bidder.admin_client import AdminClient, AdminError, BidderUnavailable
from bidder.launch import start_bidder
from bidder.no_bids import NoBid
from bidder.settings import BidderSettings
from exchange.openrtb.errors import InputError
from replay.cli.main import main
from tests.bidder.one_worker import NOON_MS, bids_in, constant, plan_of, request, win_url

PLAN = plan_of(constant(budget=1000))
needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")


def fetch(url, body=None, method=None, token=None):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=60)) as connection:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(
            method or ("POST" if body else "GET"), url.split(parts.netloc, 1)[1], data, headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def answer_at(url):
    return json.loads(fetch(url, request(ext={"log_ms": NOON_MS}))[1])


def bid_at(url):
    return next(iter(bids_in(answer_at(url))), None)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def seat(**settings):
    with start_bidder(BidderSettings(**{"plan": PLAN, "clock": "log", **settings})) as bidder:
        bidder.admin = AdminClient(bidder.admin_url, bidder.token)
        yield bidder


@pytest.fixture(scope="module")
def pair():
    with seat(workers=2) as bidder:
        yield bidder


def test_a_push_returns_once_every_worker_bids_with_it(pair):
    for price in (11, 12, 13):
        version = run(pair.admin.push(plan_of(constant(price, budget=1000))))
        assert [bid_at(url)["price"] for url in pair.bid_urls] == [price, price]
        assert [row.bids for row in run(pair.admin.totals()) if row.version == version] == [2]
    plan = run(pair.admin.plan())
    assert run(pair.admin.push(plan)) == plan.version == version
    assert run(pair.admin.push(replace(plan, version=version + 10))) == version + 10


def test_a_change_starts_again_if_an_operator_got_in_between():
    with seat() as bidder:

        def renamed_arm(plan):
            [campaign] = plan.campaigns
            if campaign.budget != 5:
                assert (
                    fetch(f"{bidder.admin_url}/plan", {"campaigns": [{"budget": 5}]}, "PUT", bidder.token)[0]
                    == 200
                )
            return replace(
                plan, campaigns=(replace(campaign, arms=(replace(campaign.arms[0], name="new"),)),)
            )

        run(bidder.admin.change_plan(renamed_arm))
        [campaign] = run(bidder.admin.plan()).campaigns
    assert (campaign.budget, campaign.arms[0].name) == (5, "new")


def test_a_pushed_budget_may_be_none():
    with seat() as bidder:
        for body in ({"campaigns": [{"budget": "none"}]}, {"plan": {"campaigns": [{"budget": "none"}]}}):
            assert fetch(f"{bidder.admin_url}/plan", body, "PUT", bidder.token)[0] == 200
        assert run(bidder.admin.plan()).campaigns[0].budget is None


def arms(**arm):
    return {"campaigns": [{"budget": 1, "arms": [arm]}]}


REFUSED_PLANS = {
    "NaN": (b'{"campaigns": [{"arms": [{"settings": {"base_bid": NaN}}]}]}', "malformed"),
    "negative": (arms(settings={"base_bid": -1}), "base_bid"),
    "out of range": (arms(settings={"ctr_coef": 2.5}), "ctr_coef"),
    "misspelt": (arms(settings={"base_bed": 5}), "base_bed"),
    "negative budget": ({"campaigns": [{"budget": -1}]}, "budget"),
    "time zone": ({"campaigns": [{"budget": 1, "timezone": "Mars/Olympus"}]}, "Mars"),
    "twin campaigns": ({"campaigns": [{"budget": 1}] * 2}, "two campaigns"),
    "another currency": (arms() | {"currency": "EUR"}, "books are in USD"),
    "no budget": ({"campaigns": [{"name": "z"}]}, "has no budget"),
    "nothing": (b"{}", "has no budget"),
    "not a model": ({"model": "anVuaw=="}, "model"),
    "not a plan": (b"[]", "object"),
}


@pytest.mark.parametrize(("body", "reason"), REFUSED_PLANS.values(), ids=REFUSED_PLANS)
def test_a_bad_plan_is_refused_and_the_old_one_stays(pair, body, reason):
    before = run(pair.admin.plan()), bid_at(pair.bid_url)["price"]
    status, text = fetch(f"{pair.admin_url}/plan", body, "PUT", pair.token)
    assert status == 400
    assert reason in text
    assert (run(pair.admin.plan()), bid_at(pair.bid_url)["price"]) == before


def test_a_plan_cannot_run_a_file_that_was_not_named_at_the_start(pair, tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef bid(pctr, state): return 1")
    status, text = fetch(
        f"{pair.admin_url}/plan", arms(strategy=f"{tmp_path}/mine.py:bid"), "PUT", pair.token
    )
    assert (status, "not named at start-up" in text, (tmp_path / "ran").exists()) == (400, True, False)


def test_the_admin_api_needs_its_token_which_no_process_shows(pair):
    statuses = {path: fetch(pair.admin_url + path)[0] for path in ("/plan", "/totals", "/status", "/healthz")}
    assert statuses == {"/plan": 401, "/totals": 401, "/status": 401, "/healthz": 200}
    with pytest.raises(AdminError, match="admin token"):
        run(AdminClient(pair.admin_url, "guess").push(PLAN))
    for process in map(psutil.Process, (pair.pid, *run(pair.admin.status()).worker_pids)):
        assert pair.token not in str((process.cmdline(), process.environ()))


def test_metrics_add_up_the_workers_at_once(pair):
    def figures():
        families = text_string_to_metric_families(run(pair.admin.metrics()))
        samples = [sample for family in families for sample in family.samples]
        assert {sample.labels["seat"] for sample in samples} == {"bidlab"}
        return {sample.name.removeprefix("bidlab_bidder_"): sample.value for sample in samples}

    before = figures()
    for url in pair.bid_urls:
        bid = bid_at(url)
        fetch(win_url(bid, 5))
        fetch(bid["ext"]["click_url"])
    after = figures()
    expected = {
        "spend_total": 0.01,
        "day_spend": 0.01,
        "clicks_total": 2,
        "latency_seconds_count": 2,
        "holds": 0,
    }
    assert {name: after[name] - before[name] for name in expected} == pytest.approx(expected)


def test_a_killed_worker_is_replaced_and_its_notices_reach_its_successor(pair):
    paid, open_bid = bid_at(pair.bid_urls[0]), bid_at(pair.bid_urls[0])
    fetch(win_url(paid, 5))
    before = run(pair.admin.status())
    os.kill(before.worker_pids[0], signal.SIGKILL)
    eventually(lambda: is_gone(before.worker_pids[0]))
    assert [fetch(win_url(bid, 5))[0] for bid in (paid, open_bid, open_bid)] == [204] * 3
    assert bid_at(pair.bid_urls[0])["price"] == paid["price"]
    after = run(pair.admin.status())
    assert (after.wins, after.notices["win"]["inherited"]) == (before.wins + 1, 1)
    assert after.campaigns[0].written_off > 0


def test_a_hung_worker_is_replaced():
    with seat(hung_seconds=5) as bidder:
        (worker,) = run(bidder.admin.status()).worker_pids
        os.kill(worker, signal.SIGSTOP)
        assert bid_at(bidder.bid_url)["price"] == 100
        assert is_gone(worker)


def test_a_killed_seat_comes_back_with_its_spend_plan_and_key():
    with seat() as bidder:
        run(bidder.admin.push(plan_of(constant(70, budget=1000))))
        paid, open_bid = bid_at(bidder.bid_url), bid_at(bidder.bid_url)
        fetch(win_url(paid, 30))
        (worker,) = run(bidder.admin.status()).worker_pids
        bidder.restart()
        eventually(lambda: is_gone(worker))
        assert (fetch(win_url(open_bid, 20))[0], bid_at(bidder.bid_url)["price"]) == (204, 70)
        status = run(bidder.admin.status())
        assert (status.version, status.spend, status.campaigns[0].day_spend) == (1, 0.05, 0.03)
    with pytest.raises(BidderUnavailable):
        run(bidder.admin.status())


def test_a_seat_and_its_temporary_bank_go_when_their_parent_is_killed(tmp_path):
    script = "from bidder.launch import *; seat = start_bidder(BidderSettings()); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes
    ) as parent:
        parent.stdout.readline()
        children = parent.children(recursive=True)
        assert (len(children), len(list(tmp_path.iterdir()))) == (2, 1)
        parent.kill()
    eventually(lambda: all(is_gone(child.pid) for child in children))
    assert list(tmp_path.iterdir()) == []


@needs_redis
def test_hosts_share_a_plan_through_redis_and_outlast_its_crash(tmp_path):
    plan = plan_of(constant(budget=100))
    with (
        RedisServer(tmp_path) as redis,
        seat(plan=plan, bank=redis.url) as one,
        seat(plan=plan, bank=redis.url) as two,
    ):
        run(one.admin.push(plan_of(constant(125, budget=100))))
        eventually(lambda: run(two.admin.status()).version == 1)
        assert bid_at(two.bid_url)["price"] == 125
        redis.kill()
        bids = list(iter(lambda: bid_at(two.bid_url), None))
        assert 3 <= len(bids) <= 8
        for bid in bids:
            fetch(win_url(bid, 100))
        assert fetch(f"{two.admin_url}/healthz")[0] == 503
        assert run(two.admin.status()).wins == len(bids)
        redis.start()
        eventually(lambda: bid_at(two.bid_url) and fetch(f"{two.admin_url}/healthz")[0] == 200)
        eventually(lambda: sum(row.wins for row in run(two.admin.totals())) == len(bids))
        eventually(lambda: fetch(f"{one.admin_url}/healthz")[0] == 200)
        assert run(one.admin.totals()) == run(two.admin.totals())


@contextmanager
def command(bidlab, *flags):
    environment = {name: value for name, value in os.environ.items() if name != "BIDLAB_ADMIN_TOKEN"}
    argv = bidlab.argv("bidder", "--admin-port", 0, *flags)
    with psutil.Popen(argv, cwd=bidlab.folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls = (url for line in process.stderr for url in re.findall(r"http://\S+", line))
            yield process, next(urls), next(urls)
        finally:
            if process.poll() is None:
                process.terminate()


def test_the_command_drains_on_sigterm_and_restarts_where_it_was(bidlab, synthetic_log):
    served = ("--port", free_port(), "--workers", 2, "--clock", "log", "--drain", 60)
    bidding = ("--strategy", "const", "--set", "price=60", "--budget", "20%", "--history", synthetic_log)
    with command(bidlab, *served, *bidding) as (process, url, admin):
        assert fetch(f"{admin}/plan")[0] == 404
        for each in (process, *process.children()):
            assert not re.search("polars|torch|xgboost", Path(f"/proc/{each.pid}/maps").read_text())
        bid = bid_at(url)
        process.terminate()
        eventually(lambda: fetch(f"{admin}/healthz")[0] == 503)
        assert answer_at(bid["burl"].partition("/win/")[0] + "/bid")["nbr"] == NoBid.draining
        assert fetch(win_url(bid, 25))[0] == 204
        assert process.wait(30) == 0
    with command(bidlab, *served, "--drain", 0) as (_, url, admin):
        assert (bid_at(url)["price"], fetch(win_url(bid, 25))[0]) == (60, 204)
        metrics = fetch(f"{admin}/metrics")[1]
    assert 'spend_total{seat="bidlab"} 0.025\n' in metrics
    assert 'written_off{campaign="default",seat="bidlab"} 0.0\n' in metrics


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--workers", "0"], "--workers"),
        (["--hold", "nan"], "--hold"),
        (["--budget", "20%"], "--history"),
        (["--set", "base_bid=nan"], "base_bid"),
        (["--plan", "missing.toml"], "missing.toml"),
        (["--plan", "plan.toml", "--budget", "5"], "put it all in the file"),
        (["--bank", "postgres://user:secret@127.0.0.1/"], "redis://"),
        (["--bank", "redis://:a@secret/b@127.0.0.1/0"], "malformed"),
        (["--model", "missing.model"], "missing.model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_flags_get_one_line(flags, reason, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["bidder", "--port", "0", *flags]) == 2
    line = capsys.readouterr().err.splitlines()[-1]
    assert reason in line
    assert "secret" not in line


def test_a_port_in_use_is_named(pair):
    port = urlsplit(pair.bid_url).port
    with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{port}"):
        start_bidder(BidderSettings(port=port))


def test_a_start_that_fails_leaves_the_plan_in_the_bank_alone(tmp_path):
    bank = str(tmp_path / "bank.sqlite")
    with seat(bank=bank) as running:
        taken = urlsplit(running.admin_url).port
        with pytest.raises(InputError, match="cannot listen"):
            start_bidder(BidderSettings(bank=bank, admin_port=taken, plan=plan_of(constant(budget=999))))
    with seat(bank=bank, plan=None) as again:
        assert run(again.admin.plan()).campaigns[0].budget != 999


@needs_redis
def test_a_stop_without_the_bank_says_what_the_books_lack(bidlab, tmp_path):
    with RedisServer(tmp_path) as redis:
        flags = ("--port", 0, "--strategy", "const", "--drain", 0, "--bank", redis.url)
        with command(bidlab, *flags) as (process, url, _):
            bid = bid_at(url)
            redis.kill()
            assert fetch(win_url(bid, 25))[0] == 204
            process.terminate()
            assert "lack 1 wins, 0 clicks and a spend of 0.025" in process.stderr.read()
            assert process.wait(30) == 1


def test_a_seat_takes_the_strategy_file_and_notice_url_that_it_was_started_with(tmp_path):
    (tmp_path / "mine.py").write_text("def bid(pctr, state): return 7")
    strategy = f"{tmp_path}/mine.py:bid"
    with seat(strategy_files=(strategy,), notice_url="https://bidder.example:{port}") as bidder:
        assert fetch(f"{bidder.admin_url}/plan", arms(strategy=strategy), "PUT", bidder.token)[0] == 200
        bid = bid_at(bidder.bid_url)
    assert bid["price"] == 7
    assert bid["burl"].startswith(f"https://bidder.example:{urlsplit(bidder.bid_url).port}/win/")
