from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from exchange.openrtb.clock import HOUR_MS
from replay.report.digest import SLOT_MS, Histogram, binned
from replay.report.timeline import course_of


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99, 0.9999, 1])
def test_a_percentile_is_at_most_half_a_percent_high(share):
    values = np.append(np.random.default_rng(1).lognormal(0, 2, 50_000), [0, 0])
    histogram = Histogram.of(binned(pl.LazyFrame({"ms": values}), pl.col("ms")).collect())
    exact = np.sort(values)[round(share * len(values)) - 1]
    assert exact <= histogram.quantile(share) <= exact * 1.00502


def test_spend_and_plan_start_again_at_the_campaigns_own_midnight():
    midnight_ms = int(datetime(2013, 6, 6, 16, tzinfo=UTC).timestamp()) * 1000
    slots_ms = [midnight_ms - SLOT_MS, midnight_ms, midnight_ms + SLOT_MS]
    timeline = pl.DataFrame({"slot_ms": slots_ms, "spend_nanos": [10**9] * 3, "clicks": [0] * 3})
    seat = {"timezone": "Asia/Shanghai", "budget": 20, "daily_budget": 10}
    all_at_17_utc = [hour == 17 for hour in range(24)]
    course = course_of({"hourly": {"2013-06-07": all_at_17_utc}}, seat, timeline)

    assert course.spend()[1] == [0, 1, None, 0, 1, 2, None]
    planned = dict(zip(*course.plan(10), strict=True))
    assert [planned[midnight_ms + hour * HOUR_MS] for hour in (-12, 0, 1, 2)] == [5, 0, 0, 10]
