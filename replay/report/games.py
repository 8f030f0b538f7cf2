"""Reports of the arena and of the bandit comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from replay.report.charts import Chart, Trace, axis, band, bars, category_axis, colour, line
from replay.report.digest import collect, scan_records
from replay.report.page import Page, Section
from replay.report.tables import COUNT, DECIMAL, PHRASE, SHARE, TEXT, Table, counted, interval, shown
from replay.run_folder import RunFolder

SIMULATED = "The clicks are synthetic."
DENSITY_POINTS = 400
# More bands than this hide one another.
MAX_BANDS = 4


def arena_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    players = sorted(summary["players"], key=lambda player: -player["balance"])
    best, games = players[0], summary["games"]
    columns = [
        ("Player", TEXT),
        ("Balance", "+,.1f"),
        ("95% interval", PHRASE),
        ("Wins", COUNT),
        ("Clicks", COUNT),
        ("Came first", SHARE),
        ("First, in profit", SHARE),
        ("Went out", SHARE),
    ]
    rest = ("wins", "clicks", "first_share", "first_with_profit_share", "out_share")
    rows = [
        [each["name"], each["balance"], interval(each["balance_low"], each["balance_high"], "+,.1f")]
        + [each[key] for key in rest]
        for each in players
    ]
    curves = scan_records(folder).select(name="player", step="round", value="balance")
    chart = Chart(
        "Balance",
        _band_caption(games, "game"),
        _banded(curves, [player["name"] for player in players]),
        axis("Round"),
        axis(),
        wide=True,
        height=420,
    )
    return Page(
        f"{best['name']} comes first, with a {'mean ' * (games > 1)}balance of {best['balance']:+,.1f}.",
        f"{counted(games, 'game')} of {counted(summary['rounds'], 'round')}, with "
        f"{counted(len(players), 'player')} and {counted(summary['users'], 'user')}. A click earns 1.",
        sections=[Section("", [Table("Players", columns, rows, "Means over the games.", keyed=True), chart])],
        notes=[SIMULATED],
    )


def bandits_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    policies = sorted(summary["players"], key=lambda policy: -policy["reward"])
    arms, best = summary["arms"], policies[0]
    names = [policy["name"] for policy in policies]
    totals = scan_records(folder).group_by("policy", "seed", "pull").agg(pl.sum("clicks", "regret"))
    bands = _band_caption(max(policy["seeds"] for policy in policies), "seed")

    def curves(column: str) -> list[Trace]:
        return _banded(totals.select(name="policy", step="pull", value=column), names)

    charts = [
        Chart("Clicks", bands, curves("clicks"), axis("Pull"), axis()),
        Chart("Regret", "Expected clicks lost against the best arm.", curves("regret"), axis("Pull"), axis()),
        _density_chart(arms, summary["spread"]),
        _pulls_chart(arms, policies),
    ]
    return Page(
        f"{best['name']} wins the most clicks: {best['reward']:,.0f} in {counted(summary['pulls'], 'pull')}.",
        f"The arms' CTRs are {', '.join(shown(arm['ctr'], '.4g') for arm in arms)}.",
        sections=[Section("", [_policy_table(policies), _chance_table(arms, policies), *charts])],
        notes=[SIMULATED],
    )


def _band_caption(repeats: int, noun: str) -> str:
    return f"Means over {noun}s. The leaders' bands hold the middle 80%." if repeats > 1 else f"One {noun}."


def _banded(curves: pl.LazyFrame, names: Sequence[str]) -> list[Trace]:
    value = pl.col("value").cast(pl.Float64)
    spread = curves.group_by("name", "step").agg(
        mean=value.mean(), low=value.quantile(0.1), high=value.quantile(0.9)
    )
    [steps] = collect(spread.sort("step"))
    bands, lines = [], []
    for position, name in enumerate(names):
        own = steps.filter(name=name)
        bands.append(band(name, own["step"], own["low"], own["high"], colour(position)))
        lines.append(line(name, own["step"], own["mean"], colour(position)))
    return bands[:MAX_BANDS] + lines


def _policy_table(policies: Sequence[Mapping[str, Any]]) -> Table:
    columns = [
        ("Policy", TEXT),
        ("Clicks", COUNT),
        ("95% interval", PHRASE),
        ("Regret", DECIMAL),
        ("Seeds", COUNT),
    ]
    rows = [
        [
            policy["name"],
            policy["reward"],
            interval(policy["reward_low"], policy["reward_high"], COUNT),
            policy["regret"],
            policy["seeds"],
        ]
        for policy in policies
    ]
    return Table("Policies", columns, rows, "Means over the seeds.", keyed=True)


def _chance_table(arms: Sequence[Mapping[str, Any]], policies: Sequence[Mapping[str, Any]]) -> Table:
    columns = [("Policy", TEXT), *((arm["name"], SHARE) for arm in arms)]
    rows = [[policy["name"], *policy["chance_best"]] for policy in policies]
    return Table(
        "Each arm's chance of being the best", columns, rows, "From what each policy saw.", keyed=True
    )


def _arm_colour(position: int) -> str:
    """From the far end of the palette, so that arms do not look like policies."""
    return colour(-1 - position)


def _density_chart(arms: Sequence[Mapping[str, Any]], spread: float) -> Chart:
    traces = []
    for position, arm in enumerate(arms):
        ends = {arm["final_ctr"]: f"{arm['name']}, at the end"} | {arm["ctr"]: arm["name"]}
        for mean, name in ends.items():
            style = {"color": _arm_colour(position), "dash": "solid" if mean == arm["ctr"] else "dot"}
            traces.append(line(name, *_density(mean, spread), _arm_colour(position), line=style))
    ctr = axis("CTR", tickformat=".2~%", rangemode="normal")
    return Chart(
        "The arms", "Each pull draws its CTR from this density.", traces, ctr, axis(showticklabels=False)
    )


def _density(mean: float, spread: float) -> tuple[list[float], list[float]]:
    if not spread:
        return [mean, mean], [0, 1]
    reach = min(4 * spread, mean, 1 - mean)
    ctrs = np.linspace(mean - reach, mean + reach, DENSITY_POINTS)
    return ctrs.tolist(), (
        np.exp(-(((ctrs - mean) / spread) ** 2) / 2) / spread / np.sqrt(2 * np.pi)
    ).tolist()


def _pulls_chart(arms: Sequence[Mapping[str, Any]], policies: Sequence[Mapping[str, Any]]) -> Chart:
    names = [policy["name"] for policy in policies]
    traces = [
        bars(arm["name"], names, [policy["pulls"][position] for policy in policies], _arm_colour(position))
        for position, arm in enumerate(arms)
    ]
    return Chart("Pulls per arm", "Means over the seeds.", traces, category_axis(), axis())
