from itertools import islice, pairwise

import numpy as np
import pytest

from bidder.ctr.batch import predict
from bidder.ctr.training import train
from bidder.history import History
from exchange.openrtb.errors import InputError
from replay.market import Market
from replay.scenario import make_scenario


def market_of(**fields):
    return Market(make_scenario(fields))


def test_the_first_day_is_history_only_when_a_seat_needs_a_model(synthetic_log):
    assert len(market_of(log=synthetic_log, strategy="const").days) == 3
    assert (
        len(market_of(log=synthetic_log, seat=[{"name": "a", "strategy": "const"}, {"name": "b"}]).days) == 2
    )


def test_a_feature_that_only_the_history_has_is_pointed_out(synthetic_log, tmp_path):
    log = market_of(log=synthetic_log).log
    for name, day in zip(("early", "late"), log.days, strict=False):
        rows = log.day(day, ["clicked", "domain", "region"]).with_columns(price=1)
        rows.drop(["region"] * (name == "late")).write_csv(tmp_path / f"{name}.csv")
    market = market_of(log=tmp_path / "late.csv", history=tmp_path / "early.csv")
    next(market.stretches())
    assert "The model learned from region, which a replayed day lacks." in market.notes


def test_each_day_is_scored_by_a_model_of_the_days_before_it(synthetic_log):
    market = market_of(log=synthetic_log)
    days = [market.log.day(day) for day in market.log.days]
    for known, stretch in enumerate(market.stretches(), 1):
        assert np.array_equal(stretch.pctr, predict(train(days[:known]), days[known]))
        assert stretch.history.impressions == sum(day.height for day in days[:known])


def test_history_that_overlaps_the_replay_does_not_leak_into_it(synthetic_log):
    last_day = sorted(synthetic_log.glob("imp.*"))[-1]
    market = market_of(log=last_day, history=synthetic_log)
    (stretch,) = market.stretches()
    assert [day < market.days[0] for _, day in market.past.days_before(market.days[0])] == [True, True]
    assert len(list(market.history_stretches())) == 2
    assert stretch.model is not None


def test_a_one_day_log_says_what_to_pass(synthetic_log):
    with pytest.raises(InputError, match="--history EARLIER_LOG, --model MODEL"):
        market_of(log=sorted(synthetic_log.glob("imp.*"))[0])


def test_a_share_is_of_the_replayed_days_mean_spend(synthetic_log):
    market = market_of(log=synthetic_log, budget="1/4")
    spend = sum(stretch.table["price_micros"].sum() for stretch in market.stretches()) / 1e9
    assert market.daily_budgets == {"bidder-1": pytest.approx(spend / 2 / 4)}


def test_laps_move_dates_and_numbers_forward(synthetic_log):
    stretches = list(islice(market_of(log=synthetic_log, strategy="const").stretches(laps=None), 5))
    assert [stretch.lap for stretch in stretches] == [0, 0, 0, 1, 1]
    for earlier, later in pairwise(stretches):
        assert later.first_number == earlier.first_number + len(earlier)
        assert later.table["time_ms"][0] // 86_400_000 == earlier.table["time_ms"][0] // 86_400_000 + 1


def test_a_file_without_dates_is_refused_as_its_own_history(tmp_path):
    for price, name in enumerate(("train.txt", "test.txt")):
        (tmp_path / name).write_text(f"0 70 0.002\n1 {price} 0.003\n")
    with pytest.raises(InputError, match=r"test\.txt are both replayed and in the history"):
        market_of(log=tmp_path / "test.txt", history=tmp_path)


def test_a_given_model_brings_its_average_and_owns_up_to_its_days(synthetic_log, tmp_path):
    first, second, _ = sorted(synthetic_log.glob("imp.*"))
    model = next(market_of(log=synthetic_log).stretches()).model
    model.save(tmp_path / "model")
    seen, unseen = (market_of(log=day, model=tmp_path / "model") for day in (first, second))
    assert any("learned from 1 of the replayed days" in note for note in seen.notes)
    assert not any("learned from" in note for note in unseen.notes)
    assert next(unseen.stretches()).history.avg_ctr == model.avg_ctr != History().avg_ctr


@pytest.mark.parametrize(
    ("first_hour", "later_hours", "is_used"), [(22, 24, False), (0, 24, True), (9, 15, True)]
)
def test_a_day_on_which_the_log_starts_late_does_not_shape_the_pacing(
    tmp_path, first_hour, later_hours, is_used
):
    hours = [(1, hour) for hour in range(first_hour, 24)] + [
        (2, hour) for hour in range(24 - later_hours, 24)
    ]
    rows = "".join(f"2024-05-0{day} {hour:02}:30,0,1,0.01\n" for day, hour in hours)
    (tmp_path / "log.csv").write_text("time,clicked,price,pctr\n" + rows)
    _, second = market_of(log=tmp_path / "log.csv", strategy="dual").stretches()
    assert (second.history.hourly is not None, second.history.auctions_per_day) == (is_used, later_hours)
