from replay.logs.description import describe
from replay.logs.log import open_log
from tests.replay.logs.rows import raw, write


def test_generate_then_inspect(bidlab):
    made = bidlab.json("data", "generate", "logs", "--days", 2, "--rows-per-day", 500, "--ctr", 0.05)
    found = bidlab.json("data", "inspect", "logs")
    assert (found["layout"], found["synthetic"], found["rows"]) == ("raw", True, 1_000)
    assert found["clicks"] == made["clicks"] > 0
    assert "synthetic" in bidlab("data", "inspect", "logs").stdout


def test_inspect_a_table_of_ones_own(bidlab, tmp_path):
    (tmp_path / "own.csv").write_text("cost,hit,note\n10,no,a\n30,yes,b\n20,no,c\n")
    assert "--columns" in bidlab.refusal("data", "inspect", "own.csv")
    found = bidlab.json("data", "inspect", "own.csv", "--columns", "price=cost,clicked=hit")
    assert (found["clicks"], found["spend"], found["unread_columns"]) == (1, 0.06, ["note"])
    assert [found["prices"][name] for name in ("min", "median", "max")] == [10, 20, 30]


def test_inspect_a_log_without_prices(bidlab, tmp_path):
    write(tmp_path / "bid.txt", raw(without=["logtype", "payprice", "keypage"]))
    assert "no prices" in bidlab("data", "inspect", "bid.txt").stdout


def test_oddities_of_the_season_2_sample(test_data):
    oddities = describe(open_log([test_data / "ipinyou/season2"])).oddities
    assert (oddities["price_below_floor"], oddities["price_above_bid"]) == (223, 622)
    assert round(oddities["price_at_floor"] / 42_000, 2) == 0.21
