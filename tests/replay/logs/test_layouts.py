import bz2
import gzip
import json
import lzma
from datetime import date, datetime
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from replay.logs import cells, days
from replay.logs.log import open_log
from replay.logs.table import SCHEMA, complete
from tests.replay.logs.rows import NOON_MS, RAW, raw, table, totals, write

SEASON_1 = ("advertiser", "usertag")
BID_LOG = ("logtype", "payprice", "keypage")
PREPARED = ("click", "weekday", "hour")
EXPECTED = {
    **{"time_ms": NOON_MS, "request_id": "a1", "advertiser": "1001", "price_micros": 70_000_000},
    **{"floor_micros": 5_000_000, "clicked": False, "pctr": None, "true_ctr": None, "width": 300},
    **{"height": 250, "domain": "site", "slot": "9223372032561069219", "region": "3", "city": "9"},
    **{"exchange": "2", "format": "Na", "visibility": "FirstView", "user_agent": "Agent/1 (X, #é)"},
    **{"tags": "10006,10110", "ip": "10.1.2.*", "user_id": "user~1"},
}


@pytest.mark.parametrize(
    ("layout", "rows", "differences"),
    [
        ("raw", [raw()], {}),
        ("raw", [list(RAW), raw()], {}),
        ("raw", [raw(usertag="", domain="null")], {"tags": None, "domain": None}),
        ("raw", [raw(without=["usertag"])], {"tags": None}),
        ("raw", [raw(useragent='"Agent')], {"user_agent": '"Agent'}),
        ("season 1", [raw(without=SEASON_1)], {"advertiser": "key", "tags": None}),
        ("leaderboard", [raw(after=["3", "0"])], {"clicked": True}),
        ("leaderboard", [raw(after=["0", "1"])], {}),
        (
            "season 1 leaderboard",
            [raw(without=SEASON_1, after=["2", "0"])],
            {"advertiser": "key", "tags": None, "clicked": True},
        ),
        ("bid log", [raw(without=BID_LOG)], {"price_micros": None}),
        (
            "season 1 bid log",
            [raw(without=BID_LOG + SEASON_1)],
            {"price_micros": None, "advertiser": None, "tags": None},
        ),
        ("prepared", [raw(before=["1", "4", "12"])], {"clicked": True}),
        ("prepared", [raw(before=["1", "4", "12"], after=["2", "0"])], {"clicked": True}),
        (
            "prepared",
            [[*PREPARED, *RAW, "nclick", "nconversation"], raw(before=["0", "4", "12"], after=["0", "0"])],
            {},
        ),
    ],
)
def test_every_column_lands_in_its_place(tmp_path, layout, rows, differences):
    path = write(tmp_path / "log.txt", *rows)
    assert open_log([path]).layout == layout
    assert table(path).schema == SCHEMA
    assert table(path).to_dicts() == [EXPECTED | differences]


def test_a_click_needs_id_and_creative_and_may_come_a_day_later(tmp_path):
    write(tmp_path / "imp.20130606.txt", raw(), raw(creative="c2"), raw(bidid="b2"), raw(bidid="c3"))
    write(tmp_path / "clk.20130606.txt", raw(logtype="2"), raw(logtype="2"), raw(logtype="2", bidid="zz"))
    write(tmp_path / "clk.20130607.txt", raw(logtype="2", bidid="c3", timestamp="20130607000001000"))
    for named in (tmp_path, tmp_path / "imp.20130606.txt"):
        assert table(named)["clicked"].to_list() == [True, False, False, True]
        assert open_log([named]).oddities == {"unmatched_clicks": 1}


def test_rows_go_to_their_day_in_stable_time_order(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_BYTES", 500)
    monkeypatch.setattr(days, "MAX_HELD_ROWS", 8)
    stamps = [f"2013060{6 + number % 3}0{number * 7 % 5}0000000" for number in range(40)]
    rows = [raw(bidid=f"{number:02}", timestamp=stamp) for number, stamp in enumerate(stamps)]
    write(tmp_path / "imp.1.txt", *rows[:25])
    write(tmp_path / "imp.2.txt", *rows[25:])
    assert open_log([tmp_path]).days == [date(2013, 6, day) for day in (6, 7, 8)]
    assert table(tmp_path)["request_id"].cast(int).to_list() == sorted(range(40), key=stamps.__getitem__)


@given(lags=st.lists(st.integers(0, 3) | st.integers(0, 200), min_size=1, max_size=60))
@settings(max_examples=20)
def test_stragglers_of_any_lateness_end_up_in_order(tmp_path_factory, lags):
    folder = tmp_path_factory.mktemp("days")
    times = pl.Series("time_ms", [DAY_MS - 20 + row // 2 - lag for row, lag in enumerate(lags)])
    rows = complete(times.to_frame().with_columns(width=pl.int_range(len(lags), dtype=pl.Int32)))
    writer = days.DayWriter(folder)
    with patch.object(days, "MAX_HELD_ROWS", 20):
        for block in rows.iter_slices(7):
            writer.add(block)
    stored = writer.finish().values()
    assert sum(day.totals[""].rows for day in stored) == len(rows)
    assert (
        pl.concat(days.scan(folder, day.files) for day in stored)
        .collect()
        .equals(rows.sort("time_ms", maintain_order=True))
    )


def test_the_unpacked_contest_folder(tmp_path, caplog):
    write(
        tmp_path / "training1st/imp.20130311.txt",
        raw(without=SEASON_1, bidid="s1", timestamp="20130311000000000"),
    )
    write(tmp_path / "training1st/clk.20130311.txt")
    plain = write(tmp_path / "training2nd/imp.20130606.txt", raw(), raw(bidid="b2"))
    plain.with_name("imp.20130606.txt.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    write(tmp_path / "training2nd/clk.20130606.txt", raw(logtype="2"))
    write(tmp_path / "training2nd/conv.20130606.txt", raw(logtype="3", bidid="b2"))
    write(tmp_path / "training2nd/bid.20130606.txt", raw(without=BID_LOG))
    write(tmp_path / "testing2nd/leaderboard.test.data.txt", raw(timestamp="20130613000000000", after="10"))
    write(tmp_path / "city.en.txt", *[[str(number), "name"] for number in range(300)])
    write(tmp_path / "README", ["The price, the region and the city of each row."])
    (tmp_path / "demo.tar.bz2").write_bytes(bz2.compress(bytes(600)))
    (tmp_path / "training2nd/loop").symlink_to(tmp_path)
    caplog.set_level("INFO", "replay")
    log = open_log([tmp_path])
    assert (log.layout, totals(log)) == ("leaderboard + raw + season 1", (4, 2, 280))
    for skipped in ("conv.2013", "bid.2013", "city.en.txt", "README", "demo.tar", "a copy of"):
        assert skipped in caplog.text


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("GZ", gzip), ("xz", lzma)])
def test_compressed_files_whole_and_cut_short(tmp_path, suffix, module):
    plain = write(tmp_path / "log.txt", list(RAW), *[raw(bidid=str(number)) for number in range(200)])
    packed = tmp_path / f"other.txt.{suffix}"
    packed.write_bytes(module.compress(plain.read_bytes()))
    assert table(packed).equals(table(plain))
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"other.txt.{suffix}: damaged or cut short"):
        open_log([packed])


def test_globs_and_files_named_twice(tmp_path):
    folder = tmp_path / "logs [old]"
    first = write(folder / "a.txt", raw())
    write(folder / "b.txt", raw(bidid="b"))
    write(folder / "c.dat", raw(bidid="c"))
    assert totals(open_log([tmp_path / "*/*.txt", first]))[0] == 2
    assert totals(open_log([first, folder]))[0] == 3


def test_one_advertiser(tmp_path):
    path = write(tmp_path / "log", raw(), raw(advertiser="7"), raw(timestamp="20130607000000000"))
    log = open_log([path], advertiser="7")
    assert (log.days, totals(log)) == ([date(2013, 6, 6)], (1, 0, 70))
    assert log.day(log.days[0], ["width", "clicked"]).rows() == [(300, False)]
    with pytest.raises(InputError, match="no advertiser '8'; it has 1001, 7"):
        open_log([path], advertiser="8")


def test_scored_files_become_a_day_each_in_file_order(tmp_path):
    write(tmp_path / "test.txt", ["0", "9", "0.5", "14"])
    write(tmp_path / "train.txt", ["1", "70", "0.25"], ["0", "6", "1e-3"], separator=" ")
    log = open_log([tmp_path])
    assert (log.layout, log.has_pctr, log.has_features, log.dated) == ("scored", True, False, False)
    rows = table(tmp_path).select(pl.col("time_ms") % DAY_MS, "clicked", "pctr").rows()
    assert rows == [(0, True, 0.25), (DAY_MS // 2, False, 0.001), (0, False, 0.5)]


def test_coursework_rows_keep_their_hour(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text('click,weekday,hour,bidid,userid,payprice,usertag\n0,4,20,a,u,5,\n1,2,3,b,v,6,"1,2"\n')
    assert open_log([path]).layout == "coursework"
    rows = table(path).select(pl.col("time_ms") % DAY_MS // HOUR_MS, "user_id", "tags").rows()
    assert rows == [(3, "v", "1,2"), (20, "u", None)]


def test_tutorial_takes_its_date_from_the_name_and_ignores_its_hour(tmp_path):
    path = tmp_path / "bid_with_features_and_pctr_20130607.csv"
    path.write_text(
        "clicked,slot_floor_price,bidding_price,pay_price,hour,day_of_week,os_windows,pctr\n"
        "False,5,300,70,23,3,True,0.001\nTrue,0,300,8,23,3,False,0.002\n"
    )
    log = open_log([path])
    assert (log.layout, log.days, log.dated, log.has_features) == (
        "tutorial",
        [date(2013, 6, 7)],
        True,
        False,
    )
    rows = table(path).select(pl.col("time_ms") % DAY_MS, "floor_micros", "clicked", "pctr").rows()
    assert rows == [(0, 5_000_000, False, 0.001), (DAY_MS // 2, 0, True, 0.002)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_own_table_through_a_column_map(tmp_path, suffix):
    own = pl.DataFrame(
        {
            "Served At": [datetime(2013, 6, 6, 12, 30, 0, 250_000)],
            "cost": [1.234567],
            "price": ["a list price, which is not the one meant"],
            "hit": [True],
            "domain": ["site"],
        }
    )
    path = tmp_path / f"own.{suffix}"
    getattr(own, f"write_{suffix}")(path)
    rows = table(path, columns={"time": "served at", "price": "cost", "clicked": "hit"})
    assert rows.select("time_ms", "price_micros", "clicked", "domain").row(0) == (
        NOON_MS,
        1_234_567,
        True,
        "site",
    )
    with pytest.raises(InputError, match="no column 'paid' for price"):
        open_log([path], columns={"price": "paid", "clicked": "hit"})
    with pytest.raises(InputError, match="names 'cost'; the fields are price, "):
        open_log([path], columns={"cost": "price"})


@pytest.mark.parametrize(
    "time",
    [
        *("2013-06-06 12:30:00.250", "2013/06/06 12:30:00.25", "2013-06-06T12:30:00.250Z"),
        *("2013-06-06T20:30:00.250+08:00", "1370521800.25", "1370521800250", "1370521800250000"),
        *("1370521800250000000", "20130606123000250"),
    ],
)
def test_spellings_of_a_time(tmp_path, time):
    path = write(
        tmp_path / "own.tsv", ["time", "price", "clicked"], [time, "1", "0"], ["20130606130000", "1", "0"]
    )
    assert table(path)["time_ms"].to_list() == [NOON_MS, NOON_MS + HOUR_MS // 2 - 250]


def test_json_lines_keep_their_bytes(tmp_path):
    imp = {"id": "1", "bidfloor": 0.5, "banner": {"w": 300, "h": 250}}
    bodies = [json.dumps({"id": name, "imp": [imp], "x": [1]}).encode() for name in "ba"]
    path = tmp_path / "requests.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(bodies))
    log = open_log([path])
    assert (log.layout, log.has_prices, list(log.bodies())) == ("openrtb", False, bodies)
    assert table(path).select("request_id", "floor_micros", "width").row(0) == ("b", 500_000, 300)
    path.write_bytes(bodies[0] + b'\n{"imp": []}')
    with pytest.raises(InputError, match=r"line 2: .*`id`"):
        open_log([path])


def test_kinds_that_cannot_be_one_log(tmp_path):
    write(tmp_path / "a.txt", raw())
    write(tmp_path / "b.txt", ["0", "9", "0.5"])
    with pytest.raises(InputError, match="hold different fields"):
        open_log([tmp_path])


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("season2", "raw", (42_000, 32, 3_299_173)),
        ("season3", "raw", (10_000, 3)),
        ("prepared/1458.head.log.txt", "prepared", (99,)),
        ("prepared/2259.train.log.txt", "prepared", (8_355, 5)),
        ("prepared/coursework.csv", "coursework", (9, 1)),
        ("scored/2997", "scored", (156_063, 530, 8_617_148)),
        ("scored/1458/train.txt", "scored", (220_000, 156)),
        ("scored/1458/test.txt", "scored", (80_000, 51)),
    ],
)
def test_public_samples(test_data, name, layout, expected):
    log = open_log([test_data / "ipinyou" / name])
    assert (log.layout, totals(log)[: len(expected)]) == (layout, expected)
