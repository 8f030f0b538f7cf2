"""Each kind of run is made by its real command, and its report is read in Chromium."""

import csv
import io
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import tomli_w

from replay.cli.main import main
from tests.watching import HOSTILE, browsing


@pytest.fixture(scope="module")
def browser():
    with browsing() as browser:
        yield browser


def command(out, *args, status=0):
    # Playwright's event loop has this thread.
    with ThreadPoolExecutor() as thread:
        assert thread.submit(main, [*map(str, args), "--out", str(out)]).result() == status
    return json.loads((out / "summary.json").read_text())


def ends(trace):
    """The last value of each day's line."""
    return [value for value, following in zip(trace["y"], trace["y"][1:], strict=False) if following is None]


@pytest.fixture(scope="module")
def backtests(tmp_path_factory, synthetic_log):
    """Two seats, under a budget of 200 a day and then of 20."""
    folder = tmp_path_factory.mktemp("backtests")
    scenario = folder / "scenario.toml"
    scenario.write_text(tomli_w.dumps({"seat": [{"name": HOSTILE}, {"name": "flat", "strategy": "const"}]}))
    for name, budget in (("rich", 200), ("poor", 20)):
        command(folder / name, "backtest", synthetic_log, "--scenario", scenario, "--budget", budget)
    return folder


def test_a_backtests_charts_add_up_to_its_summary(browser, backtests):
    seats = json.loads((backtests / "rich/summary.json").read_text())["seats"]
    charts = browser.open(backtests / "rich/report.html").charts()

    *spend, plan = charts["Spend against plan"]
    assert [sum(ends(trace)) for trace in spend] == pytest.approx([seat["spend"] for seat in seats])
    assert ends(plan) == [200, 200]
    assert [trace["y"][-1] for trace in charts["Cumulative clicks"]] == [seat["clicks"] for seat in seats]
    assert all(0.97 < sum(trace["y"]) < 1.001 for trace in charts["Prices and bids"])
    assert "Calibration" in charts
    assert f"{max(seat['clicks'] for seat in seats)} click" in browser.texts("h1")[0]
    assert "synthetic" in browser.texts(".notes")[0]


def test_a_seats_name_stays_text_in_tables_legends_and_csv(browser, backtests):
    browser.open(backtests / "rich/report.html")
    assert HOSTILE in browser.texts("td")
    assert HOSTILE in browser.texts(".legendtext")
    assert not browser.page.locator("main img, main b").count()

    download = browser.page.locator("a.csv").first.get_attribute("href")
    rows = list(csv.reader(io.StringIO(unquote(download.partition(",")[2]))))
    assert [row[0] for row in rows] == ["Seat", f"'{HOSTILE}", "flat"]


def test_a_report_is_rebuilt_from_a_folder_that_has_moved(backtests, tmp_path):
    moved = shutil.copytree(backtests / "rich", tmp_path / "a[1]" / "rich")
    (moved / "report.html").unlink()
    assert main(["report", str(moved)]) == 0
    assert (moved / "report.html").read_bytes() == (backtests / "rich/report.html").read_bytes()


def test_runs_are_compared(browser, backtests, tmp_path):
    command(tmp_path, "report", backtests / "poor", backtests / "rich")
    charts = browser.open(tmp_path / "report.html").charts()
    assert browser.texts("h1")[0].startswith(f"{HOSTILE} in rich won the most clicks")
    assert len(charts["Cumulative clicks"]) == 4
    assert "budget20200" in browser.texts("tr")


def test_a_comparison_moves_with_its_runs_and_is_not_rebuilt_from_others(backtests, tmp_path, capsys):
    runs = shutil.copytree(backtests, tmp_path / "runs")
    command(runs / "both", "report", runs / "poor", runs / "rich")
    moved = runs.rename(tmp_path / "archive")
    assert main(["report", str(moved / "both")]) == 0
    shutil.copy(moved / "poor/summary.json", moved / "rich")
    assert main(["report", str(moved / "both")]) == 2
    assert "has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("summary.json", None, "has no summary.json"),
        ("summary.json", '{"format": 1}', "is incomplete"),
        ("settings.json", '{"format": 1, "kind": "raffle"}', "unknown kind"),
        ("records/000000000000.parquet", "cut off", "is damaged"),
        ("records/000000000000.parquet", None, "records of 20,000 auctions"),
    ],
)
def test_a_damaged_folder_is_refused_and_keeps_its_report(
    backtests, tmp_path, capsys, file, content, complaint
):
    folder = shutil.copytree(backtests / "rich", tmp_path / "rich")
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    assert main(["report", str(folder)]) == 2
    assert complaint in capsys.readouterr().err
    assert (folder / "report.html").read_bytes() == (backtests / "rich/report.html").read_bytes()


def test_a_seat_that_never_bids_has_a_report(browser, synthetic_log, tmp_path):
    command(tmp_path, "backtest", synthetic_log, "--strategy", "const", "--budget", "0")
    assert "won 0 clicks for 0.00" in browser.open(tmp_path / "report.html").texts("h1")[0]


def test_days_that_the_log_lacks_are_left_out_of_the_clock(browser, synthetic_log, tmp_path):
    outer_days = synthetic_log.glob("*.2013060[68].*")
    command(tmp_path, "backtest", *outer_days, "--strategy", "const")
    ticks = " ".join(browser.open(tmp_path / "report.html").texts("figure:nth-of-type(1) .xtick"))
    assert "Jun 8" in ticks
    assert "Jun 7" not in ticks


def test_strategies_are_shown_at_each_budget(browser, synthetic_log, tmp_path):
    strategies = ["--strategy", "const", "--strategy", "dual"]
    summary = command(tmp_path, "compare", synthetic_log, *strategies, "--budget", "10%", "--budget", "20%")
    charts = browser.open(tmp_path / "report.html").charts()
    assert browser.texts("h2") == ["Budget 10%", "Budget 20%"]
    assert charts["Clicks"][0]["x"] == [
        row["clicks"] for row in summary["rows"] if row["budget_label"] == "20%"
    ]


def test_a_frontier_is_drawn(browser, synthetic_log, tmp_path):
    flags = ["--offline", "--objective", "impressions,spend", "--trials", 2, "--window", 10_000]
    summary = command(tmp_path, "tune", synthetic_log, *flags)
    charts = browser.open(tmp_path / "report.html").charts()
    spends = [point["metrics"]["spend"]["mean"] for point in summary["pareto"]]
    assert spends
    assert charts["Pareto frontier"][1]["x"] == pytest.approx(spends)
    assert {"Progress", "base_bid", "Spend against plan"} <= charts.keys()


@pytest.mark.parametrize(
    ("args", "chart", "result"),
    [
        (["arena", "--rounds", 300, "--games", 3], "Balance", "balance"),
        (["bandits", "--ctr", "0.1,0.3", "--pulls", 300, "--policy", "ab,thompson"], "Clicks", "reward"),
    ],
)
def test_a_games_lines_end_at_its_results(browser, tmp_path, args, chart, result):
    players = command(tmp_path, *args)["players"]
    traces = browser.open(tmp_path / "report.html").charts()[chart]
    finals = {trace["name"]: trace["y"][-1] for trace in traces if trace["mode"] == "lines"}
    assert finals == pytest.approx({player["name"]: player[result] for player in players})


class WrongId(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        bid = {"id": "1", "impid": "1", "price": 1}
        body = json.dumps({"id": "<img src=x>", "seatbid": [{"bid": [bid]}]}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@pytest.fixture
def faulty_bidder():
    with ThreadingHTTPServer(("127.0.0.1", 0), WrongId) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/bid"
        server.shutdown()


def test_a_check_shows_the_bidders_words_as_text(browser, faulty_bidder, tmp_path):
    command(tmp_path, "check", faulty_bidder, status=1)
    browser.open(tmp_path / "report.html")
    assert browser.texts("h1")[0].startswith("Failed")
    assert any("<img src=x>" in cell for cell in browser.texts("td"))


def test_load_tests_account_for_each_request_and_are_compared(browser, faulty_bidder, tmp_path):
    for name in "ab":
        summary = command(tmp_path / name, "load", faulty_bidder, "--rate", 100, "--duration", 0.6, status=1)
    charts = browser.open(tmp_path / "b/report.html").charts()
    drawn = sum(sum(trace["y"]) * trace["width"] for trace in charts["Answers"])
    assert drawn == pytest.approx(summary["offered"])
    assert browser.texts("h1")[0].startswith("Failed")

    command(tmp_path / "both", "report", tmp_path / "a", tmp_path / "b")
    charts = browser.open(tmp_path / "both/report.html").charts()
    assert [trace["name"] for trace in charts["Latency by percentile"]] == ["a", "b"]
