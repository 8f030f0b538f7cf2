"""The report of a tuning: the recommendation, how the search went, and what the model believes."""

from collections.abc import Mapping, Sequence
from typing import Any

from replay.report.charts import (
    GREY,
    Chart,
    Trace,
    axis,
    band,
    colour,
    guide,
    line,
    plain_values,
    points,
    whiskers,
)
from replay.report.page import Page, Section
from replay.report.seats import notes_of, seat_sections
from replay.report.tables import (
    CHANGE,
    COUNT,
    MONEY,
    NUMBER,
    SHARE,
    TEXT,
    Cell,
    Table,
    counted,
    interval,
    shown,
)
from replay.run_folder import RunFolder

Part = Mapping[str, Any]

ROLE_COLOURS = {"challenger": colour(0), "leader": colour(1), "control": GREY}
TWO_ERRORS = "Whiskers are two standard errors."


def tuning_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    trials = [trial for trial in summary["trials"] if trial["status"] == "completed"]
    answer, _, rest = summary["verdict"]["text"].partition(". ")
    failed = [
        f"Window {trial['number']} failed: {trial['reason']}"
        for trial in summary["trials"]
        if trial["status"] == "failed"
    ]
    results = _frontier(summary, trials) if "pareto" in summary else _best_setting(summary)
    search = [_progress_chart(summary["goal"], trials), _effects_chart(trials), _arm_table(summary, trials)]
    sections = [
        Section("", results),
        Section("The search", [block for block in search if block and trials]),
        Section("What the model believes", _slice_charts(summary)),
    ]
    if summary.get("hourly"):
        sections += seat_sections(folder, "The whole run, trials included")
    return Page(
        f"{answer.removesuffix('.')}.",
        f"{rest} {_setting(summary, trials)}",
        _figures(summary, trials),
        sections,
        notes_of(summary) + failed,
    )


def _setting(summary: Part, trials: Sequence[Part]) -> str:
    limits = f", with {' and '.join(summary['constraints'])}" if summary["constraints"] else ""
    return (
        f"{summary['strategy']} on {summary['seat']} was tuned for {summary['objective']} "
        f"over {counted(len(trials), 'window')}{limits}."
    )


def _figures(summary: Part, trials: Sequence[Part]) -> dict[str, str]:
    figures = {
        "Windows": shown(len(trials), COUNT),
        "Arms played": shown(sum(len(trial["arms"]) for trial in trials), COUNT),
        "Warm-start trials": shown(summary["warm_start_trials"], COUNT),
    }
    for key, label in (("lift", "Lift, 95% interval"), ("observed_lift", "In observed clicks")):
        if lift := (summary.get("confirmation") or {}).get(key):
            figures[label] = shown(interval(lift["low"], lift["high"], "+.0%"), TEXT)
    return figures


def _best_setting(summary: Part) -> list[Chart | Table]:
    if not summary.get("best"):
        return []
    best, control = summary["best"]["parameters"], summary["control"]["parameters"]
    columns = [
        ("Parameter", TEXT),
        *((name, NUMBER) for name in ("Best", "Control", "Searched from", "To")),
    ]
    rows = [[name, best.get(name), control.get(name), *bounds] for name, bounds in summary["search"].items()]
    return [Table("The best setting found", columns, rows)]


def _frontier(summary: Part, trials: Sequence[Part]) -> list[Chart | Table]:
    goal, frontier, names = summary["goal"], summary["pareto"], list(summary["search"])
    tried = [arm for trial in trials for arm in trial["arms"]]
    traces = [
        points("tried", _means(tried, "spend"), _means(tried, goal), "#b8c2cc", hovertext=_settings(tried)),
        points(
            "frontier",
            _means(frontier, "spend"),
            _means(frontier, goal),
            colour(1),
            joined=True,
            error_y=whiskers(_errors(frontier, goal), colour(1)),
            hovertext=_settings(frontier),
        ),
    ]
    caption = f"The model's best trade-offs between {goal} and spend, within the constraints. {TWO_ERRORS}"
    chart = Chart(
        "Pareto frontier", caption, traces, axis("Spend per window"), axis(f"{goal} per window"), wide=True
    )
    columns = [
        ("Point", TEXT),
        ("Spend", MONEY),
        (goal.capitalize(), ",.1f"),
        *((name, NUMBER) for name in names),
    ]
    rows = [
        [number, _mean(point, "spend"), _mean(point, goal), *map(point["parameters"].get, names)]
        for number, point in enumerate(frontier, 1)
    ]
    return [chart, Table("Settings on the frontier", columns, rows)]


def _progress_chart(goal: str, trials: Sequence[Part]) -> Chart:
    led = [trial for trial in trials if trial["leader"]]
    leaders = _means([trial["leader"] for trial in led], goal)
    traces = _arm_points(trials, goal)
    if led:
        traces.append(line("the model's best", [trial["number"] for trial in led], leaders, colour(2)))
    caption = f"Each arm's result, scaled to a whole window. {TWO_ERRORS}"
    return Chart("Progress", caption, traces, _window_axis(trials), axis(goal, rangemode="normal"))


def _effects_chart(trials: Sequence[Part]) -> Chart | None:
    traces = _arm_points(trials, "lift", skip="control")
    if not traces:
        return None
    ends = [trials[0]["number"] - 0.5, trials[-1]["number"] + 0.5]
    caption = f"Each arm against the control in the same window. {TWO_ERRORS}"
    lift = axis(tickformat="+.0%")
    return Chart(
        "Arm effects", caption, [*traces, guide("control", ends, [0, 0])], _window_axis(trials), lift
    )


def _arm_points(trials: Sequence[Part], metric: str, skip: str = "") -> list[Trace]:
    """The arms of one window stand side by side, so that their whiskers can be told apart."""
    placed = [
        arm | {"place": trial["number"] + 0.6 * ((position + 0.5) / len(trial["arms"]) - 0.5)}
        for trial in trials
        for position, arm in enumerate(trial["arms"])
        if metric in arm["metrics"] and arm["role"] != skip
    ]
    traces = []
    for role, role_colour in ROLE_COLOURS.items():
        if arms := [arm for arm in placed if arm["role"] == role]:
            options: Trace = {
                "error_y": whiskers(_errors(arms, metric), role_colour),
                "hovertext": _settings(arms),
                "hoverinfo": "y+text",
            }
            traces.append(
                points(role, [arm["place"] for arm in arms], _means(arms, metric), role_colour, **options)
            )
    return traces


def _window_axis(trials: Sequence[Part]) -> dict[str, Any]:
    return axis("Window", rangemode="normal", dtick=len(trials) // 12 + 1, showgrid=False, zeroline=False)


def _arm_table(summary: Part, trials: Sequence[Part]) -> Table:
    names = list(summary["search"])
    columns = [("Window", TEXT), ("Arm", TEXT), ("Role", TEXT), ("Traffic", SHARE)]
    columns += [(name, NUMBER) for name in names]
    columns += [
        ("Wins", COUNT),
        ("Clicks", COUNT),
        ("Expected clicks", ",.1f"),
        ("Spend", MONEY),
        ("Lift", CHANGE),
    ]
    rows: list[list[Cell]] = [
        [
            trial["number"],
            *(arm[key] for key in ("name", "role", "share")),
            *map(arm["parameters"].get, names),
            *(arm[key] for key in ("wins", "clicks", "expected_clicks", "spend")),
            _mean(arm, "lift"),
        ]
        for trial in trials
        for arm in trial["arms"]
    ]
    return Table("Every arm", columns, rows, "As counted, on the arm's own share of traffic.", folded=True)


def _slice_charts(summary: Part) -> list[Chart]:
    slices = summary["slices"] or {}
    ends = [
        step["mean"] + sign * 2 * step["sem"]
        for steps in slices.values()
        for step in steps
        for sign in (-1, 1)
    ]
    best = (summary.get("best") or {}).get("parameters", {})
    anchor = "best point" if best else "frontier's last point"
    caption = f"The others stay at the {anchor}. The band is two standard errors."
    charts = []
    for name, steps in slices.items():
        values = [step["value"] for step in steps]
        low, mean, high = ([step["mean"] + errors * step["sem"] for step in steps] for errors in (-2, 0, 2))
        traces = [band("model", values, low, high, colour(0)), line("model", values, mean, colour(0))]
        if name in best:
            traces.append(guide("best", [best[name]] * 2, [min(ends), max(ends)], colour(1)))
        # One scale for all, so that a parameter that matters little looks flat.
        goal = axis(summary["goal"], range=[min(ends), max(ends)])
        charts.append(Chart(name, caption, traces, axis(name, rangemode="normal"), goal, height=220))
    return charts


def _mean(point: Part, metric: str) -> float | None:
    return float(point["metrics"][metric]["mean"]) if metric in point["metrics"] else None


def _means(results: Sequence[Part], metric: str) -> list[float | None]:
    return [_mean(point, metric) for point in results]


def _errors(results: Sequence[Part], metric: str) -> list[float]:
    return [2 * point["metrics"][metric]["sem"] for point in results]


def _settings(results: Sequence[Part]) -> list[float | str | None]:
    return plain_values(
        ", ".join(f"{name} {value:.3g}" for name, value in point["parameters"].items()) for point in results
    )
