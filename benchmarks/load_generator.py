"""One core of `bidlab load` against k6 and Locust, and our bidder's latency at half its top rate.

Each tool posts the same request to nginx, parses the fixed answer, and checks it. It runs flat out on one
core, with 64 connections, and nginx has another. The answer has no notice URLs, since the other two tools
would not call them. Needs nginx, k6 and locust on PATH.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.figures import Figure
from bidder.launch import start_bidder
from bidder.plan import Campaign, Plan
from bidder.settings import BidderSettings
from exchange.http import loop
from exchange.http.readiness import wait_until_ready
from replay.logs.generator import synthetic_day
from replay.logs.lots import lots_of

SECONDS = 4
USERS = 64

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d backlog=4096; default_type application/json; return 200 '%s'; }
}
"""

K6 = """
import http from "k6/http";
import { check } from "k6";

const body = open("request.json"), request = JSON.parse(body);
const parameters = { headers: { "Content-Type": "application/json" } };

export default function () {
  const answer = http.post(__ENV.URL, body, parameters).json(), bid = answer.seatbid[0].bid[0];
  check(bid, { valid: () => answer.id === request.id && bid.price >= request.imp[0].bidfloor });
}

export function handleSummary(data) {
  return { stdout: String(data.metrics.iterations.values.rate * data.metrics.checks.values.rate) };
}
"""

LOCUST = """
import json
from locust import FastHttpUser, task

BODY = open("request.json", "rb").read()
REQUEST = json.loads(BODY)

class Exchange(FastHttpUser):
    @task
    def auction(self):
        answer = self.client.post("/bid", data=BODY, headers={"Content-Type": "application/json"}).json()
        assert answer["id"] == REQUEST["id"]
        assert answer["seatbid"][0]["bid"][0]["price"] >= REQUEST["imp"][0]["bidfloor"]
"""


def measure(scratch: Path) -> list[Figure]:
    if missing := [program for program in ("nginx", "k6", "locust") if not shutil.which(program)]:
        raise SystemExit(f"this benchmark needs {' and '.join(missing)} on PATH")
    folder = scratch / "load_generator"
    folder.mkdir()
    return [*_against_nginx(folder), *_against_our_bidder(folder)]


def _against_nginx(folder: Path) -> list[Figure]:
    lot = next(lots_of(synthetic_day(0, rows=100, seed=0), 0, currency="USD", price_scale=0.02))
    (folder / "request.json").write_bytes(lot.body)
    with _nginx(folder, _answer_to(json.loads(lot.body))) as origin:
        url = f"{origin}/bid"
        k6, locust = _k6_rate(folder, url), _locust_rate(folder, origin)
        top = _flat_out_rate(folder, url)
        half = _at_half(top, folder, url, "--requests", "request.json")
    return [
        Figure("k6 against nginx", k6, "requests/s"),
        Figure("Locust against nginx", locust, "requests/s"),
        Figure("bidlab load against nginx", top, "requests/s"),
        Figure("bidlab load over k6", top / k6, "x", at_least=2),
        Figure("bidlab load over Locust", top / locust, "x", at_least=4),
        Figure(
            "At half that rate: valid bids short of the rate",
            _shortfall_percent(half, top / 2),
            "%",
            at_most=1,
        ),
        Figure("At half that rate: the generator's p99 lag", half["lag_ms"]["p99"], "ms", at_most=2),
    ]


def _against_our_bidder(folder: Path) -> list[Figure]:
    with start_bidder(BidderSettings(plan=Plan(campaigns=(Campaign(budget=None),)))) as bidder:
        url = bidder.bid_urls[0]
        # The log's own prices, at which the bidder both wins and loses.
        traffic = ("--price-scale", 50)
        top = _load(folder, url, *traffic, "--find-max", "--rate", 8000, "--duration", 2)["max_rate"]
        half = _at_half(top, folder, url, *traffic)
    return [
        Figure("Our bidder under bidlab load, with notices", top, "auctions/s"),
        Figure("At half that rate: answers that are bids", 100 * half["bids"] / half["offered"], "%"),
        Figure("At half that rate: p99 latency", half["latency_ms"]["p99"], "ms", at_most=5),
    ]


def _shortfall_percent(summary: dict[str, Any], rate: float) -> float:
    return 100 * abs(1 - summary["sent_rate"] * summary["bids"] / summary["offered"] / rate)


def _answer_to(request: dict[str, Any]) -> str:
    banner = request["imp"][0]["banner"]
    bid = {
        "id": "1",
        "impid": "1",
        "price": 9.5,
        "crid": "a",
        "adomain": ["advertiser.example"],
        "adm": "<img>",
    }
    return json.dumps(
        {"id": request["id"], "seatbid": [{"bid": [bid | {"w": banner["w"], "h": banner["h"]}]}]}
    )


def _on_core(position: int, *command: object) -> list[str]:
    cores = sorted(os.sched_getaffinity(0))
    return ["taskset", "-c", str(cores[position]), *map(str, command)]


def _output(folder: Path, *command: object) -> str:
    return subprocess.run(
        _on_core(0, *command), cwd=folder, capture_output=True, text=True, check=True
    ).stdout


@contextmanager
def _nginx(folder: Path, answer: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX % (port, answer))
    with subprocess.Popen(_on_core(-1, "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")) as server:
        try:
            origin = f"http://127.0.0.1:{port}"
            if problem := loop.run(wait_until_ready(origin, 10)):
                raise SystemExit(f"nginx did not start: {problem}")
            yield origin
        finally:
            server.terminate()


def _k6_rate(folder: Path, url: str) -> float:
    (folder / "k6.js").write_text(K6)
    flags = ("--quiet", "--no-usage-report", "--vus", USERS, "--duration", f"{SECONDS}s", "-e", f"URL={url}")
    return float(_output(folder, "k6", "run", *flags, "k6.js"))


def _locust_rate(folder: Path, origin: str) -> float:
    (folder / "locustfile.py").write_text(LOCUST)
    flags = ("--headless", "--json", "-u", USERS, "-r", USERS, "-t", SECONDS, "-H", origin)
    (stats,) = json.loads(_output(folder, "locust", *flags))
    return float(stats["num_requests"] / (stats["last_request_timestamp"] - stats["start_time"]))


def _load(folder: Path, url: str, *flags: object) -> dict[str, Any]:
    command = (sys.executable, "-m", "replay.cli", "load", url, "--json", *flags)
    return dict(json.loads(_output(folder, *command)))


def _at_half(top: float, folder: Path, url: str, *flags: object) -> dict[str, Any]:
    """The middle of three runs by p99, since one pause of a shared machine decides a short run's."""
    schedule = ("--rate", top / 2, "--duration", SECONDS, "--warmup", 0.5)
    runs = [_load(folder, url, *flags, *schedule) for _ in range(3)]
    return sorted(runs, key=lambda summary: summary["latency_ms"]["p99"])[1]


def _flat_out_rate(folder: Path, url: str) -> float:
    """Valid bids a second, when the schedule asks for more than the core can send."""
    schedule = ("--rate", 1_000_000, "--duration", 0.15, "--tmax", 60_000, "--connections", USERS)
    summary = _load(folder, url, "--requests", "request.json", *schedule)
    records = pl.read_parquet(folder / summary["folder"] / "records/*.parquet")
    seconds = (records["planned_s"] + records["latency_ms"] / 1000).max()
    return float(summary["bids"] / seconds)
