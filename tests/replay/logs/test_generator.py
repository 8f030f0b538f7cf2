import shutil

import numpy as np
import polars as pl
import pytest

from benchmarks.synthetic_shape import expected_auc
from bidder.ctr.batch import predict
from bidder.ctr.training import train
from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from replay.logs.generator import generate, synthetic_day
from replay.logs.log import open_log
from tests.replay.logs.rows import table


@pytest.fixture(scope="module")
def day():
    return synthetic_day(0, rows=200_000, seed=0)


def test_files_read_back_as_the_table_in_memory(synthetic_log):
    log = open_log([synthetic_log])
    assert (log.layout, log.synthetic, log.has_truth) == ("raw", True, True)
    assert log.oddities["out_of_order"] > 0
    assert log.day(log.days[2]).equals(synthetic_day(2, rows=20_000, seed=1))


def test_the_seed_decides_everything(tmp_path):
    def written(name, seed):
        generate(tmp_path / name, days=1, rows_per_day=300, seed=seed)
        return (tmp_path / name / "imp.20130606.txt").read_bytes()

    assert written("a", 5) == written("b", 5) != written("c", 6)


def test_prices_look_like_advertiser_1458(day):
    price = day["price_micros"] / 1e6
    assert price.mean() == pytest.approx(69, abs=4)
    assert (price <= 50).mean() == pytest.approx(0.43, abs=0.04)
    assert set(price.value_counts(sort=True)["price_micros"][:4]) == {70, 50, 80, 20}
    assert (day["price_micros"] == day["floor_micros"]).mean() == pytest.approx(0.39, abs=0.05)
    assert (day["price_micros"] >= day["floor_micros"]).all()
    assert 0.05 < np.corrcoef(price, day["true_ctr"])[0, 1] < 0.3


def test_traffic_has_a_night_and_a_long_tail(day):
    hours = np.bincount(day["time_ms"] % DAY_MS // HOUR_MS)
    assert hours[14] > 4 * hours[4]
    slots = day["slot"].value_counts(sort=True)["count"]
    assert slots[:10].sum() > 0.3 * len(day)
    assert (slots < 10).sum() > 3_000
    assert day["true_ctr"].mean() == pytest.approx(0.0008, rel=0.15)


def test_a_model_learns_most_of_the_hidden_ctr(day):
    # Ten times the CTR gives one day the clicks of a week.
    model = train([synthetic_day(1, rows=200_000, seed=0, ctr=0.008)])
    truth = day["true_ctr"].to_numpy()
    assert 0.70 < expected_auc(predict(model, day), truth) < expected_auc(truth, truth) < 0.78


def test_price_scale_changes_prices_only(tmp_path):
    generate(tmp_path, days=2, rows_per_day=500, price_scale=[2])
    plain = [synthetic_day(index, rows=500, seed=0) for index in (0, 1)]
    doubled = plain[0].with_columns(pl.col("price_micros", "floor_micros") * 2)
    assert table(tmp_path).equals(pl.concat([doubled, plain[1]]))


def test_an_extract_stays_synthetic_and_keeps_its_truth(synthetic_log, tmp_path):
    lines = (synthetic_log / "imp.20130606.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "imp.20130606.txt").write_bytes(b"".join(lines[::-100]))
    log = open_log([tmp_path])
    assert (log.synthetic, log.has_truth) == (True, False)
    shutil.copy(synthetic_log / "truth.20130606.parquet", tmp_path)
    whole = dict(table(synthetic_log).select("request_id", "true_ctr").rows())
    assert all(whole[key] == value for key, value in table(tmp_path).select("request_id", "true_ctr").rows())


def test_a_folder_with_logs_is_left_alone(tmp_path):
    theirs = tmp_path / "imp.20131021.txt.bz2"
    theirs.write_text("real")
    with pytest.raises(InputError, match="already holds"):
        generate(tmp_path, days=1, rows_per_day=10)
    assert (list(tmp_path.iterdir()), theirs.read_text()) == ([theirs], "real")


def test_an_interrupted_run_leaves_nothing(tmp_path):
    def interrupt(days_done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, days=2, rows_per_day=10, on_day=interrupt)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "settings",
    [{"days": 0}, {"rows_per_day": 10**9}, {"seed": -1}, {"ctr": float("nan")}, {"price_scale": [0]}],
)
def test_absurd_settings_are_refused(tmp_path, settings):
    with pytest.raises(InputError, match="give a number from"):
        generate(tmp_path / "logs", **settings)
    assert not (tmp_path / "logs").exists()
