import asyncio
import json
from contextlib import AsyncExitStack
from math import inf

import pytest
import tomli_w
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.parser import text_string_to_metric_families

from exchange.http.pages import serve_pages
from replay.watch.history import MAX_MOMENTS, History
from replay.watch.readings import Reading, quantile
from replay.watch.server import serve_watch
from tests.watching import HOSTILE, browsing, eventually, free_ports, get, prometheus, promtool, running


def test_prometheus_and_the_live_page_agree_with_a_replay_on_two_workers(bidlab, synthetic_log, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "seats.toml").write_text(tomli_w.dumps({"seat": [{"name": HOSTILE, "workers": 2}]}))
    flags = ["--scenario", "seats.toml", "--out", "run", "--speed", 50_000, "--linger", 600]
    command = bidlab.argv("run", synthetic_log, *flags, "--metrics-port", address.split(":")[1])
    with (
        browsing() as browser,
        prometheus("local.yaml", {"127.0.0.1:9464": address}, tmp_path) as server,
        running(command, cwd=tmp_path) as run,
    ):
        eventually(lambda: run.poll() is not None or get(f"http://{address}/metrics"))
        browser.open(f"http://{address}/")
        eventually(lambda: run.poll() is not None or (tmp_path / "run/report.html").exists())
        [seat] = json.loads((tmp_path / "run/summary.json").read_text())["seats"]
        assert seat["clicks"] > 0

        def counted(books, name):
            return server.by_seat(f"sum by (seat) (bidlab_{books}_{name}_total)")

        for books in ("exchange", "bidder"):
            for name in ("spend", "clicks"):
                eventually(lambda books=books, name=name: counted(books, name) == {HOSTILE: seat[name]}, 30)
        assert server.queries_without_data("spend") == []
        assert server.queries_without_data("latency") == []
        promtool("check", "metrics", stdin=get(f"http://{address}/metrics"))

        browser.page.get_by_text(f"for a spend of {seat['spend']:,.2f} so far").wait_for()
        assert browser.texts("td")[:2] == [HOSTILE, str(seat["clicks"])]
        assert browser.page.get_by_text("The log is synthetic.").count() == 1
        charts = browser.charts()
        assert charts["Clicks"][0]["y"][-1] == seat["clicks"]
        assert all(any(trace["y"]) for traces in charts.values() for trace in traces)
        assert not browser.complaints

        browser.open(tmp_path / "run/report.html")
        assert "Latency by percentile" in browser.charts()
        assert "books agree" in browser.texts(".detail")[0]


def replica(spend):
    registry = CollectorRegistry()
    Counter("bidlab_bidder_wins", "Wins.", ["seat"], registry=registry).labels("a").inc()
    Counter("bidlab_bidder_spend", "Spend.", ["seat"], registry=registry).labels("a").inc(spend)
    Gauge("bidlab_bidder_budget", "Budget.", ["seat"], registry=registry).labels("a").set(777)
    return registry


async def test_replicas_add_up_their_spend_but_share_a_budget_and_a_dead_one_is_named():
    async with AsyncExitStack() as stack:
        ports = []
        for spend in (1.5, 2.25):
            app = web.Application()
            app.router.add_get("/metrics", make_aiohttp_handler(replica(spend)))
            ports.append(await stack.enter_async_context(serve_pages(app, "127.0.0.1", 0)))
        ports.append(await stack.enter_async_context(serve_pages(web.Application(), "127.0.0.1", 0)))
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        port = await stack.enter_async_context(serve_watch(CollectorRegistry(), urls, "127.0.0.1", 0))
        metrics = await asyncio.to_thread(get, f"http://127.0.0.1:{port}/metrics")
        page = await asyncio.to_thread(get, f"http://127.0.0.1:{port}/live.json")

    reading = Reading(text_string_to_metric_families(metrics))
    assert reading.by("bidder", "bidder_spend_total") == {"0": 1.5, "1": 2.25}
    assert reading.by("bidder", "watch_bidder_up") == {"0": 1, "1": 1, "2": 0}
    for expected in ("a spend of 3.75", ">777.00<", "Bidder 2 is not answering"):
        assert expected in page


def test_history_keeps_both_ends_of_a_long_run_in_bounded_memory():
    history, reading = History(), Reading(replica(1).collect())
    for second in range(5_000):
        history.add(second, reading)
    seconds = [moment.seconds for moment in history.moments]
    assert (seconds[0], seconds[-1]) == (0, 4_999)
    assert MAX_MOMENTS / 2 <= len(seconds) <= MAX_MOMENTS + 1


@pytest.mark.parametrize(("share", "expected"), [(0.25, 0.5), (0.7, 3), (0.99, 4)])
def test_a_quantile_is_interpolated_within_its_bucket(share, expected):
    assert quantile(share, {1: 50, 2: 50, 4: 90, inf: 100}) == pytest.approx(expected)
