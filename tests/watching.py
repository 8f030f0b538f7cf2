"""A real browser, a real Prometheus and background processes, for the tests of pages and of deploy/."""

import json
import math
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from playwright.sync_api import sync_playwright

DEPLOY = Path(__file__).parents[1] / "deploy"
HOSTILE = '=</script><img src=x onerror="throw 1"><b>&amp;\\'


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def promtool(*args, stdin=None):
    done = subprocess.run([program("promtool"), *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def get(url):
    with urlopen(url, timeout=30) as response:
        return response.read().decode()


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def eventually(look, seconds=180):
    """What `look` returns, once that is true. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := look():
                return found
        except OSError:
            pass
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


@contextmanager
def running(argv, **options):
    with subprocess.Popen(list(map(str, argv)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Browser:
    """Fails a test whose page logs anything, or asks any other address for anything."""

    def __init__(self, chromium):
        self._context = chromium.new_context()

    def open(self, target):
        """A URL or a file. The page before it is closed."""
        for page in self._context.pages:
            page.close()
        address = target if isinstance(target, str) else target.resolve().as_uri()
        self.page = page = self._context.new_page()
        self.complaints = complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
        page.goto(address)
        page.wait_for_function("[...document.querySelectorAll('.chart')].every(c => c.querySelector('svg'))")
        assert not complaints, complaints
        return self

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def charts(self):
        """By title, the traces that plotly drew."""
        drawn = self.page.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.data)")
        return dict(zip(self.texts("figure h3"), drawn, strict=True))


@contextmanager
def browsing():
    executable = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as chromium:
        yield Browser(chromium)


class Prometheus:
    def __init__(self, url):
        self.url = url
        self.started = time.time()

    def by_seat(self, query):
        found = self._ask("query", query=query)
        return {series["metric"]["seat"]: float(series["value"][1]) for series in found}

    def queries_without_data(self, dashboard):
        """Asks for the whole time so far, as Grafana does. Only a number counts as data."""
        panels = json.loads((DEPLOY / f"grafana/dashboards/{dashboard}.json").read_text())["panels"]
        empty = []
        for query in (target["expr"] for panel in panels for target in panel["targets"]):
            filled = query.replace("$seat", ".+").replace("$__rate_interval", "10s")
            found = self._ask("query_range", query=filled, start=self.started, end=time.time(), step=0.5)
            if not any(math.isfinite(float(value)) for series in found for _, value in series["values"]):
                empty.append(query)
        return empty

    def _ask(self, path, **parameters):
        return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]["result"]


@contextmanager
def prometheus(config_name, targets, folder):
    """Runs with a configuration from deploy/, whose targets are replaced by those in `targets`."""
    config = yaml.safe_load((DEPLOY / "prometheus" / config_name).read_text())
    config["global"]["scrape_interval"] = "500ms"
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    for job in config["scrape_configs"]:
        for group in job["static_configs"]:
            group["targets"] = [targets[target] for target in group["targets"]]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = ["--config.file=prometheus.yaml", f"--web.listen-address={address}", "--storage.tsdb.path=tsdb"]
    with running([program("prometheus"), *flags, "--log.level=error"], cwd=folder):
        server = Prometheus(f"http://{address}")
        # It takes some seconds to begin scraping.
        eventually(lambda: server._ask("query", query="up"))
        yield server
