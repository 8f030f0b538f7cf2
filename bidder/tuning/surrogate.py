"""Ax's part: a Gaussian process over the settings tried so far, which predicts and proposes.

Corrections to the proxy and late outcomes change old results, so the experiment is built anew for each
window. A frontier is searched one spend limit at a time. That spreads its points, and avoids the
hypervolume method, which compiles C++ on first use.
"""

import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from ax.adapter.registry import Generators
from ax.adapter.transforms.log import Log
from ax.adapter.transforms.standardize_y import StandardizeY
from ax.core import Arm, Experiment, Metric, Objective, OptimizationConfig, OutcomeConstraint, SearchSpace
from ax.core.data import Data, DataRow
from ax.core.observation import ObservationFeatures
from ax.core.parameter import ParameterType, RangeParameter
from ax.storage.json_store.save import save_experiment
from ax.utils.common.logger import set_ax_logger_levels

from bidder.files import replacing
from bidder.tuning.limits import excess
from bidder.tuning.problem import Parameters, Problem
from bidder.tuning.state import Candidate, Estimate

# A tenth of the default effort. Noise in the results, not this search, limits the precision.
SEARCH_EFFORT = {"optimizer_kwargs": {"num_restarts": 2, "raw_samples": 128, "options": {"maxiter": 8}}}

# The matrices are tiny, so more threads would only take cores from the bidders.
torch.set_num_threads(1)
set_ax_logger_levels(logging.ERROR)


def spread_out(problem: Problem, count: int, skip: int) -> list[Parameters]:
    """The next points of a Sobol sequence over the search ranges."""
    with _seeded(problem.seed):
        sobol = Generators.SOBOL(
            experiment=Experiment(_search_space(problem)), seed=problem.seed, init_position=skip
        )
        return [problem.at(arm.parameters) for arm in sobol.gen(count).arms]


class Surrogate:
    def __init__(self, problem: Problem, candidates: Sequence[Candidate]) -> None:
        """Takes at least one candidate, all within the search ranges."""
        self._problem = problem
        self._seed = problem.seed + len(candidates)
        self.limit_names = [f"excess_{position}" for position in range(len(problem.limits))]
        outcomes = [self._outcomes(candidate.metrics) for candidate in candidates]
        with _seeded(self._seed):
            self._experiment = Experiment(
                _search_space(problem),
                name="bidlab",
                metrics=[Metric(name) for name in outcomes[0]],
                optimization_config=self._aim(),
            )
            arms = [Arm(self._searched(each.parameters), f"setting_{n}") for n, each in enumerate(candidates)]
            trial = self._experiment.new_batch_trial().add_arms_and_weights(arms)
            trial.mark_running(no_runner_required=True).mark_completed()
            rows = [
                DataRow(trial.index, arm.name, name, name, estimate.mean, estimate.sem)
                for arm, metrics in zip(arms, outcomes, strict=True)
                for name, estimate in metrics.items()
            ]
            self._experiment.attach_data(Data(data_rows=rows))
            self._adapter = Generators.BOTORCH_MODULAR(
                experiment=self._experiment, transforms=[Log, StandardizeY]
            )

    def propose(self, count: int, spend_limit: float | None = None) -> list[Parameters]:
        """The settings that promise the most improvement together, within the limits."""
        with _seeded(self._seed):
            proposed = self._adapter.gen(
                count, optimization_config=self._aim(spend_limit), model_gen_options=SEARCH_EFFORT
            )
        return [self._problem.at(arm.parameters) for arm in proposed.arms]

    def predict(self, settings: Sequence[Parameters]) -> list[dict[str, Estimate]]:
        """The goal, each of `limit_names`, and for a frontier the spend."""
        with _seeded(self._seed):
            means, covariances = self._adapter.predict(
                [ObservationFeatures(self._searched(each)) for each in settings]
            )
        return [
            {
                name: Estimate(float(means[name][row]), math.sqrt(covariances[name][name][row]))
                for name in means
            }
            for row in range(len(settings))
        ]

    def save(self, file: Path) -> None:
        """For `ax.storage.json_store.load.load_experiment`."""
        with replacing(file) as partial:
            save_experiment(self._experiment, str(partial))

    def _searched(self, parameters: Parameters) -> Parameters:
        return {name: parameters[name] for name in self._problem.search}

    def _outcomes(self, metrics: Mapping[str, Estimate]) -> dict[str, Estimate]:
        problem = self._problem
        names = (problem.goal, "spend") if problem.frontier else (problem.goal,)
        excesses = (excess(limit, metrics) for limit in problem.limits)
        return {name: metrics[name] for name in names} | dict(zip(self.limit_names, excesses, strict=True))

    def _aim(self, spend_limit: float | None = None) -> Any:
        bounds = dict.fromkeys(self.limit_names, 0.0)
        if spend_limit is not None:
            bounds["spend"] = spend_limit
        goal = self._problem.goal
        return OptimizationConfig(
            Objective(goal, metric_name_to_signature={goal: goal}),
            [
                OutcomeConstraint(f"{name} <= {bound:f}", metric_name_to_signature={name: name})
                for name, bound in bounds.items()
            ],
        )


def _search_space(problem: Problem) -> Any:
    return SearchSpace(
        [
            RangeParameter(name, ParameterType.FLOAT, low, high, log_scale=problem.by_ratio(name))
            for name, (low, high) in problem.search.items()
        ]
    )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    # BoTorch warns whenever its optimiser stops early, which `SEARCH_EFFORT` asks for.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(seed)
        yield
