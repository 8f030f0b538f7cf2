import numpy as np
import pytest

from exchange.load.schedule import Schedule, Shard, send_times
from exchange.load.search import highest_rate
from exchange.load.tally import Batch, Histogram, Tally
from exchange.load.verdict import Thresholds, failures, figures


def times(shard=None, log_ms=(), **fields):
    return np.array([time for _, time in send_times(Schedule(**fields), shard or Shard(), log_ms)])


def test_a_fixed_rate():
    assert times(seconds=3, rate=3000) == pytest.approx(np.arange(9000) / 3000)


@pytest.mark.parametrize(("start", "end", "first_half"), [(100, 900, 1500), (900, 100, 3500)])
def test_a_ramp(start, end, first_half):
    planned = times(seconds=10, rate=start, ramp_to=end)
    assert len(planned) == 5000
    assert (planned < 5).sum() == pytest.approx(first_half, abs=1)


def test_poisson_shards_add_up_to_exponential_gaps():
    parts = [times(shard, seconds=20, rate=1000, poisson=True) for shard in Shard().split(3)]
    gaps = np.diff(np.sort(np.concatenate(parts)))
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.001, 0.001), rel=0.04)


def test_the_logs_own_times_repeat_in_laps():
    assert times(seconds=0.65, speed=10, log_ms=[5000, 5500, 7000]) == pytest.approx(
        [0, 0.05, 0.2, 0.3, 0.35, 0.5, 0.6]
    )


def test_hosts_with_different_numbers_of_processes_cover_the_schedule_once():
    shards = [*Shard(0, 2).split(3), Shard(1, 2)]
    numbers = [
        number for shard in shards for number, _ in send_times(Schedule(seconds=1, rate=500), shard, ())
    ]
    assert sorted(numbers) == list(range(500))


@pytest.mark.parametrize("capacity", [10, 37, 100, 12_345])
def test_the_search_finds_a_capacity_to_five_percent(capacity):
    assert capacity / 1.05 <= highest_rate(lambda rate: rate <= capacity, 100, 1e6) <= capacity


def test_the_search_has_bounds():
    assert highest_rate(lambda rate: True, 100, 300) == 300
    assert highest_rate(lambda rate: False, 100, 300) is None


def tally(latency_ms, lag_ms=0.1):
    count = len(latency_ms)
    return Tally.of_batch(
        Batch(np.zeros(count), np.full(count, lag_ms), latency_ms, np.zeros(count, np.uint8), latency_ms > 0)
    )


def test_merged_histograms_give_the_percentiles_of_all_requests():
    rng = np.random.default_rng(0)
    quick, slow = rng.exponential(1, 9000), rng.exponential(200, 1000)
    merged = Histogram((tally(quick) + tally(slow)).latency).percentiles_ms()
    expected = np.percentile(np.concatenate([quick, slow]), [50, 99, 100], method="inverted_cdf")
    assert [merged["p50"], merged["p99"], merged["max"]] == pytest.approx(expected, rel=0.003)


@pytest.mark.parametrize(("lag_ms", "limited"), [(1, False), (50, True)])
def test_lag_and_not_latency_marks_the_generator_as_the_limit(lag_ms, limited):
    assert figures(tally(np.full(10, 900.0), lag_ms), 1, 100)["generator_limited"] is limited


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [
        ("max_p99", 5, 4),
        ("max_late", 0.1, 0.09),
        ("max_errors", 0.2, 0.19),
        ("max_invalid", 0.071, 0.06),
        ("max_missed", 0.37, 0.36),
        ("min_bid_rate", 0.4, 0.41),
        ("max_undelivered", 0.25, 0.24),
    ],
)
def test_thresholds(name, passing, failing):
    result = {"offered": 100, "bids": 40, "no_bids": 25, "late": 10, "errors": 20, "invalid": 5}
    result["latency_ms"] = {"p99": 5}
    result["partly_invalid"] = 2
    result["notices"] = {"delivered": {"burl": 30}, "lost": {"burl": 4}, "blocked": {"lurl": 6}}
    assert not list(failures(result, Thresholds(**{name: passing})))
    (failure,) = failures(result, Thresholds(**{name: failing}))
    assert name.replace("_", "-") in failure
