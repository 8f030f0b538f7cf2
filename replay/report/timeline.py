"""Spend and clicks along the log's clock."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from exchange.openrtb.money import NANOS_PER_UNIT
from replay.report.charts import GREY, Chart, Trace, axis, colour, guide, line
from replay.report.digest import SLOT_MS

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
# Beyond this many slots, a line gets a point for each hour instead.
MAX_POINTS = 900


def spend_chart(timelines: Mapping[str, pl.DataFrame], seats: Mapping[str, Mapping[str, Any]]) -> Chart:
    """`seats` has each timeline's entry in the run's summary."""
    traces = []
    plans: dict[tuple[float | None, ...], Trace] = {}
    for position, (name, timeline) in enumerate(timelines.items()):
        times_ms: list[float] = []
        spend: list[float | None] = []
        for day in _coarse(timeline).partition_by("day"):
            times_ms += [day["slot_ms"][0], *day["end_ms"], day["end_ms"][-1]]
            spend += [0, *(day["spend_nanos"].cum_sum() / NANOS_PER_UNIT), None]
        traces.append(line(name, times_ms, spend, colour(position)))
        if seats[name]["daily_budget"] is not None:
            plan_ms, planned = _plan(seats[name], _days([timeline]))
            # Seats that share a plan share its line.
            shared = tuple(planned) in plans
            label, shade = ("plan", GREY) if shared else (f"{name}: plan", colour(position))
            plans[tuple(planned)] = guide(label, plan_ms, planned, shade)
    caption = "Each day starts from zero. " + (
        "A plan ends at the day's budget." if plans else "There is no budget."
    )
    return Chart("Spend against plan", caption, [*traces, *plans.values()], _time_axis(timelines), axis())


def clicks_chart(timelines: Mapping[str, pl.DataFrame]) -> Chart:
    traces = []
    for position, (name, timeline) in enumerate(timelines.items()):
        slots = _coarse(timeline)
        times_ms = [slots["slot_ms"][0], *slots["end_ms"]]
        traces.append(line(name, times_ms, [0, *slots["clicks"].cum_sum()], colour(position)))
    return Chart("Cumulative clicks", "Over the whole run.", traces, _time_axis(timelines), axis())


def _coarse(timeline: pl.DataFrame) -> pl.DataFrame:
    step_ms = SLOT_MS if timeline.height <= MAX_POINTS else HOUR_MS
    return (
        timeline.group_by(pl.col("slot_ms") // step_ms * step_ms, maintain_order=True)
        .agg(pl.sum("spend_nanos", "clicks"))
        .with_columns(end_ms=pl.col("slot_ms") + step_ms, day=pl.col("slot_ms") // DAY_MS)
    )


def _days(timelines: list[pl.DataFrame]) -> list[int]:
    return sorted({day for timeline in timelines for day in (timeline["slot_ms"] // DAY_MS).unique()})


def _plan(seat: Mapping[str, Any], days: list[int]) -> tuple[list[float], list[float | None]]:
    times_ms: list[float] = []
    planned: list[float | None] = []
    for day in days:
        date = f"{datetime.fromtimestamp(day * DAY_MS / 1000, UTC):%Y-%m-%d}"
        hourly = np.array(seat.get("hourly_plan", {}).get(date) or np.ones(24))
        times_ms += [day * DAY_MS + hour * HOUR_MS for hour in (*range(25), 24)]
        planned += [0, *(seat["daily_budget"] * hourly.cumsum() / hourly.sum()), None]
    return times_ms, planned


def _time_axis(timelines: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """Leaves out the days that the log does not have."""
    days = _days(list(timelines.values()))
    gaps = [
        {"bounds": [(last + 1) * DAY_MS, then * DAY_MS]} for last, then in pairwise(days) if then > last + 1
    ]
    return axis(type="date", rangebreaks=gaps, hoverformat="%Y-%m-%d %H:%M")
