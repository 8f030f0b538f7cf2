import asyncio
import json
import signal
import subprocess
import threading
import time
from contextlib import AsyncExitStack
from pathlib import Path

import polars as pl
import pytest
from aiohttp import web

from replay.cli.main import main
from tests.exchange.bidders import Bidder, unused_url


@pytest.fixture
def bidder():
    """Serves from a thread of its own."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    serving = loop.run_until_complete(stack.enter_async_context(Bidder(1.0).serving()))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield serving
    asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def load(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, which spares its imports."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        assert main(["load", *map(str, args), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err.splitlines()[-1] if status == 2 else json.loads(printed.out)

    return run


def test_a_frozen_second_shows_in_p99_and_in_the_late_count(bidder, bidlab):
    async def answer(request):
        if len(bidder.requests) == 400:
            time.sleep(1)
        return web.Response(status=204)

    bidder.answer = answer
    result = bidlab.json("load", bidder.url, "--rate", 200, "--duration", 5, "--max-late", "1%", status=1)
    assert result["offered"] == result["answered"] == result["no_bids"] + result["late"] == 1000
    # The last tenth of that second is still within the deadline.
    assert 175 <= result["late"] <= 400
    assert 900 <= result["latency_ms"]["p99"] <= 1600
    assert result["lag_ms"]["p99"] < 500
    assert len(result["failures"]) == 1


def test_generated_traffic_settles_and_the_warm_up_is_not_counted(bidder, load):
    flags = ("--rate", 200, "--duration", 1, "--warmup", 0.25, "--tmax", 5000, "-H", "X-Key: secret")
    result = load(f"{bidder.url}?key=secret", *flags)
    assert len({request["id"] for request in bidder.requests}) == 250
    assert result["offered"] == result["bids"] + result["invalid"] == 200
    assert result["invalid_by_rule"].keys() == {"floor"}
    assert 20 < result["wins"] == result["notices"]["delivered"]["burl"] < len(bidder.got("burl"))
    assert {(request["cur"][0], request["tmax"]) for request in bidder.requests} == {("USD", 5000)}
    assert max(request["imp"][0]["bidfloor"] for request in bidder.requests) < 10
    folder = Path(result["folder"])
    assert pl.read_parquet(folder / "records/*.parquet")["outcome"].eq("bid").sum() == result["bids"]
    assert not any(b"secret" in file.read_bytes() for file in folder.glob("*.json"))


def test_a_logs_own_timing_and_prices(bidder, load, synthetic_log):
    flags = ("--speed", 1000, "--duration", 1, "--tmax", 5000, "--currency", "eur", "--price-scale", 0.02)
    result = load(bidder.url, "--log", synthetic_log, *flags)
    logged_ms = sorted(request["ext"]["log_ms"] for request in bidder.requests)
    assert 900_000 < logged_ms[-1] - logged_ms[0] < 1_000_000
    assert result["spend"] == pytest.approx(bidder.spend_nanos() / 1e9)
    assert result["spend"] > 0


def test_the_users_own_requests(bidder, load, tmp_path):
    first, second = (
        {"id": name, "imp": [{"id": "i", "bidfloor": 0.5}], "ext": {"mine": [1]}} for name in "ab"
    )
    (tmp_path / "one.json").write_text(json.dumps(first, indent=2), encoding="utf-8-sig")
    (tmp_path / "more.jsonl").write_text(json.dumps(second) + "\n")
    result = load(bidder.url, "--requests", "one.json", "more.jsonl", "--duration", 0.1, "--tmax", 5000)
    assert sorted(bidder.requests, key=str) == [first | {"tmax": 5000}] * 5 + [second | {"tmax": 5000}] * 5
    assert result["spend"] == pytest.approx(10 * 0.5 / 1000)


def test_shards_and_processes_add_up(bidder, load):
    flags = (bidder.url, "--rate", 120, "--duration", 0.5, "--tmax", 5000)
    first = load(*flags, "--shard", "1/2", "--processes", 2, "--out", "first")
    second = load(*flags, "--shard", "2/2", "--out", "second")
    merged = load("--merge", "first", "second", status=1)
    assert [failure.split()[:3] for failure in merged["failures"]] == [["the", "shards", "started"]]
    stored = Path("second/summary.json")
    stored.write_text(
        json.dumps(second | {"tally": second["tally"] | {"started_at": first["tally"]["started_at"]}})
    )
    assert load("--merge", "first", "second")["passed"]
    load(bidder.url, "--rate", 20, *flags[3:], "--shard", "2/2", "--out", "slower")
    assert "schedule" in load("--merge", "first", "slower", status=2)
    assert sorted(request["ext"]["auction_number"] for request in bidder.requests[:60]) == list(range(60))
    assert (first["offered"], second["offered"], merged["offered"]) == (30, 30, 60)
    assert merged["latency_ms"]["max"] == max(first["latency_ms"]["max"], second["latency_ms"]["max"])
    assert "missing: 2" in load("--merge", "first", status=1)["failures"][0]
    assert "again" in load("--merge", "first", "first", status=2)


def test_find_max_stops_at_the_bidders_capacity(bidder, load):
    async def answer(request):
        # Each step numbers its requests from zero, so this fails any step of more than 120.
        return web.Response(status=204 if request["ext"]["auction_number"] < 120 else 503)

    bidder.answer = answer
    result = load(bidder.url, "--find-max", "--rate", 200, "--duration", 0.2, "--tmax", 5000)
    assert 570 <= result["max_rate"] <= 610
    assert min(len(bidder.requests) / len(result["steps"]), result["offered"]) >= 100
    assert result["errors"] == 0
    assert pl.read_parquet(Path(result["folder"], "records/*.parquet")).height == result["offered"]


def test_a_rate_beyond_the_generator_is_blamed_on_the_generator(bidder, bidlab):
    async def answer(request):
        return web.Response(status=204)

    bidder.answer = answer
    flags = ("--rate", 1_000_000, "--duration", 0.02, "--tmax", 10, "--connections", 4, "--min-bid-rate", 1)
    assert "The generator, not the bidder" in bidlab("load", bidder.url, *flags, status=1).stdout


def test_no_valid_answer_always_fails(bidder, load):
    bidder.bid_fields = {"impid": "unknown"}
    result = load(bidder.url, "--duration", 0.1, "--tmax", 5000, status=1)
    assert result["invalid_by_rule"] == {"imp-id": 10}
    dead = load(unused_url(), "--duration", 0.1, "--wait", 0, status=1)
    assert dead["errors"] == dead["offered"] == 10
    assert "cannot connect" in dead["failures"][0]


def test_invalid_bids_beside_a_valid_one_count_once_against_the_threshold(bidder, load):
    async def answer(request):
        bid = {"id": "b", "impid": request["imp"][0]["id"], "price": 100}
        bids = [bid, *[bid | {"impid": "unknown"}] * 3 * (request["ext"]["auction_number"] % 2)]
        return web.json_response({"id": request["id"], "seatbid": [{"bid": bids}]})

    bidder.answer = answer
    result = load(bidder.url, "--duration", 0.1, "--tmax", 5000, "--max-invalid", 0.4, status=1)
    assert (result["bids"], result["partly_invalid"], result["invalid_by_rule"]) == (10, 5, {"imp-id": 15})
    assert result["failures"][0].startswith("invalid: 50.00%")


def test_it_waits_for_the_health_check(bidder, load):
    async def acknowledge(notice):
        assert notice["kind"] != "healthz" or not bidder.requests
        return web.Response(status=503 if len(bidder.notices) < 3 else 204)

    bidder.acknowledge = acknowledge
    load(
        bidder.url, "--ready-url", f"{bidder.origin}/healthz", "--wait", 20, "--duration", 0.1, "--tmax", 5000
    )
    assert len(bidder.got("healthz")) == 3


@pytest.mark.parametrize("flags", [(), ("--processes", 2), ("--find-max",)])
def test_an_interrupted_test_keeps_its_results(bidder, bidlab, flags):
    argv = bidlab.argv("load", bidder.url, "--duration", 40, "--tmax", 5000, "--json", *flags)
    with subprocess.Popen(argv, cwd=bidlab.folder, stdout=subprocess.PIPE) as process:
        while len(bidder.requests) < 20 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=20)[0])
    assert (process.returncode, result["failures"]) == (1, ["interrupted before the end"])
    assert result["offered"] == len(bidder.requests)
    assert result["sent_rate"] == pytest.approx(100, rel=0.5)


def test_secrets_that_the_bidder_echoes_are_not_kept(bidder, bidlab):
    async def answer(request):
        return web.Response(status=401, text="token h3ader/s3cret is wrong for /bid?key=qu3ry%2Bs3cret")

    bidder.answer = answer
    seat = (f"{bidder.url}?key=qu3ry%2Bs3cret", "-H", "Authorization: Bearer h3ader/s3cret", "--tmax", 5000)
    printed = (
        bidlab("load", *seat, "--duration", 0.1, status=1).stdout + bidlab("check", *seat, status=1).stdout
    )
    assert "token *** is wrong for /bid?key=***" in printed
    files = [file.read_bytes() for file in bidlab.folder.rglob("*") if file.is_file()]
    assert any(b"token *** is wrong" in each for each in files)
    assert not any(b"s3cret" in each for each in (printed.encode(), *files))


def test_the_load_stops_when_its_parent_is_killed(bidder, bidlab):
    argv = bidlab.argv("load", bidder.url, "--processes", 2, "--duration", 40)
    with subprocess.Popen(argv, cwd=bidlab.folder, stdout=subprocess.PIPE) as process:
        while not bidder.requests and process.poll() is None:
            time.sleep(0.05)
        process.kill()
        # The children hold the pipe too, so this returns when the last of them has gone.
        process.communicate(timeout=20)
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "flags",
    [
        "--rate 0",
        "--rate nan",
        "--rate 1e8",
        "--duration -1",
        "--duration inf",
        "--tmax 0",
        "--max-late 5",
        "--shard 0/2",
        "--shard 2",
        "--processes 0",
        "--price-scale 0",
        "--currency dollars",
        "--speed 2 --rate 5",
        "--start-at 5",
    ],
)
def test_wrong_flags_are_named_and_leave_no_folder(load, tmp_path, flags):
    problem = load(unused_url(), *flags.split(), status=2)
    assert flags.split()[0].strip("-") in problem
    assert not list(tmp_path.iterdir())
