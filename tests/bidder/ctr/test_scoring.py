import subprocess
import sys

import msgspec
import numpy as np
import polars as pl
import pytest

from bidder.ctr import model as model_module
from bidder.ctr.batch import predict
from bidder.ctr.features import FEATURES
from bidder.ctr.fields import FIELDS, fields_of
from bidder.ctr.training import fit
from exchange.openrtb.request import BidRequest, decode_request
from replay.logs.lots import lots_of

TEXT = ["domain", "slot", "region", "city", "exchange", "format", "visibility", "user_agent", "tags"]


def roughened(day):
    """A tenth of each column is missing, and a tenth has values that no model has seen."""
    table = day.sample(3000, seed=0)
    random = np.random.default_rng(0)

    def spoil(name, unseen):
        draw = pl.Series(random.random(table.height))
        return pl.when(draw < 0.1).then(None).when(draw < 0.2).then(unseen).otherwise(name).alias(name)

    return table.with_columns(
        *(spoil(name, pl.lit('new "é",null')) for name in TEXT),
        spoil("width", 17),
        spoil("floor_micros", pl.Series(random.integers(0, 300_000_000, table.height))),
    )


def asked(table):
    for lot in lots_of(table, 0):
        request = decode_request(lot.body)
        yield request, request.imp[0], lot.time_ms


def foreign(imp=(), **fields):
    request = msgspec.convert({"id": "1", "imp": [{"id": "1", **dict(imp)}], **fields}, BidRequest)
    return request, request.imp[0], 0


def test_the_scorer_equals_xgboost_with_missing_and_unseen_values(days):
    # Clicks are made common, since at a real CTR an error of 1e-6 would be a large one.
    clicks = pl.Series(np.random.default_rng(0).random(days[0].height)) < pl.col("true_ctr") * 150
    fitted = fit([days[0].with_columns(clicked=clicks).head(15_000)])
    requests = list(asked(roughened(days[2])))
    matrix = np.concatenate([fitted.model.feature_row(*request) for request in requests])
    scores = np.array([fitted.model.score(*request) for request in requests])
    assert len(fitted.model.content.trees) > 30
    assert scores.std() > 0.02
    assert np.abs(scores - fitted.booster.inplace_predict(matrix)).max() < 1e-6


@pytest.mark.parametrize("tags", [False, True])
def test_a_row_scores_the_same_in_a_table_and_after_the_trip_through_openrtb(days, tags):
    model, table = fit(days[:1], tags=tags).model, roughened(days[2])
    scores = [model.score(*request) for request in asked(table)]
    assert len(set(scores)) > 100
    assert predict(model, table).tolist() == scores
    assert predict(model, table.cast(dict.fromkeys(TEXT, pl.Categorical))).tolist() == scores


def test_features_come_in_the_order_of_their_fields():
    places = [FIELDS.index(feature.field) for feature in FEATURES]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "request_",
    [
        foreign(),
        foreign({"video": {}, "bidfloor": 1e308}, app={"bundle": "example.app"}),
        foreign({"banner": {"format": [{"w": -5, "h": 10**17}]}, "bidfloor": -1}, device={"ua": ""}),
        foreign(
            {"banner": {"w": 300}, "tagid": 7}, site={"domain": "new.example"}, device={"geo": {"city": 0}}
        ),
    ],
)
def test_a_foreign_request_gets_a_pctr_near_the_average(fitted, request_):
    assert 1 / 4 < fitted.model.score(*request_) / fitted.model.avg_ctr < 4


def test_other_ways_to_say_the_same_give_the_same_features(fitted, days):
    region = days[0]["region"].mode()[0]
    one = foreign({"banner": {"w": 300, "h": 250}, "bidfloor": 0}, device={"geo": {"region": region}})
    other = foreign({"banner": {"format": [{"w": 300, "h": 250}]}}, device={"geo": {"region": int(region)}})
    assert np.array_equal(fitted.model.feature_row(*one), fitted.model.feature_row(*other))
    assert not np.array_equal(fitted.model.feature_row(*one), fitted.model.feature_row(*foreign()))
    assert fields_of(*foreign(app={"bundle": "example.app"}))[0] == "example.app"


@pytest.mark.parametrize(
    ("user_agent", "expected"),
    [
        ("Mozilla/5.0 (Windows NT 5.1) Chrome/21.0.1180 Safari/537.1", ["windows", "chrome", "chrome 21"]),
        (
            "Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 5.1; SE 2.X MetaSr 1.0)",
            ["windows", "sogou", "sogou"],
        ),
        ("Mozilla/5.0 (iPad; CPU OS 6_0 like Mac OS X) Safari/8536.25", ["ios", "safari", "safari"]),
        ("Mozilla/5.0 (Linux; U; Android 4.0.4) Firefox/21.0", ["android", "firefox", "firefox"]),
        ("windows_ie", ["windows", "ie", "ie"]),
        ("curl/8", ["other", "other", "other"]),
    ],
)
def test_user_agents(user_agent, expected):
    categories = {f.name: f.category(user_agent) for f in FEATURES if f.field == "user_agent"}
    assert [categories[name] for name in ("os", "browser", "browser_version")] == expected


def test_remembered_values_are_bounded_in_number_and_length(fitted, monkeypatch):
    monkeypatch.setattr(model_module, "MAX_REMEMBERED_VALUES", 50)
    finder = fitted.model.finders["domain"]
    domains = [*map("new-{}".format, range(200)), "x" * 10_000]
    scores = {fitted.model.score(*foreign(site={"domain": domain})) for domain in domains}
    assert len(scores) == 1
    assert 0 < len(finder) <= 50
    assert domains[-1] not in finder


def test_scoring_imports_no_training_library(fitted, tmp_path):
    fitted.model.save(tmp_path / "model")
    code = (
        "import sys; from bidder.ctr.model import Model; Model.load(sys.argv[1]);"
        "sys.exit(bool({'xgboost', 'polars', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "model"]).returncode == 0
