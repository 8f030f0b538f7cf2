import json

import pytest

from exchange.openrtb.errors import InputError
from replay.cli.flags import scenario_from
from replay.cli.main import parse
from replay.logs.sources import find_files
from replay.run_folder import RunFolder
from replay.scenario import EXAMPLES, daily_budget, make_scenario, read_scenario

TWO_SEATS = """
log = "logs"
advertiser = 1458
[[seat]]
name = "ours"
budget = 100
settings = { base_bid = 70 }
[[seat]]
name = "rival"
strategy = "const"
settings = { price = 80 }
"""


def scenario_of(tmp_path, text, *flags):
    file = tmp_path / "scenario.toml"
    file.write_text(text)
    return scenario_from(parse(["run", "--scenario", str(file), *flags]))


@pytest.mark.parametrize(
    ("budget", "money"),
    [("6020", 6020), (6020.5, 6020.5), ("20%", 640), ("1/32", 100), ("0", 0), ("None", None), (" 2.5 %", 80)],
)
def test_budgets(budget, money):
    assert daily_budget(budget, mean_spend=3200) == money


CAMPAIGNS = '[[seat]]\nname = "a"\ncampaigns = [{ budget = "none" }]\n'


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ('budget = 10\n[[seat]]\nname = "a"\ncampaigns = [{}]', (), "has no budget"),
        (CAMPAIGNS + '[[seat]]\nname = "rival"', ("--set", "base_bid=5"), "'a' has campaigns"),
        (CAMPAIGNS + 'creatives = [{ id = "x" }]', (), "no use for creatives"),
        ("settings = { base_bid = 5 }\n" + CAMPAIGNS, (), "which no seat has"),
    ],
)
def test_what_would_reach_the_wrong_seat_or_none_is_refused(tmp_path, text, flags, message):
    with pytest.raises(InputError, match=message):
        scenario_of(tmp_path, text, *flags)


@pytest.mark.parametrize("budget", ["-5", "nan", "inf", "1/0", "6,020", "%", "", "1e99", "lots"])
def test_wrong_budgets_are_refused(budget):
    with pytest.raises(InputError, match="give money per day"):
        make_scenario({"budget": budget})


def test_paths_are_taken_from_the_files_own_folder(tmp_path):
    scenario = scenario_of(tmp_path, TWO_SEATS)
    assert scenario.log == (str(tmp_path / "logs"),)
    assert scenario.advertiser == "1458"
    assert [seat.budget for seat in scenario.seats] == [100, "20%"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    saved = tmp_path / "saved.toml"
    saved.write_bytes(TWO_SEATS.replace("\n", "\r\n").encode("utf-8-sig"))
    assert make_scenario(read_scenario(saved)) == scenario_of(tmp_path, TWO_SEATS)


def test_strategy_flags_leave_rivals_alone_and_the_budget_flag_does_not(tmp_path):
    ours, rival = scenario_of(tmp_path, TWO_SEATS, "--set", "ctr_coef=0.5", "--budget", "7").seats
    assert (ours.settings, rival.settings) == ({"base_bid": 70, "ctr_coef": 0.5}, {"price": 80})
    assert ours.budget == rival.budget == "7"


def test_another_strategy_drops_the_settings_of_the_old_one(tmp_path):
    ours, _ = scenario_of(tmp_path, TWO_SEATS, "--strategy", "dual").seats
    assert (ours.strategy, ours.settings) == ("dual", {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgit = 5", "scenario.toml: .*did you mean `budget`"),
        ("[[seat]]\nname = 'a'\nprice = 5", "go under `settings`"),
        ("[[seat]]\nname = 'a'\n[[seat]]\nname = 'a'", "two seats are named 'a'"),
        ("[[seat]]\nname = 'a'\nurl = 'http://127.0.0.1/'\nstrategy = 'const'", "only one of"),
        ("seed = -1", "seed"),
        ("speed = nan", "speed"),
        ("seed = ", "line 1|end of document"),
    ],
)
def test_faults_in_a_file_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        scenario_of(tmp_path, text)


@pytest.mark.parametrize("example", sorted(file.stem for file in EXAMPLES.glob("*.toml")))
def test_shipped_examples_load_by_name(example):
    assert make_scenario(read_scenario(example)).seats


def test_secrets_are_not_stored():
    endpoint = {"url": "http://127.0.0.1/bid?key=hunter2", "headers": {"Authorization": "hunter2"}}
    fields = {"bank": "redis://:hunter2@127.0.0.1", "seat": [{"name": "theirs", "endpoint": endpoint}]}
    stored = json.dumps(make_scenario(fields).without_secrets(), default=list)
    assert "hunter2" not in stored
    assert "http://127.0.0.1/bid" in stored


def test_a_run_never_overwrites_an_earlier_one(tmp_path):
    folders = [RunFolder.create(tmp_path / "out", "run", {"seed": seed}) for seed in range(3)]
    assert folders[0].path == tmp_path / "out"
    assert [folder.settings() for folder in folders] == [{"seed": 0}, {"seed": 1}, {"seed": 2}]


def test_a_folder_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "summary.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="upgrade bidlab"):
        RunFolder(tmp_path).summary()


def test_a_url_may_stand_beside_its_endpoint(tmp_path):
    text = "[[seat]]\nname = 'a'\nurl = 'http://127.0.0.1/bid'\n[seat.endpoint]\ncurrency = 'EUR'"
    endpoint = scenario_of(tmp_path, text).seats[0].foreign
    assert (endpoint.url, endpoint.currency) == ("http://127.0.0.1/bid", "EUR")


def test_a_wrong_flag_is_named_with_its_value():
    with pytest.raises(InputError, match="--bidders is 0; expected int >= 1"):
        scenario_from(parse(["run", "logs", "--bidders", "0"]))


def test_repeats_of_the_column_map_add_up():
    flags = ["--columns", "time=ts", "--columns", "domain=site,price=cost"]
    assert scenario_from(parse(["run", *flags])).columns == {"time": "ts", "domain": "site", "price": "cost"}


def test_a_pattern_is_found_beside_a_scenario_whose_folder_has_brackets(tmp_path):
    folder = tmp_path / "work [1]"
    folder.mkdir()
    (folder / "a.csv").touch()
    assert list(find_files(scenario_of(folder, 'log = "*.csv"').log)) == [folder / "a.csv"]
