import numpy as np
import polars as pl
import pytest

from bidder.ctr.batch import predict
from bidder.ctr.encoding import Encoder
from bidder.ctr.features import FEATURES
from bidder.ctr.quality import quality_of
from bidder.ctr.sample import Sample
from bidder.ctr.training import train


def with_clicks(day, rows):
    return day.with_columns(clicked=pl.int_range(pl.len()).is_in(list(rows)))


def test_a_thinned_sample_gives_a_calibrated_model_that_ranks_clicks(fitted, days):
    assert fitted.sample.table.height < 0.1 * fitted.sample.rows
    assert fitted.sample.weights.sum() == pytest.approx(fitted.sample.rows)
    quality = quality_of(predict(fitted.model, days[2]), days[2]["clicked"].to_numpy())
    assert abs(quality.predicted_ctr - quality.observed_ctr) < 3 * quality.observed_ctr_sem
    assert quality.auc > 0.6
    assert sum(band.rows for band in quality.calibration) == days[2].height


def test_days_thinned_at_different_rates_do_not_bias_what_differs_between_them(days):
    random = np.random.default_rng(0)
    small, large = (
        day.with_columns(exchange=pl.lit(name), clicked=pl.Series(random.random(day.height) < 0.01))
        for name, day in (("small", days[0].sample(20_000, seed=0)), ("large", days[1]))
    )
    model = train([small, large])
    assert [predict(model, day).mean() for day in (small, large)] == pytest.approx([0.01, 0.01], rel=0.15)


def test_a_rows_own_click_is_not_in_its_code(days):
    table = with_clicks(days[0].head(2000), range(0, 2000, 10)).with_columns(domain=pl.int_range(2000))
    sample = Sample([table], seed=0)
    encoder, everything = Encoder(sample, FEATURES[:1]), np.ones(2000, bool)
    assert not encoder.matrix(everything, out_of_fold=True).any()
    assert np.array_equal(encoder.matrix(everything, out_of_fold=False)[:, 0] > 0, sample.clicked)


def test_tags_are_read_only_when_asked_for_and_outcomes_never(days):
    table = with_clicks(days[0].head(5000), range(0, 5000, 25))
    leaky = table.with_columns(
        tags=pl.when("clicked").then(pl.lit("1,11278")).otherwise(pl.lit("1")),
        price_micros=pl.col("clicked").cast(pl.Int64),
        true_ctr=pl.col("clicked").cast(pl.Float64),
    )
    assert train([leaky]).to_bytes() == train([table]).to_bytes()
    assert quality_of(predict(train([leaky], tags=True), leaky), leaky["clicked"].to_numpy()).auc > 0.99


def test_the_seed_decides_the_model(days):
    first, again, other = (train(days[:1], seed=seed).to_bytes() for seed in (-1, -1, 10**30))
    assert first == again != other


@pytest.mark.parametrize("clicks", [[], [7], [7, 900]])
def test_with_almost_no_clicks_the_model_is_the_average_and_says_so(days, caplog, clicks):
    model = train([with_clicks(days[0].head(6000), clicks)])
    assert predict(model, days[2].head(100)) == pytest.approx(model.avg_ctr)
    assert 0 < model.avg_ctr < 0.001
    assert "average CTR" in caplog.text


@pytest.mark.parametrize("clicks", [range(3), range(5997, 6000), range(0, 6000, 500)])
def test_a_handful_of_clicks_gives_no_wild_predictions(days, clicks):
    model = train([with_clicks(days[0].head(6000), clicks)])
    ratios = predict(model, days[2].head(6000)) / model.avg_ctr
    assert 1 / 3 < ratios.min() <= ratios.max() < 3


def test_no_days_give_the_prior():
    assert train([]).avg_ctr == pytest.approx(0.0008)
