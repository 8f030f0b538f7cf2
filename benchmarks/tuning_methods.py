"""The tuning methods under comparison. Each plays a world's tuning days, one window a day."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig

from benchmarks.tuning_worlds import BOX, SEAT, DayWindows, World, in_box
from bidder.plan import Arm, Campaign
from bidder.tuning.controller import Controller
from bidder.tuning.problem import Parameters, define_problem
from bidder.tuning.settings import TuneSettings
from bidder.tuning.state import State
from exchange.clearing import Rules
from replay.tuning.warm_start import EarlierDay

# A method yields the days played and its recommendation, whenever it has one.
Recommendations = Iterator[tuple[int, Parameters]]


def controller(
    world: World, windows: DayWindows, own: Parameters | None = None, **changes: Any
) -> Recommendations:
    """With its defaults but for `changes`. `own` is the seat's setting, if not the hand-picked one."""
    settings, days = TuneSettings(search=BOX, **changes), len(world.tuning)
    problem = define_problem(
        settings,
        Arm(settings=own or {}),
        world.earlier.history,
        budget_cpm=None,
        trials=days,
        seed=world.seed,
    )
    tuner = Controller(State(problem=problem), windows)
    if settings.warm_start:
        earlier = EarlierDay(world.earlier, Campaign(budget=world.budget), SEAT, {}, Rules(), world.seed)
        tuner.warm_start(earlier.backtest, windows_long=1)
    for day in range(days + 1):
        if day:
            tuner.step()
        if tuner.beliefs.leader:
            yield day, tuner.beliefs.leader.parameters


def tutorial(world: World, windows: DayWindows, report_after: tuple[int, ...]) -> Recommendations:
    """One trial a day on raw clicks, with all of Ax's defaults."""
    client = Client(random_seed=world.seed)
    client.configure_experiment([RangeParameterConfig(name, ends, "float") for name, ends in BOX.items()])
    client.configure_optimization("clicks")
    client.configure_generation_strategy(initialization_random_seed=world.seed)
    with warnings.catch_warnings(action="ignore"):
        for day in range(1, len(world.tuning) + 1):
            [(trial, parameters)] = client.get_next_trials(max_trials=1).items()
            client.complete_trial(trial, {"clicks": float(_raw_clicks(windows, day, parameters))})
            if day in report_after:
                yield day, client.get_best_parameterization()[0]


def random_search(world: World, windows: DayWindows) -> Recommendations:
    """One random point a day. It recommends the one that had the most clicks."""
    rng = np.random.default_rng(world.seed)
    tried = []
    for day in range(1, len(world.tuning) + 1):
        parameters = in_box(rng.random(len(BOX)).tolist())
        tried.append((_raw_clicks(windows, day, parameters), parameters))
        yield day, max(tried, key=lambda each: each[0])[1]


def _raw_clicks(windows: DayWindows, day: int, parameters: Parameters) -> int:
    played = windows.run(f"day-{day}", [Arm(settings=parameters)])
    return sum(row.clicks for row in played.totals if row.window == played.window)
