"""Which files make up a log, and in what order."""

import logging
from datetime import date

import polars as pl
import pytest

from exchange.openrtb.errors import InputError
from replay.logs.log import open_log
from replay.run_folder import RunFolder
from tests.replay.logs.rows import raw, table, totals, write


def undated(path, price):
    path.write_text(f"clicked,price\n0,{price}\n")


def test_numbered_files_become_days_in_the_order_of_their_numbers(tmp_path):
    for number in (1, 2, 10):
        undated(tmp_path / f"day{number}.csv", number)
    for named in (tmp_path, tmp_path / "*.csv"):
        assert (table(named)["price_micros"] // 10**6).to_list() == [1, 2, 10]


def test_an_iso_date_in_a_name_is_the_files_day(tmp_path):
    undated(tmp_path / "export 2024-05-02.csv", 1)
    assert open_log([tmp_path]).days == [date(2024, 5, 2)]


def test_a_file_without_times_is_refused_among_files_with_them(tmp_path):
    undated(tmp_path / "b.csv", 1)
    (tmp_path / "a.csv").write_text("time,clicked,price\n2024-05-01 10:00,0,1\n")
    with pytest.raises(InputError, match="different fields"):
        open_log([tmp_path])


def test_a_table_beside_its_copy_is_refused(tmp_path):
    undated(tmp_path / "log.csv", 1)
    pl.read_csv(tmp_path / "log.csv").write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="look like copies"):
        open_log([tmp_path])


def test_a_second_download_is_refused_unless_its_name_makes_it_another_day(tmp_path):
    for name in ("dated/2024-05-01.csv", "dated/2024-05-02.csv", "twice/log.csv", "twice/log (1).csv"):
        write(tmp_path / name, ["clicked", "price"], ["0", "1"])
    for name in ("quiet.csv", "quiet too.csv"):
        write(tmp_path / "dated" / name, ["clicked", "price"])
    assert len(open_log([tmp_path / "dated"]).days) == 2
    with pytest.raises(InputError, match="look like copies"):
        open_log([tmp_path / "twice"])


def test_a_table_that_lacks_a_column_of_the_others_is_pointed_out(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("clicked,price,floor,domain,slot\n0,2,1,a,b\n")
    (tmp_path / "b.csv").write_text("clicked,price,floor,domain\n0,2,1,a\n")
    open_log([tmp_path])
    assert "b.csv has no slot column" in caplog.text
    (tmp_path / "b.csv").write_text("clicked,price,domain,slot\n0,2,a,b\n")
    with pytest.raises(InputError, match=r"b\.csv has no floor column"):
        open_log([tmp_path])


def test_a_runs_records_are_no_part_of_the_log(tmp_path):
    undated(tmp_path / "log.csv", 1)
    records = RunFolder.create(tmp_path / "runs", "backtest", {}).records
    pl.DataFrame({"clicked": [True], "pctr": [0.1]}).write_parquet(records / "0.parquet")
    assert totals(open_log([tmp_path])) == (1, 0, 1)


def test_naming_one_days_clicks_does_not_lose_the_others(tmp_path):
    for day in ("20130606", "20130607"):
        row = {"bidid": day, "timestamp": f"{day}120000000"}
        write(tmp_path / f"imp.{day}.txt", raw(**row))
        write(tmp_path / f"clk.{day}.txt", raw(**row, logtype="2"))
    assert totals(open_log([tmp_path / "imp.*", tmp_path / "clk.20130606.txt"]))[:2] == (2, 2)


def test_a_time_column_under_another_name_is_pointed_out(tmp_path, caplog):
    (tmp_path / "log.csv").write_text("created_at,clicked,price,pctr\n2024-05-01 10:00,0,1,0.1\n")
    with caplog.at_level(logging.INFO, "replay"):
        open_log([tmp_path])
    assert "Columns not read: created_at" in caplog.text
    assert "No column was read as the time" in caplog.text
