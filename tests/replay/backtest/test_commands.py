import numpy as np
import polars as pl
import pytest

from exchange.openrtb.errors import InputError
from replay.api import backtest, compare
from replay.backtest.comparison import paired_intervals
from replay.history import read_totals


def scored(seed, low, high, rows=4000):
    rng = np.random.default_rng(seed)
    pctr = rng.exponential(0.02, rows)
    clicked = (rng.random(rows) < pctr).astype(int)
    return pl.DataFrame({"clicked": clicked, "price": rng.integers(low, high, rows), "pctr": pctr})


def test_backtest_of_the_real_sample(bidlab, test_data):
    flags = ["--strategy", "const", "--set", "price=80", "--budget", "none"]
    result = bidlab.json("backtest", test_data / "ipinyou/season2", *flags)
    [seat] = result["seats"]
    assert (result["auctions"], seat["wins"], seat["clicks"], seat["spend"]) == (42_000, 28_332, 9, 1321.806)
    assert (bidlab.folder / result["folder"] / "report.html").is_file()


def test_compare_prints_a_table_and_writes_csv_that_a_spreadsheet_will_not_run(bidlab):
    scored(0, 1, 140).write_csv(bidlab.folder / "day.csv")
    (bidlab.folder / "two.toml").write_text(
        '[[seat]]\nname = "=1+1"\n[[seat]]\nname = "b"\nstrategy = "dual"'
    )
    command = ["compare", "day.csv", "--scenario", "two.toml", "--budget", "1/32,1/8", "--csv", "table.csv"]
    assert "Budget 1/8" in bidlab(*command).stdout
    assert pl.read_csv(bidlab.folder / "table.csv")["name"].to_list() == ["'=1+1", "b"] * 2
    assert "name a new file" in bidlab.refusal(*command)


@pytest.mark.parametrize("strategy", ["rand", "dual"])
def test_a_row_of_compare_equals_the_backtest(strategy):
    day = scored(0, 1, 140)
    [row] = compare(day, [strategy], ["1/8"], seed=3).to_dicts()
    result = backtest(day, strategy, budget="1/8", seed=3)
    [seat] = result.seats.to_dicts()
    for key in ("bids", "wins", "clicks", "spend", "budget", "expected_clicks"):
        assert row[key] == pytest.approx(seat[key], rel=1e-12)
    assert result.records["won"].sum() == row["wins"]


def test_settings_are_picked_on_history_even_when_the_scored_day_wants_others():
    cheap, dear = scored(0, 1, 40), scored(1, 100, 300)
    swept = compare(dear, ["const"], ["1/8"], history=cheap, sweep={"price": [15, 170]})
    assert swept["chosen"].to_list() == ["history", "sweep"]
    assert swept["wins"][0] == 0 < swept["wins"][1]
    [searched] = compare(dear, ["const"], ["1/8"], history=cheap).to_dicts()
    assert searched["chosen"] == "history"
    assert 12 <= float(searched["settings"].removeprefix("price=")) <= 16


def test_in_a_market_of_dollars_the_search_finds_the_prices_and_a_default_bid_is_pointed_out():
    earlier, day = (scored(seed, 1, 100).with_columns(pl.col("price") / 50) for seed in (0, 1))
    rows = compare(day, ["lin", "paced-lin"], "1/8", history=earlier)
    assert rows["share_of_bound"].min() > 0.9
    assert "default base_bid of 50" in str(backtest(day).summary["notes"])
    assert "default base_bid" not in str(backtest(day, settings={"base_bid": 1}).summary["notes"])


def test_arguments_override_a_scenarios_seats_as_flags_do():
    result = backtest(scored(0, 1, 40), "const", scenario="demo", settings={"price": 30}, budget=2)
    first, rival = result.summary["seats"]
    assert (first["strategy"], first["budget"], rival["budget"]) == ("const", 2, 2)
    assert result.records.filter(seat=first["name"])["bid_micros"].max() == 30_000_000


def test_numpys_values_and_columns_that_are_not_read_do_no_harm():
    rows = scored(0, 1, 100)
    cluttered = rows.with_columns(wait=pl.duration(days=1), seen=pl.lit([1, 2]))
    usual = backtest(rows, "const", budget=10, seed=1, settings={"price": 40}).seats
    numbers = {"budget": np.float64(10), "seed": np.int64(1), "settings": {"price": np.float32(40)}}
    assert backtest(cluttered, "const", **numbers).seats.equals(usual)
    for prices in (np.array([10, 20]), iter([10, 20])):
        assert compare(rows, strategy="const", sweep={"price": prices})["name"].len() == 2


def test_rows_in_memory_are_refused_as_their_own_history():
    with pytest.raises(InputError, match="both replayed and in the history"):
        compare(scored(0, 1, 100), "lin", history=scored(0, 1, 100))


@pytest.mark.parametrize(
    "wrong", [{"sweep": {"price": 50}}, {"settings": {"price": "abc"}}, {"seed": object()}]
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}: "):
        compare(scored(0, 1, 100), "const", **wrong)


def test_functions_of_one_name_each_get_a_row():
    low, high = (lambda pctr, state, price=price: price for price in (10, 30))
    rows = compare(scored(0, 1, 40), [low, high], "none")
    assert rows["name"].to_list() == ["<lambda>()", "<lambda>() #2"]
    assert compare(scored(0, 1, 40), low, "none")["wins"][0] == rows["wins"][0] < rows["wins"][1]


def test_without_history_nothing_is_picked():
    assert compare(scored(0, 1, 140), ["lin"]).select("chosen", "settings").row(0) == (
        "default",
        "base_bid=50",
    )


def test_pacing_error_and_the_time_that_money_ran_out():
    day = scored(0, 100, 101, rows=2400)
    greedy, paced = compare(day, ["const", "dual"], ["25%"], settings={"const.price": 300}).to_dicts()
    assert greedy["ran_out"] == "05:59"
    # The gap grows to 75% by 06:00 and is gone by midnight.
    assert greedy["pacing_error"] == pytest.approx(0.375)
    assert paced["pacing_error"] < 0.05
    assert (greedy["cpm"], paced["gain"]) == (100, paced["clicks"] - greedy["clicks"])


def test_the_tutorials_seven_runs():
    table = compare(scored(0, 1, 140), scenario="tutorial-runs")
    assert table["name"].to_list() == [f"run-{number}" for number in range(1, 8)]
    assert table["clicks"].arg_max() == 6


def test_pairing_narrows_the_interval_of_a_gain():
    baseline = np.arange(500) < 400
    clicks, gain = paired_intervals(np.arange(500) < 409, baseline, 100_000, seed=0)
    assert clicks == pytest.approx([409 - 40, 409 + 40], abs=3)
    assert gain == pytest.approx([4, 15], abs=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategies": ["linear"]}, "choose from const"),
        ({"strategies": ["lin"], "sweep": {"price": [1]}}, "no compared strategy has the parameter 'price'"),
        ({"strategies": ["lin"], "sweep": {"base_bid": [float("nan")]}}, "finite number"),
        ({"strategies": ["ortb"], "sweep": {"c": range(100), "k": range(100)}}, "10,000 points"),
        ({"budgets": ["-5"]}, "give money per day"),
    ],
)
def test_a_wrong_comparison_is_refused_before_the_log_is_read(arguments, message):
    with pytest.raises(InputError, match=message):
        compare("no-such-log", **arguments)


def test_a_totals_file_may_start_with_a_byte_order_mark(tmp_path):
    (tmp_path / "info.json").write_text('{"imp_train": 8, "clk_train": 2, "cost_train": 40}', "utf-8-sig")
    assert read_totals(tmp_path / "info.json").mean_price == 5


@pytest.mark.parametrize("text", ["{", "{}", '{"imp_train": 1, "clk_train": 2, "cost_train": 5}'])
def test_a_wrong_totals_file_is_named(tmp_path, text):
    (tmp_path / "info.json").write_text(text)
    with pytest.raises(InputError, match=r"info\.json"):
        read_totals(tmp_path / "info.json")
