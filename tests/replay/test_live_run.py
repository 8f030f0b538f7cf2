import asyncio
import json
import re
import signal
import socket
import subprocess
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.request import urlopen

import polars as pl
import psutil
import pytest

from bidder.admin_client import AdminClient
from bidder.launch import start_bidder
from bidder.plan import Arm, Campaign, Plan
from bidder.settings import BidderSettings
from bidder.strategies.registry import BUILT_IN
from replay.logs.generator import generate

RESULTS = ("name", "bids", "wins", "clicks", "spend", "budget", "expected_clicks")
OWN_STRATEGY = """
def eager(pctr, state, base_bid=60.0):
    return base_bid * (pctr / state.avg_ctr) ** 0.5
"""


@pytest.fixture(scope="module")
def small_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    generate(folder, days=3, rows_per_day=1500, seed=5, ctr=0.04)
    return folder


def records_of(bidlab, summary):
    return pl.read_parquet(bidlab.folder / summary["folder"] / "records").drop("latency_ms")


def assert_books_agree(summary):
    assert summary["differences"] == []
    for seat in summary["seats"]:
        assert seat["bids"] > 0
        assert (seat["spend"], seat["clicks"]) == (seat["bidder_spend"], seat["bidder_clicks"])


def test_a_constant_bid_on_the_real_sample(bidlab, test_data):
    log = test_data / "ipinyou/season2"
    summary = bidlab.json("run", log, "--strategy", "const", "--set", "price=80", "--budget", "none")
    (seat,) = summary["seats"]
    assert (summary["auctions"], seat["wins"], seat["clicks"], seat["spend"]) == (42_000, 28_332, 9, 1321.806)
    assert_books_agree(summary)


@pytest.mark.parametrize("bidders", [1, 3])
def test_no_seat_spends_more_than_a_days_budget(bidlab, small_log, bidders):
    summary = bidlab.json("run", small_log, "--bidders", bidders, "--budget", 10, "--set", "base_bid=200")
    assert_books_agree(summary)
    by_day = records_of(bidlab, summary).group_by("seat", pl.col("time_ms") // 86_400_000)
    spend = by_day.agg(pl.col("paid_micros").sum())["paid_micros"] / 1e9
    assert len(spend) == 2 * bidders
    assert 9.9 <= spend.min() <= spend.max() <= 10


def test_lockstep_equals_the_backtest_for_every_strategy(bidlab, small_log):
    (bidlab.folder / "own.py").write_text(OWN_STRATEGY)
    seats = (f'[[seat]]\nname = "{name}"\nstrategy = "{name}"\n' for name in (*BUILT_IN, "own.py:eager"))
    (bidlab.folder / "all.toml").write_text('budget = "8%"\nseed = 3\n' + "".join(seats))
    live = bidlab.json("run", small_log, "--scenario", "all.toml", "--lockstep")
    offline = bidlab.json("backtest", small_log, "--scenario", "all.toml")
    assert_books_agree(live)
    assert records_of(bidlab, live).equals(records_of(bidlab, offline))
    for live_seat, offline_seat in zip(live["seats"], offline["seats"], strict=True):
        assert [live_seat[key] for key in RESULTS] == [offline_seat[key] for key in RESULTS]


def test_notices_lost_for_good_are_listed(bidlab, small_log):
    summary = bidlab.json("run", small_log, "--strategy", "const", "--budget", "none", "--faults", "lose=0.1")
    (seat,) = summary["seats"]
    (unbilled,) = re.findall(
        r"burl notices were never acknowledged, which bill ([\d.]+)", str(summary["differences"])
    )
    assert seat["spend"] - seat["bidder_spend"] == pytest.approx(float(unbilled))
    assert float(unbilled) > 0


def test_a_dead_seat_loses_its_auctions_and_stalls_nobody(bidlab, small_log):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/bid"
        seats = f'[[seat]]\nname = "ours"\nstrategy = "const"\n[[seat]]\nname = "dead"\nurl = "{url}"'
        (bidlab.folder / "two.toml").write_text(seats)
        summary = bidlab.json("run", small_log, "--scenario", "two.toml")
    ours, dead = summary["seats"]
    assert ours["spend"] == ours["bidder_spend"] > 0
    assert dead["answers"]["connection_error"] + dead["answers"]["skipped"] == summary["auctions"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_run_leaves_no_process_behind(bidlab, small_log, ending):
    argv = bidlab.argv("run", small_log, "--strategy", "const", "--bidders", 2, "--speed", 4000)
    with psutil.Popen(argv, cwd=bidlab.folder, stderr=subprocess.PIPE, text=True) as run:
        page = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
        assert b"bidlab_exchange_spend_total" in urlopen(page + "metrics").read()
        children = run.children(recursive=True)
        run.send_signal(ending)
        assert "Traceback" not in run.stderr.read()
    _, alive = psutil.wait_procs(children, timeout=10)
    assert len(children) >= 2
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_an_interrupted_run_stops_at_once_and_keeps_what_it_sold(bidlab, small_log):
    argv = bidlab.argv("run", small_log, "--strategy", "const", "--speed", 100, "--json")
    with subprocess.Popen(
        argv, cwd=bidlab.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        page = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
        while not re.search(rb"bidlab_exchange_auctions_total [1-9]", urlopen(page + "metrics").read()):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        summary = json.loads(run.communicate(timeout=30)[0])
    assert (run.returncode, summary["differences"]) == (130, [])
    assert f"Interrupted after {summary['auctions']:,} of" in summary["notes"][-1]
    assert pl.read_parquet(bidlab.folder / summary["folder"] / "records").height == summary["auctions"]


def test_the_exchange_alone_keeps_a_serving_bidder_to_a_budget(bidlab, small_log):
    plan = Plan(campaigns=(Campaign(budget=None, arms=(Arm(strategy="const", settings={"price": 90}),)),))
    with start_bidder(BidderSettings(plan=plan, clock="log")) as bidder:
        summary = bidlab.json("exchange", small_log, "--bidder", f"theirs={bidder.bid_url}", "--budget", 5)
        own_books = asyncio.run(AdminClient(bidder.admin_url, bidder.token).totals())
    (seat,) = summary["seats"]
    assert (seat["name"], seat["budget"], summary["auctions"]) == ("theirs", 15, 4500)
    assert 14.5 < seat["spend"] <= 15
    assert sum(row.spend_nanos for row in own_books) == round(seat["spend"] * 1e9)


class FirstAttempt(BaseHTTPRequestHandler):
    """One request at a time, a new connection for each, a listen queue of 5, and no `cur`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        bid = {"id": "1", "impid": "1", "price": 400}
        self.send_response(200 if self.path == "/bid" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"id": request["id"], "seatbid": [{"bid": [bid]}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def first_attempt():
    with HTTPServer(("127.0.0.1", 0), FirstAttempt) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_stock_server_is_not_flooded(bidlab, small_log, first_attempt):
    summary = bidlab.json("exchange", small_log, "--bidder", f"{first_attempt}/bid", "--tmax", 900)
    assert summary["seats"][0]["wins"] >= 0.99 * summary["auctions"]


def test_a_replay_with_no_valid_answer_fails_and_says_why(bidlab, small_log, first_attempt):
    day = min(small_log.glob("imp.*"))
    assert (
        "status 404"
        in bidlab("exchange", day, "--bidder", f"{first_attempt}/wrong", "--json", status=1).stderr
    )
