from datetime import date

import pytest

from bidder.ctr import training
from bidder.ctr.model import Model
from replay.holdout import train_and_score
from replay.logs.cache import cache_folder
from replay.logs.log import open_log
from replay.training import MODEL_FILE, model_of


@pytest.mark.parametrize(("advertiser", "target"), [(1458, 0.73), (3386, 0.78), (3427, 0.79)])
def test_auc_on_real_clicks_beats_the_target_and_the_baseline(test_data, advertiser, target):
    log = open_log([test_data / f"ipinyou/ctr-sample/{advertiser}.log.txt"])
    _, summary = train_and_score(log, date(2013, 6, 10), seed=0, tags=False)
    assert summary["held_out"]["days"] == ["2013-06-11", "2013-06-12"]
    assert target <= summary["auc"] < 0.9
    assert 0.7 < summary["baseline"]["auc"] < summary["auc"]


def test_a_few_clicks_a_day_train_sanely_with_a_warning(test_data):
    log = open_log([test_data / "ipinyou/season2"])
    for until in log.days[:-1:2]:
        _, summary = train_and_score(log, until, seed=0, tags=False)
        assert summary["predicted_ctr"] == pytest.approx(summary["avg_ctr"], rel=0.3)
        assert "mostly chance" in summary["notes"][0]


def test_the_command_holds_out_the_last_day_and_saves_the_model(bidlab, synthetic_log, tmp_path):
    result = bidlab.json("train", synthetic_log, "--out", "models/pctr.model")
    assert (len(result["training"]["days"]), len(result["held_out"]["days"])) == (2, 1)
    assert result["observed_ctr"] == result["held_out"]["clicks"] / result["held_out"]["rows"]
    assert sum(result["importance"].values()) == pytest.approx(1)
    assert Model.load(tmp_path / "models/pctr.model").synthetic
    text = bidlab("train", synthetic_log, "--out", "models/pctr.model").stdout
    assert all(word in text for word in ("synthetic", "logistic", f"{result['auc']:.3f}", "Calibration"))


def test_with_no_day_left_the_figures_are_null(synthetic_log):
    log = open_log([synthetic_log])
    model, summary = train_and_score(log, log.days[-1], seed=0, tags=False)
    assert model.content.trees
    assert (summary["auc"], summary["logloss"], summary["baseline"]) == (None, None, None)


def test_wrong_input_is_refused_and_nothing_is_overwritten(bidlab, synthetic_log, tmp_path):
    scored = tmp_path / "scored.txt"
    scored.write_text("0 50 0.001\n1 60 0.002\n")
    assert "not a model" in bidlab.refusal("train", synthetic_log, "--out", scored)
    assert "no request features" in bidlab.refusal("train", scored)
    assert "first day" in bidlab.refusal("train", synthetic_log, "--until", "1999-01-01")
    assert "YYYY-MM-DD" in bidlab.refusal("train", synthetic_log, "--until", "June")


def test_walk_forward_models_are_cached_by_days_and_seed(synthetic_log, tmp_path, monkeypatch):
    monkeypatch.setenv("BIDLAB_CACHE", str(tmp_path))
    log = open_log([synthetic_log])
    days = [(log, day) for day in log.days]
    first = model_of(days[:2], 0).to_bytes()
    (file,) = cache_folder().rglob(MODEL_FILE)
    with monkeypatch.context() as patch:
        patch.delattr(training, "train")
        assert model_of(days[:2], 0).to_bytes() == first
    assert first not in (model_of(days, 0).to_bytes(), model_of(days[:2], 1).to_bytes())
    file.write_bytes(first[:100])
    assert model_of(days[:2], 0).to_bytes() == first
