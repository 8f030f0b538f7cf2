"""The report of a replay or a backtest: what each seat spent and won."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from replay.report.charts import (
    GREY,
    Chart,
    Trace,
    axis,
    bars,
    colour,
    guide,
    line,
    points,
    round_step,
    whiskers,
)
from replay.report.digest import Histogram, SeatDigest, digest
from replay.report.latency import latency_chart, latency_table
from replay.report.page import Page, Section
from replay.report.tables import COUNT, DECIMAL, MONEY, SHARE, TEXT, Cell, Table, counted, ratio, shown
from replay.report.timeline import course_of, timeline_charts
from replay.run_folder import RunFolder

Summary = Mapping[str, Any]

PRICE_BINS = 40
MAX_CALIBRATION_POINTS = 10
CLICKS_PER_CALIBRATION_POINT = 15


def replay_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    seats = summary["seats"]
    best = max(seats, key=lambda seat: (seat["clicks"], -seat["spend"]))
    tied = sum(seat["clicks"] == best["clicks"] for seat in seats) > 1
    lead = " won" if len(seats) == 1 else " ties for the lead with" if tied else " leads with"
    budget = "" if not best["budget"] else f", {best['spend'] / best['budget']:.1%} of its budget"
    figures = {
        "Auctions": shown(summary["auctions"], COUNT),
        "Wins": shown(sum(seat["wins"] for seat in seats), COUNT),
        "Clicks": shown(sum(seat["clicks"] for seat in seats), COUNT),
        "Spend": shown(sum(seat["spend"] for seat in seats), MONEY),
        "Auctions a second": shown(ratio(summary["auctions"], summary["seconds"]), COUNT),
    }
    return Page(
        f"{best['name']}{lead} {counted(best['clicks'], 'click')} for {best['spend']:,.2f}{budget}.",
        " ".join(filter(None, [_span(summary), _books(summary)])),
        figures,
        seat_sections(folder, ""),
        notes_of(summary),
    )


def notes_of(summary: Summary) -> list[str]:
    notes = [*summary.get("differences", ()), *summary.get("notes", ())]
    for seat in summary.get("seats", ()):
        notes += [f"{seat['name']}: {name}: {example}" for name, example in seat.get("problems", {}).items()]
    return notes


def _span(summary: Summary) -> str:
    days = summary["days"]
    return f"{counted(len(days), 'day')}: {' to '.join(dict.fromkeys(days[:1] + days[-1:]))}."


def seat_sections(folder: RunFolder, title: str) -> list[Section]:
    summary = folder.summary()
    seats = {seat["name"]: seat for seat in summary["seats"]}
    digests = digest(folder)
    table = Table(
        "Seats",
        [("Seat", TEXT), *SEAT_COLUMNS],
        [[name, *seat_cells(seats[name])] for name in seats],
        keyed=True,
    )
    courses = {name: course_of(summary, seats[name], digests[name].timeline) for name in seats}
    blocks: list[Chart | Table] = [table, *timeline_charts(courses)]
    sections = [Section(title, blocks), *market_sections(digests, summary.get("tmax_ms"))]
    if "differences" in summary:
        sections.append(Section("", [_answer_table(summary["seats"])]))
    return sections


def market_sections(digests: Mapping[str, SeatDigest], tmax_ms: float | None) -> list[Section]:
    latencies = {name: each.latency_ms for name, each in digests.items()}
    charts = [_price_chart(digests), _calibration_chart(digests)]
    sections = [Section("Prices and predictions", charts)]
    if any(histogram.total for histogram in latencies.values()):
        chart = latency_chart(latencies, tmax_ms, "From request to answer, by the exchange's clock.")
        sections.append(Section("Latency", [chart, latency_table(latencies)]))
    return sections


SEAT_COLUMNS = [
    ("Strategy", TEXT),
    ("Clicks", COUNT),
    ("Expected clicks", ",.1f"),
    ("Spend", MONEY),
    ("Budget", MONEY),
    ("Of budget", SHARE),
    ("Bids", COUNT),
    ("Wins", COUNT),
    ("CPM", DECIMAL),
    ("Cost per click", MONEY),
]


def seat_cells(seat: Summary) -> list[Cell]:
    return [
        *(seat[key] for key in ("strategy", "clicks", "expected_clicks", "spend", "budget")),
        ratio(seat["spend"], seat["budget"]),
        seat["bids"],
        seat["wins"],
        ratio(seat["spend"] * 1000, seat["wins"]),
        ratio(seat["spend"], seat["clicks"]),
    ]


def _books(summary: Summary) -> str:
    if summary.get("differences"):
        return "The bidders' books differ from the exchange's."
    kept = any(seat.get("bidder_spend") is not None for seat in summary["seats"])
    return "The bidders' books agree with the exchange's." if kept else ""


def _answer_table(seats: Sequence[Summary]) -> Table:
    outcomes = list(seats[0]["answers"])
    columns = [
        ("Seat", TEXT),
        *((outcome.replace("_", " ").capitalize().replace("Http", "HTTP"), COUNT) for outcome in outcomes),
    ]
    rows = [[seat["name"], *map(seat["answers"].get, outcomes), seat["bidder_spend"]] for seat in seats]
    return Table("Answers and books", [*columns, ("Spend in its own books", MONEY)], rows, keyed=True)


def _price_chart(digests: Mapping[str, SeatDigest]) -> Chart:
    market = next(iter(digests.values())).market
    bids = [each.bids for each in digests.values()]
    top = max(histogram.quantile(0.98) or 0 for histogram in (market, *bids)) or 1
    width = round_step(top / PRICE_BINS)
    edges = np.arange(top // width + 2) * width

    def shares(histogram: Histogram) -> list[float]:
        counts, _ = np.histogram(histogram.values, edges, weights=histogram.counts)
        return list(counts / histogram.total)

    traces = [
        line(f"{name}: bids", edges, [*shares(each.bids), 0], colour(position), steps=True)
        for position, (name, each) in enumerate(digests.items())
        if each.bids.total
    ]
    if market.total:
        traces.insert(0, bars("market price", edges[:-1], shares(market), "#cbd2d9", offset=0, width=width))
    caption = f"Shares in steps of {width:g}. The market price is the log's best outside bid."
    return Chart("Prices and bids", caption, traces, axis("CPM"), axis(tickformat=".0%"))


def _calibration_chart(digests: Mapping[str, SeatDigest]) -> Chart:
    traces: list[Trace] = []
    for position, (name, each) in enumerate(digests.items()):
        if each.calibration["expected"].sum():
            groups = _calibration_groups(each.calibration)
            error = whiskers(groups["error"], colour(position))
            traces.append(
                points(name, groups["predicted"], groups["observed"], colour(position), error_y=error)
            )
    if traces:
        top = 1.05 * max(max(trace["x"]) for trace in traces)
        traces.append(guide("perfect", [0, top], [0, top], GREY, hoverinfo="skip"))
    caption = "Wins, grouped by predicted CTR. Whiskers are two standard errors."
    predicted = axis("Predicted CTR", tickformat=".3~%")
    observed = axis("Observed CTR", tickformat=".3~%", rangemode="nonnegative")
    return Chart("Calibration", caption, traces, predicted, observed)


def _calibration_groups(bins: pl.DataFrame) -> pl.DataFrame:
    """Each group expects the same number of clicks, so each point is about as certain as the next."""
    expected = float(bins["expected"].sum())
    count = min(MAX_CALIBRATION_POINTS, max(2, int(expected / CLICKS_PER_CALIBRATION_POINT)))
    before = pl.col("expected").cum_sum() - pl.col("expected")
    wins = pl.sum("count")
    return bins.group_by(group=(before / expected * count).floor(), maintain_order=True).agg(
        predicted=pl.sum("expected") / wins,
        observed=pl.sum("clicks") / wins,
        error=2 * pl.max_horizontal(pl.sum("clicks"), 1).sqrt() / wins,
    )
