import csv
import io

import polars as pl
import pytest

from exchange.openrtb.errors import InputError
from replay.logs import cells
from replay.logs.description import describe
from replay.logs.log import open_log
from tests.replay.logs.rows import RAW, raw, table, write

ROWS = [
    ["click", "weekday", "hour", *RAW],
    raw(before=["0", "4", "12"]),
    raw(before=["1", "4", "12"], bidid="b2", payprice="12.5", usertag=""),
    raw(before=["0", "4", "12"], bidid="c3", domain="null"),
]
SCORED = "0 70 0.002\n1 6 0.003\n0 8 0.004\n"


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


SAVINGS = {
    "byte-order mark": lambda rows: "\ufeff" + saved(rows),
    "CRLF": lambda rows: saved(rows, lineterminator="\r\n"),
    "no last line end": lambda rows: saved(rows).rstrip("\n"),
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "decimal commas": lambda rows: saved(rows, delimiter=";").replace("12.5", "12,5"),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "spaces and quotes": lambda rows: saved(rows, delimiter=" ", quoting=csv.QUOTE_ALL),
    "quoted tabs": lambda rows: saved(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows: saved([[], rows[0], [], rows[1], ["  "], *rows[2:], [""] * 27, []]),
    "title": lambda rows: "Price by region and city\n\n" + saved(rows),
    "separator line": lambda rows: "sep=;\n" + saved(rows, delimiter=";"),
    "empty last column": lambda rows: saved([[*row, ""] for row in rows]),
    "spaces round values": lambda rows: saved(
        [[f" {cell} " for cell in row] for row in rows], delimiter="\t"
    ),
    "space after commas": lambda rows: saved(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("saving", SAVINGS)
def test_as_people_save_it(tmp_path, saving, header):
    messy = tmp_path / "messy.csv"
    messy.write_bytes(SAVINGS[saving](ROWS if header else ROWS[1:]).encode())
    assert table(messy).equals(table(write(tmp_path / "clean.txt", *ROWS)))


def test_headers_in_any_case_and_order_and_codes_saved_as_floats(tmp_path):
    rows = [[name.upper() + " " for name in ROWS[0]], *ROWS[1:]]
    messy = tmp_path / "messy.csv"
    messy.write_text(saved(row[::-1] for row in rows).replace(",1001,", ",1001.0,"), encoding="utf-8")
    assert table(messy).equals(table(write(tmp_path / "clean.txt", *ROWS)))


@pytest.mark.parametrize(
    "text",
    [
        'time;clicked;price;region;user_agent\n2024-05-01 00:00:06;0;1,5;7,0;"x ""y"" z"\n',
        'time\tclicked\tprice\tregion\tuser_agent\n2024-05-01 00:00:06 UTC\t0\t1.5\t7.0\t"x ""y"" z"\n',
    ],
)
def test_exports_of_pandas_and_warehouses(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    row = table(tmp_path / "log.csv").select("time_ms", "price_micros", "region", "user_agent").row(0)
    assert row == (1_714_521_606_000, 1_500_000, "7", 'x "y" z')


def test_parquet_cells_are_tidied_like_text(tmp_path):
    columns = {
        "clicked": [0],
        "price": [1],
        "advertiser": ["7  "],
        "region": [float("nan")],
        "tags": [[1, 2]],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    assert table(tmp_path / "log.parquet").select("advertiser", "region", "tags").row(0) == ("7", None, "1,2")
    pl.DataFrame(columns | {"slot": [{"id": 1}]}).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="slot holds Struct"):
        table(tmp_path / "log.parquet")


def test_scored_rows_in_aligned_columns(tmp_path):
    (tmp_path / "clean.txt").write_text(SCORED)
    (tmp_path / "aligned.txt").write_text(" 0  70  0.002\n 1   6  0.003 \n 0   8  0.004\n")
    assert table(tmp_path / "aligned.txt").equals(table(tmp_path / "clean.txt"))


def test_what_was_skipped_or_garbled_is_counted(tmp_path):
    path = write(tmp_path / "log.txt", ["My export"], raw(), [], raw(bidid="b2", useragent="plain"))
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xe9"))
    description = describe(open_log([path]))
    assert description.rows == 2
    counted = {name: count for name, count in description.oddities.items() if count}
    assert counted == {"title_lines": 1, "blank_rows": 1, "garbled_text": 1}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (raw()[:10], "10 fields, where this raw log has 24"),
        (raw(without=["keypage"]), "23 fields"),
        (raw(after=["x"]), "25 fields"),
        (raw(payprice="n/a"), r"column 21 \(price\) is 'n/a'"),
        (raw(payprice="null"), r"\(price\) is empty"),
        (raw(payprice="NaN"), "is 'NaN'"),
        (raw(payprice="-1"), "is '-1'"),
        (raw(payprice="1,234"), "is '1,234'"),
        (raw(slotprice="free"), r"\(floor\) is 'free'"),
        (raw(slotwidth="1e9"), r"\(width\) is '1e9'"),
        (raw(timestamp="2.01306E+16"), r"\(time\) is '2.01306E\+16'"),
        (raw(timestamp="20130631000000000"), r"\(time\) is"),
        (raw(timestamp="20130606240000000"), r"\(time\) is"),
        (raw(timestamp="06/07/2013 10:00"), "write a time as"),
        (raw(timestamp="2013060612"), "write a time as"),
        (raw(logtype="2"), "separate files"),
        (raw(bidid=""), "give the bid id"),
    ],
)
def test_a_damaged_row_is_named_in_any_block(tmp_path, monkeypatch, row, cause):
    monkeypatch.setattr(cells, "BLOCK_BYTES", 700)
    path = write(tmp_path / "imp.txt", *[raw()] * 5, [], *[raw()] * 6, row, raw())
    with pytest.raises(InputError, match=f"imp.txt, line 13: .*{cause}"):
        open_log([path])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("price,clicked\n", "a header and no rows"),
        ("a,b,c\nx,y,z\n", "line 1: not a known layout.*--columns"),
        ("0 seventy 0.002\n" + SCORED, "line 1: .* is not a row of the scored layout"),
        ("\t".join(raw()[1:]) + "\n" + "\t".join(raw()), "line 1: .* is not a row of the raw layout"),
        ("\t".join(raw()) + "\n" + "\t".join(raw())[:-14], "line 2: 23 fields.*cut short"),
        (SCORED + "0 70 1.5\n", "line 4: .*give a probability"),
        (SCORED + "0.5 70 0.1\n", "line 4: .*give 0 or 1"),
        ("weekday,creative\n1,a\n", "line 1: not a known layout"),
        ('{"id":"1","imp":[{"id":"1","banner":{"w":99999999999}}]}', "line 1: .*pixels"),
        ("price,domain\n1,a\n", "line 1: no column says which rows were clicked"),
        ("price,payprice,click\n1,2,0\n", "'price' and 'payprice' could each be price"),
        ("price;clicked\n5;0\n1.234;0\n", "line 3: price is '1.234'; the point may mark thousands"),
        ('price,clicked,domain\n1,0,"two\nlines"\nx,0,b\n', "line 4: price is 'x'"),
        ('price,clicked,domain\n1,0,a\n1,0,"open\n1,0,b\n', "line 3: an unclosed quote"),
        ("price,clicked,domain,slot\n1,0,a,b\n1,0,a\n1,0,a,b\n", "line 3: 3 fields"),
        ("price,clicked,note\n1,0,a\n,,Total\n", "line 3: price is empty"),
        (SCORED.replace("\n", "\r"), "line 1: lines end in CR alone"),
        (SCORED.encode("utf-16").decode("latin-1"), "line 1: a NUL byte, so not UTF-8"),
        ('[\n{"id": "1", "imp": []}\n]', "line 1: .*JSON Lines"),
        ("0123456789abcdef01\n" + "\t".join(raw()), "line 1: .* is not a row"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    path = tmp_path / "log.txt"
    path.write_bytes(content.encode("latin-1"))
    with pytest.raises(InputError, match=f"log.txt.*{message}"):
        open_log([path])


def test_a_block_never_ends_inside_quotes(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_BYTES", 16)
    path = tmp_path / "own.csv"
    path.write_text("price,clicked,domain\n" + '1,0,"a\nb\nc\nd"\n' * 9)
    assert table(path)["domain"].to_list() == ["a\nb\nc\nd"] * 9


def test_a_folder_does_not_pass_over_an_unreadable_day(tmp_path):
    write(tmp_path / "imp.20130606.txt", raw())
    write(tmp_path / "imp.20130607.txt", ["<html>Not found</html>"])
    with pytest.raises(InputError, match=r"imp\.20130607\.txt, line 1"):
        open_log([tmp_path])


def test_missing_values_read_the_same_from_csv_and_parquet(tmp_path):
    (tmp_path / "text.csv").write_text("clicked,price,floor,domain,advertiser\n0,2,NA,,7\n1,3,1,null,7\n")
    columns = {"clicked": [False, True], "price": [2, 3], "floor": [float("nan"), 1], "domain": ["", "null"]}
    typed = pl.DataFrame(columns).with_columns(advertiser=pl.lit(7).cast(pl.Decimal(10, 2)))
    typed.write_parquet(tmp_path / "typed.parquet")
    rows = table(tmp_path / "text.csv")
    assert rows.select("floor_micros", "domain", "advertiser").rows() == [(0, None, "7"), (10**6, None, "7")]
    assert table(tmp_path / "typed.parquet").equals(rows)
