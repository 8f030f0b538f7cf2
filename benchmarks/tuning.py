"""The controller against the tutorial's loop and random search, on synthetic markets, by the hidden true CTR.

It takes about 11 minutes of one core.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.figures import Figure
from benchmarks.tuning_methods import Recommendations, controller, random_search, tutorial
from benchmarks.tuning_worlds import BOX, EARLY_DAYS, TUNING_DAYS, DayWindows, World, in_box, synthetic_worlds
from bidder.tuning.problem import Parameters

SEEDS = range(10)
REPORT_AFTER = (0, EARLY_DAYS, TUNING_DAYS)

Method = Callable[[World, DayWindows], Recommendations]
# By method, then by "after N" (% of the best point's clicks) or "lost N" (clicks lost in N days).
Scores = dict[str, dict[str, float]]

MAIN: dict[str, Method] = {
    "tutorial": partial(tutorial, report_after=REPORT_AFTER),
    "random search": random_search,
    "ours": controller,
    "no warm start": partial(controller, warm_start=False),
}
# These stop early, and all lack the warm start, which would hide what the other parts add.
ABLATIONS: dict[str, Method] = {
    "no warm start, one arm": partial(controller, warm_start=False, arms=1),
    "no warm start, no proxy": partial(controller, warm_start=False, proxy=False),
    "no warm start, poor control": partial(controller, warm_start=False, own=in_box([0.5] * len(BOX))),
}


def scores_of(world: World, best: Parameters, methods: Mapping[str, Method]) -> Scores:
    top = world.true_clicks(best, world.later)
    could_have = world.daily_true_clicks(best, world.tuning)

    def lost(got: Sequence[float]) -> dict[str, float]:
        return {f"lost {n}": sum(could_have[:n]) - sum(got[:n]) for n in REPORT_AFTER if 0 < n <= len(got)}

    own = {"after 0": 100 * world.true_clicks({}, world.later) / top}
    scores = {"hand-picked": own | lost(world.daily_true_clicks({}, world.tuning))}
    for name, method in methods.items():
        windows = DayWindows(world, world.tuning)
        scores[name] = {
            f"after {day}": 100 * world.true_clicks(parameters, world.later) / top
            for day, parameters in method(world, windows)
            if day in REPORT_AFTER
        } | lost(windows.true_clicks)
    return scores


def score_seed(seed: int) -> Scores:
    steady, dearer = synthetic_worlds(seed)
    best = steady.best_point()
    scores = scores_of(replace(steady, tuning=steady.tuning[:EARLY_DAYS]), best, ABLATIONS)
    scores |= scores_of(steady, best, MAIN)
    after_rise = scores_of(dearer, dearer.best_point(), {"ours": controller})
    return scores | {f"prices up, {name}": each for name, each in after_rise.items()}


def medians(scratch: Path, name: str, score: Callable[[int], Scores], seeds: range) -> Scores:
    """Each seed's scores are kept in `scratch`, so an interrupted comparison can go on."""
    runs = []
    for seed in seeds:
        file = scratch / f"{name}-{seed}.json"
        if not file.exists():
            file.write_bytes(msgspec.json.encode(score(seed)))
        runs.append(msgspec.json.decode(file.read_bytes(), type=Scores))
    return {
        method: {key: median(run[method][key] for run in runs) for key in keys}
        for method, keys in runs[0].items()
    }


def figures_of(scores: Scores, targets: Mapping[tuple[str, str], Mapping[str, float]]) -> list[Figure]:
    figures = []
    for method, values in scores.items():
        for key, value in values.items():
            what, days = key.split()
            label, unit = ("choice after", "% of the best") if what == "after" else ("lost in", "clicks")
            figures.append(
                Figure(f"{method}: {label} {days} days", value, unit, **targets.get((method, key), {}))
            )
    return figures


def measure(scratch: Path) -> list[Figure]:
    scores = medians(scratch, "tuning", score_seed, SEEDS)
    early, lost = f"after {EARLY_DAYS}", f"lost {TUNING_DAYS}"
    targets = {("prices up, ours", early): {"at_least": max(97, scores["prices up, ours"]["after 0"])}}
    for method in ("ours", "no warm start"):
        targets[method, early] = {"at_least": max(97, scores["tutorial"][f"after {TUNING_DAYS}"])}
        targets[method, lost] = {"at_most": scores["tutorial"][lost] / 2}
    return figures_of(scores, targets)
