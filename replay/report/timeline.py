"""Spend and clicks along the log's clock."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import accumulate, pairwise
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.money import NANOS_PER_UNIT
from replay.report.charts import GREY, Chart, Trace, axis, colour, guide, line
from replay.report.digest import SLOT_MS

# Beyond this many slots, a line gets a point for each hour instead.
MAX_POINTS = 900
# Beyond this many days, half a page is too narrow for them.
MAX_NARROW_DAYS = 3

Curve = tuple[list[float], list[float | None]]


@dataclass(frozen=True)
class Course:
    """One seat's way through one run."""

    slots: pl.DataFrame
    daily_budget: float | None
    zone: ZoneInfo
    # By date, the traffic in each UTC hour that the seat paced on. None is even.
    hourly: Mapping[str, list[float] | None]

    def spend(self) -> Curve:
        times_ms: list[float] = []
        spend: list[float | None] = []
        for day in self.slots.partition_by("date"):
            times_ms += [day["slot_ms"][0], *day["end_ms"], day["end_ms"][-1]]
            spend += [0, *(day["spend_nanos"].cum_sum() / NANOS_PER_UNIT), None]
        return times_ms, spend

    def plan(self, budget: float) -> Curve:
        times_ms: list[float] = []
        planned: list[float | None] = []
        for day in self.slots["date"].unique(maintain_order=True):
            start_ms, end_ms = self._midnight_ms(day), self._midnight_ms(day + timedelta(days=1))
            hours_ms = range(start_ms, end_ms, HOUR_MS)
            traffic = self.hourly.get(day.isoformat()) or [1] * 24
            so_far = list(accumulate(traffic[hour_ms // HOUR_MS % 24] for hour_ms in hours_ms))
            times_ms += [*hours_ms, end_ms, end_ms]
            planned += [0, *(budget * part / so_far[-1] for part in so_far), None]
        return times_ms, planned

    def _midnight_ms(self, day: date) -> int:
        return int(datetime.combine(day, time(), self.zone).timestamp()) * 1000


def course_of(summary: Mapping[str, Any], seat: Mapping[str, Any], timeline: pl.DataFrame) -> Course:
    zone = seat["timezone"] or "UTC"
    step_ms = SLOT_MS if timeline.height <= MAX_POINTS else HOUR_MS
    local = pl.col("slot_ms").cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    slots = (
        timeline.group_by(pl.col("slot_ms") // step_ms * step_ms, maintain_order=True)
        .agg(pl.sum("spend_nanos", "clicks"))
        .with_columns(end_ms=pl.col("slot_ms") + step_ms, date=local.dt.date())
    )
    daily_budget = None if seat["budget"] is None or summary.get("protocol") else seat["daily_budget"]
    return Course(slots, daily_budget, ZoneInfo(zone), summary["hourly"])


def timeline_charts(courses: Mapping[str, Course]) -> list[Chart]:
    spend, clicks = [], []
    plans: dict[tuple[float | None, ...], Trace] = {}
    for position, (name, course) in enumerate(courses.items()):
        spend.append(line(name, *course.spend(), colour(position)))
        times_ms = [course.slots["slot_ms"][0], *course.slots["end_ms"]]
        clicks.append(line(name, times_ms, [0, *course.slots["clicks"].cum_sum()], colour(position)))
        if course.daily_budget is not None:
            plan_ms, planned = course.plan(course.daily_budget)
            # Seats that have the same plan share its line.
            same = (*plan_ms, *planned)
            shade = GREY if same in plans or len(courses) == 1 else colour(position)
            plans[same] = guide("plan", plan_ms, planned, shade, showlegend=False)

    days = sorted({day for course in courses.values() for day in course.slots["slot_ms"] // DAY_MS})
    missing = [[(last + 1) * DAY_MS, then * DAY_MS] for last, then in pairwise(days) if then > last + 1]
    clock = axis(type="date", rangebreaks=[{"bounds": gap} for gap in missing], hoverformat="%Y-%m-%d %H:%M")
    wide = len(days) > MAX_NARROW_DAYS
    ending = "A dashed plan ends at the day's budget." if plans else "There is no daily budget."
    caption = f"Each day starts from zero. {ending}"
    return [
        Chart("Spend against plan", caption, [*spend, *plans.values()], clock, axis(), wide),
        Chart("Cumulative clicks", "Over the whole run.", clicks, clock, axis(), wide),
    ]
