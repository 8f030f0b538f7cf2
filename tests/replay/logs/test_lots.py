import json
import math

import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from replay.logs.generator import synthetic_day
from replay.logs.log import open_log
from replay.logs.lots import CHUNK_ROWS, lots_of
from replay.logs.table import complete

BARE = complete(pl.DataFrame({"time_ms": [5], "clicked": [True]}))


def test_lots_follow_the_table_with_unique_ids_though_the_logs_repeat():
    table = synthetic_day(0, rows=CHUNK_ROWS + 500, seed=0).with_columns(request_id=pl.lit("same"))
    lots = list(lots_of(table, 100))
    assert [lot.number for lot in lots] == list(range(100, 100 + table.height))
    assert len({lot.request_id for lot in lots}) == table.height
    for lot, row in zip(lots, table.iter_rows(named=True), strict=True):
        request = json.loads(lot.body)
        assert (lot.outside_micros, lot.floor_micros) == (row["price_micros"], row["floor_micros"])
        assert lot.click_threshold == (0 if row["clicked"] else math.inf)
        assert request["id"] == lot.request_id
        assert (request["ext"]["log_ms"], request["ext"]["auction_number"]) == (row["time_ms"], lot.number)
        assert request["imp"][0]["bidfloor"] == row["floor_micros"] / 1e6


def test_a_request_holds_no_price_click_or_true_ctr():
    table = synthetic_day(0, rows=50, seed=0)
    other = table.with_columns(price_micros=1, clicked=~pl.col("clicked"), true_ctr=0.5)
    assert [lot.body for lot in lots_of(table, 0)] == [lot.body for lot in lots_of(other, 0)]


def test_options_and_a_row_with_almost_nothing():
    table = BARE.with_columns(
        floor_micros=5_000_000, price_micros=70_000_000, pctr=0.002, click_threshold=0.5
    )
    (lot,) = lots_of(table, 3, tmax_ms=None, currency="USD", price_scale=0.014, first_price=True)
    request = json.loads(lot.body)
    assert (lot.floor_micros, lot.outside_micros, lot.click_threshold) == (70_000, 980_000, 0.5)
    assert (request["at"], request["cur"], "tmax" in request) == (1, ["USD"], False)
    imp = {"id": "1", "banner": {}, "bidfloor": 0.07, "bidfloorcur": "USD", "ext": {"pctr": 0.002}}
    assert request["imp"] == [imp]


@given(st.text())
@example('x,"city":null')
@example('{"ua":null,\\')
def test_any_text_arrives_unchanged(text):
    (lot,) = lots_of(BARE.with_columns(user_agent=pl.lit(text), city=pl.lit(text)), 0)
    assert json.loads(lot.body)["device"] == {"ua": text, "geo": {"city": text}}


def test_requests_from_real_logs_fit_the_schema(test_data):
    (schema,) = (test_data / "openrtb/schemas").glob("*request*")
    validator = Draft202012Validator(json.loads(schema.read_text()))
    for name in ("season2", "season3", "prepared/coursework.csv", "scored/2997/test.theta.txt"):
        log = open_log([test_data / "ipinyou" / name])
        lots = list(lots_of(log.day(log.days[0]).head(150), 0))
        assert lots
        for lot in lots:
            validator.validate(json.loads(lot.body))
