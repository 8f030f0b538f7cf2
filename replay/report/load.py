"""The report of a load test."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from replay.report.charts import GREY, Chart, axis, bars, colour, guide, line, log_axis, points, round_step
from replay.report.digest import Histogram, binned, collect, scan_records
from replay.report.latency import latency_chart, latency_table
from replay.report.page import Page, Section
from replay.report.tables import COUNT, DECIMAL, TEXT, Table, ratio, shown
from replay.run_folder import RunFolder

Summary = Mapping[str, Any]

TIME_STEPS = 100
# With fewer requests in a step, its p99 is only noise.
MIN_STEP_REQUESTS = 20
OUTCOME_COLOURS = {"bid": colour(0), "no_bid": colour(5), "late": colour(4), "invalid": colour(3)}
OUTCOME_COLOURS |= {"http_error": colour(1), "connection_error": colour(11)}


def load_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    late_share = ratio(summary["late"], summary["offered"])
    figures = {
        "Offered": shown(summary["offered"], COUNT),
        "Answered": shown(summary["answered"], COUNT),
        "Bids": shown(summary["bids"], COUNT),
        "Late": shown(late_share, ".2%"),
        "Invalid": shown(summary["invalid"] + summary["partly_invalid"], COUNT),
        "Errors": shown(summary["errors"], COUNT),
    }
    blocks = [*_search(summary.get("steps", ())), _problems(summary), *_timing(folder, summary)]
    traffic = "synthetic requests" if summary["synthetic"] else "requests"
    return Page(
        _answer(summary),
        f"{summary['url']} was offered {summary['offered_rate']:,.0f} {traffic} a second for "
        f"{summary['seconds']:,.1f} s, and {summary['sent_rate']:,.0f} a second were sent. "
        f"tmax was {summary['tmax_ms']:g} ms.",
        figures,
        [Section("", [*blocks, _notices(summary["notices"])])],
        [*summary["failures"], *summary["notes"]],
    )


def latencies_of(folder: RunFolder) -> tuple[Histogram, Histogram]:
    """Those of the answers, and the generator's own lag."""
    records = scan_records(folder)
    latency, lag = collect(binned(records, pl.col("latency_ms")), binned(records, pl.col("lag_ms")))
    return Histogram.of(latency), Histogram.of(lag)


def _answer(summary: Summary) -> str:
    verdict = "Passed" if summary["passed"] else "Failed"
    if summary.get("max_rate"):
        limit = "; the generator was the limit" * summary["generator_limited"]
        return f"{verdict}: the bidder kept up with {summary['max_rate']:,.0f} requests a second{limit}."
    if summary.get("steps"):
        return f"{verdict}: the bidder kept up with none of the rates tried."
    if summary["latency_ms"]["p99"] is None:
        return f"{verdict}: no request was answered."
    in_time = f"{summary['bids'] + summary['no_bids']:,} of {summary['offered']:,} requests"
    p99_ms = summary["latency_ms"]["p99"]
    return f"{verdict}: p99 is {p99_ms:,.2f} ms, and {in_time} got a valid answer in time."


def _timing(folder: RunFolder, summary: Summary) -> list[Chart | Table]:
    if not summary["offered"]:
        return []
    steps = min(TIME_STEPS, max(1, summary["offered"] // MIN_STEP_REQUESTS))
    step = round_step(summary["seconds"] / steps)
    timed = scan_records(folder).with_columns(second=(pl.col("planned_s") / step + 1e-6).floor() * step)
    latency_ms = pl.col("latency_ms")
    outcomes, course = collect(
        timed.group_by("second", "outcome").agg(rate=pl.len() / step).sort("second"),
        timed.group_by("second")
        .agg(p50=latency_ms.quantile(0.5), p99=latency_ms.quantile(0.99), lag=pl.col("lag_ms").quantile(0.99))
        .sort("second"),
    )
    charts: list[Chart | Table] = [_outcome_chart(outcomes, step), _course_chart(course, summary["tmax_ms"])]
    latencies = dict(zip(("latency", "generator lag"), latencies_of(folder), strict=True))
    caption = "Latency counts from the planned send, so it includes the generator's lag."
    return [*charts, latency_chart(latencies, summary["tmax_ms"], caption), latency_table(latencies)]


def _outcome_chart(outcomes: pl.DataFrame, step: float) -> Chart:
    by_outcome = {str(name): part for (name,), part in outcomes.group_by("outcome")}
    traces = [
        bars(
            name.replace("_", " "),
            part["second"],
            part["rate"],
            OUTCOME_COLOURS.get(name, GREY),
            offset=0,
            width=step,
        )
        for name in dict.fromkeys([*OUTCOME_COLOURS, *by_outcome])
        if (part := by_outcome.get(name)) is not None
    ]
    layout = {"barmode": "stack", "barcornerradius": 0, "showlegend": True}
    return Chart(
        "Answers", "By planned send time.", traces, axis(ticksuffix=" s"), axis("A second"), layout=layout
    )


def _course_chart(course: pl.DataFrame, tmax_ms: float) -> Chart:
    seconds = course["second"]
    traces = [
        line("p50", seconds, course["p50"], colour(5)),
        line("p99", seconds, course["p99"], colour(0)),
        line("generator lag, p99", seconds, course["lag"], colour(1)),
        guide("tmax", [seconds[0], seconds[-1]], [tmax_ms] * 2),
    ]
    return Chart("Latency over time", "By planned send time.", traces, axis(ticksuffix=" s"), log_axis("ms"))


def _search(steps: Sequence[Summary]) -> list[Chart | Table]:
    if not steps:
        return []
    traces = []
    for name, passed, shade in (("kept up", True, colour(2)), ("fell behind", False, colour(1))):
        own = [step for step in steps if step["passed"] == passed]
        traces.append(points(name, [step["rate"] for step in own], [step["p99_ms"] for step in own], shade))
    columns = [("Step", TEXT), ("Rate", COUNT), ("Missed", ".2%"), ("p99, ms", DECIMAL), ("Result", TEXT)]
    rows = [
        [
            number,
            *(step[key] for key in ("rate", "missed_share", "p99_ms")),
            "generator limited"
            if step["generator_limited"]
            else "kept up"
            if step["passed"]
            else "fell behind",
        ]
        for number, step in enumerate(steps, 1)
    ]
    chart = Chart("The search", "Each rate tried.", traces, axis("Requests a second"), axis("p99, ms"))
    return [chart, Table("Rates tried", columns, rows)]


def _problems(summary: Summary) -> Table:
    counts, examples = summary["invalid_by_rule"], summary["examples"]
    rows = [[name, counts.get(name), examples.get(name)] for name in examples | counts]
    return Table("Problems", [("Problem", TEXT), ("Times", COUNT), ("The first", TEXT)], rows)


def _notices(notices: Mapping[str, Mapping[str, int]]) -> Table:
    kinds = list(dict.fromkeys(kind for counts in notices.values() for kind in counts))
    rows = [[outcome, *map(counts.get, kinds)] for outcome, counts in notices.items() if any(counts.values())]
    return Table("Notices", [("Outcome", TEXT), *((kind, COUNT) for kind in kinds)], rows, folded=True)
