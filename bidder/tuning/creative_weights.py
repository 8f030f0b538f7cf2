"""The `gp` policy: Ax picks the arms' traffic weights for a batch, and learns the click rate of that mix."""

import logging
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from ax.adapter.registry import Generators
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.generation_strategy.generation_node import GenerationNode
from ax.generation_strategy.generation_strategy import GenerationStrategy
from ax.generation_strategy.generator_spec import GeneratorSpec
from ax.generation_strategy.transition_criterion import MinTrials
from ax.generators.torch.botorch_modular.surrogate import ModelConfig, SurrogateSpec
from ax.utils.common.logger import set_ax_logger_levels
from botorch.acquisition.analytic import UpperConfidenceBound
from gpytorch.kernels import LinearKernel
from gpytorch.priors import LogNormalPrior

_OPENING_BATCHES = 3
# Keeps the shares defined where Ax sets every weight to zero.
_LEAST_WEIGHT = 1e-6


class ShareKernel(LinearKernel):  # type: ignore[misc]
    """A mix's click rate is the arms' rates weighted by their shares, so every batch informs every mix."""

    def forward(self, x1: Any, x2: Any, **options: Any) -> Any:
        return super().forward(_shares(x1), _shares(x2), **options)


def _shares(weights: Any) -> Any:
    weights = weights + _LEAST_WEIGHT
    return weights / weights.sum(dim=-1, keepdim=True)


class WeightSearch:
    """Each `propose` opens a batch, numbered from 0. `observe` it before proposing the next."""

    def __init__(self, arms: int, seed: int) -> None:
        # The matrices are tiny, so more threads would only take cores from the bidders.
        torch.set_num_threads(1)
        self._names = [f"weight_{arm}" for arm in range(arms)]
        self._observed = 0
        self._client = Client(random_seed=seed)
        with _quiet():
            self._client.configure_experiment(
                [RangeParameterConfig(name, (0.0, 1.0), "float") for name in self._names]
            )
            self._client.configure_optimization("ctr")
            self._client.set_generation_strategy(_strategy(seed))

    def propose(self) -> list[float]:
        """The next batch's share of traffic for each arm."""
        with _quiet():
            [point] = self._client.get_next_trials(max_trials=1).values()
        return self._mix(point)

    def observe(self, batch: int, pulls: int, clicks: int) -> None:
        """A batch may be observed again, when late clicks have come in."""
        # Smoothed, so that a batch with no clicks does not pass for a noiseless one.
        rate = (min(clicks, pulls) + 1) / (pulls + 2)
        data = {"ctr": (rate, math.sqrt(rate * (1 - rate) / (pulls + 2)))}
        with _quiet():
            if batch < self._observed:
                self._client.attach_data(batch, data)
            else:
                self._client.complete_trial(batch, data)
                self._observed += 1

    def best(self) -> list[float]:
        """Of the mixes that were observed, the one that the model rates highest."""
        with _quiet():
            return self._mix(self._client.get_best_parameterization()[0])

    def _mix(self, point: Mapping[str, float]) -> list[float]:
        weights = torch.tensor([point[name] for name in self._names], dtype=torch.float64)
        return [round(share, 4) for share in _shares(weights).tolist()]


def _strategy(seed: int) -> GenerationStrategy:
    """Every batch's clicks count here, so the search follows an upper confidence bound and may repeat a mix.

    Ax's default, expected improvement without repeats, aims only at the best final answer.
    """
    opening = GenerationNode(
        name="Sobol",
        generator_specs=[GeneratorSpec(Generators.SOBOL, generator_kwargs={"seed": seed})],
        transition_criteria=[MinTrials(threshold=_OPENING_BATCHES, transition_to="GP")],
    )
    # Ax scales the mixes' rates to a variance of 1, and single arms differ more than mixes do.
    kernel = ModelConfig(
        covar_module_class=ShareKernel, covar_module_options={"variance_prior": LogNormalPrior(2.0, 0.75)}
    )
    model = GeneratorSpec(
        Generators.BOTORCH_MODULAR,
        generator_kwargs={
            "surrogate_spec": SurrogateSpec(model_configs=[kernel]),
            "botorch_acqf_class": UpperConfidenceBound,
            "botorch_acqf_options": {"beta": 4.0},
        },
        generator_gen_kwargs={
            "model_gen_options": {"optimizer_kwargs": {"num_restarts": 4, "raw_samples": 128}}
        },
    )
    return GenerationStrategy(nodes=[opening, GenerationNode(name="GP", generator_specs=[model])])


@contextmanager
def _quiet() -> Iterator[None]:
    set_ax_logger_levels(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        yield
