"""The containers' own commands, run as plain processes. Hosts, ports, paths and sizes are all that change."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.watching import (
    DEPLOY,
    browsing,
    eventually,
    free_ports,
    get,
    program,
    prometheus,
    promtool,
    running,
)

PORTS = "6379|808[01]|9464"
TOKEN = "a-token-for-this-test"


class Host:
    """Stands in for a network of containers: each of their ports gets a free one on loopback."""

    def __init__(self, folder, lean_bin):
        self.folder = folder
        self._bins = {"lean": lean_bin, "full": Path(sys.executable).parent}
        self._free = free_ports(12)
        self._ports = {}

    def address(self, service, port):
        if (service, str(port)) not in self._ports:
            self._ports[service, str(port)] = self._free.pop()
        return f"127.0.0.1:{self._ports[service, str(port)]}"

    def url(self, service, port, path=""):
        return f"http://{self.address(service, port)}{path}"

    def start(self, service, argv, variables, image="lean"):
        def translate(word):
            word = re.sub(rf"([a-z-]+):({PORTS})\b", lambda found: self.address(*found.groups()), word)
            word = re.sub(rf"(^|port[= ])({PORTS})\b", lambda found: found[1] + own_port(found[2]), word)
            word = re.sub(r"(?<![\w/])/(data|results)\b", str(self.folder), word)
            return word.replace("0.0.0.0", "127.0.0.1").replace("valkey-server", "redis-server")

        def own_port(port):
            return self.address(service, port).split(":")[1]

        path = {"PATH": f"{self._bins[image]}{os.pathsep}{os.environ['PATH']}"}
        return running(map(translate, argv), cwd=self.folder, env=os.environ | variables | path)

    def wait_for(self, process, url):
        eventually(lambda: process.poll() is not None or get(url))
        assert process.returncode is None


def test_the_compose_services_tune_a_seat_and_feed_every_dashboard(compose_services, lean_bin, tmp_path):
    program("redis-server")
    sizes = {"DAYS": "2", "ROWS_PER_DAY": "4000", "SPEED": "20000", "LAPS": "100", "TRIALS": "2"}
    services = compose_services(BIDLAB_ADMIN_TOKEN=TOKEN, **sizes)
    host = Host(tmp_path, lean_bin)
    scraped = {"exchange": 9464, "controller": 9464, "tuned": 8081, "rival": 8081}
    targets = {f"{name}:{port}": host.address(name, port) for name, port in scraped.items()}

    with ExitStack() as stack:

        def start(name):
            service = services[name]
            entrypoint = service.get("entrypoint") or (["bidlab"] if "build" in service else [])
            image = service.get("build", {}).get("target", "lean")
            argv = entrypoint + service["command"]
            return stack.enter_context(host.start(name, argv, service.get("environment", {}), image))

        browser = stack.enter_context(browsing())
        start("valkey")
        prepare = start("prepare")
        server = stack.enter_context(prometheus("compose.yaml", targets, tmp_path))
        assert prepare.wait() == 0
        for name, bidder in {name: start(name) for name in ("tuned", "rival")}.items():
            host.wait_for(bidder, host.url(name, 8081, "/healthz"))
        controller = start("controller")
        host.wait_for(controller, host.url("controller", 9464, "/metrics"))
        exchange = start("exchange")
        report = tmp_path / "runs/controller/report.html"
        eventually(lambda: report.exists() or controller.poll() or exchange.poll())
        assert report.exists()
        browser.open(host.url("controller", 9464, "/")).page.get_by_text("best so far").wait_for()
        assert "base_bid" in browser.texts("th")
        promtool("check", "metrics", stdin=get(host.url("controller", 9464, "/metrics")))

        for dashboard in ("spend", "latency", "tuning"):
            assert server.queries_without_data(dashboard) == []
        assert server.by_seat("count by (seat) (bidlab_bidder_spend_total)") == {"tuned": 1, "rival": 1}
        assert {"Progress", "Arm effects", "base_bid"} <= browser.open(report).charts().keys()


def start_pod(host, manifest, service, **variables):
    workload = next(yaml.safe_load_all((DEPLOY / "kubernetes" / manifest).read_text()))
    [container] = workload["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("value", TOKEN) for each in container["env"]} | variables
    argv = container.get("command", ["bidlab"]) + container["args"]
    argv = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in argv]
    return host.start(service, argv, variables)


def test_the_kubernetes_pods_serve_a_sharded_load_test_from_the_lean_install(lean_bin, tmp_path):
    program("redis-server")
    for absent in ("torch", "ax", "xgboost"):
        assert subprocess.run([lean_bin / "python", "-c", f"import {absent}"], capture_output=True).returncode
    host = Host(tmp_path, lean_bin)
    load = {"SHARDS": "2", "RATE": "100", "DURATION": "1", "POD_NETWORK": "127.0.0.0/8"}

    def bidlab(*args):
        done = subprocess.run([lean_bin / "bidlab", *args, "--json"], cwd=tmp_path, stdout=subprocess.PIPE)
        return json.loads(done.stdout)

    with (
        start_pod(host, "bank.yaml", "bidlab-bank"),
        start_pod(host, "bidder.yaml", "bidlab-bidder", POD_IP="127.0.0.1") as bidder,
    ):
        host.wait_for(bidder, host.url("bidlab-bidder", 8081, "/healthz"))
        assert get(host.url("bidlab-bidder", 8081, "/livez"))
        for index in "01":
            with start_pod(host, "load.yaml", "load", JOB_COMPLETION_INDEX=index, **load) as shard:
                shard.wait()
        merged = bidlab("load", "--merge", "shard-1", "shard-2", "--out", "merged")
        assert merged["offered"] == merged["answered"] == 100
        assert merged["notices"]["delivered"]["burl"] == merged["wins"] > 0
        assert bidlab("check", host.url("bidlab-bidder", 8080, "/bid"), "--out", "check")["passed"]
        # It would otherwise wait to hear about the check's bids.
        bidder.kill()
    assert all((tmp_path / name / "report.html").exists() for name in ("merged", "check"))
