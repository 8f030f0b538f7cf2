"""What the controller makes of the results so far: the best setting, the frontier, and what to try next."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bidder.tuning.estimates import Estimator, lift
from bidder.tuning.limits import excess
from bidder.tuning.problem import Parameters
from bidder.tuning.state import Candidate, Estimate, State
from bidder.tuning.surrogate import Surrogate, spread_out

# With fewer settings than this behind it, the model does not propose.
OPENING_SETTINGS = 5
# Standard errors held against a setting, so that one lucky result does not make a leader.
CAUTION = 0.5
# Results this near the best count in full. Further down, this share of the shortfall counts as noise.
NEAR_THE_BEST = 0.95
SHORTFALL_NOISE = 0.2
SLICE_POINTS = 25
GOLDEN_STEP = (math.sqrt(5) - 1) / 2


class Beliefs:
    def __init__(self, state: State) -> None:
        self.problem = state.problem
        self.estimator = Estimator(state)
        self._all = self.estimator.candidates()
        # The seat's own setting may lie outside the ranges. Then it is only a yardstick.
        self._tried = [each for each in self._all if self.problem.covers(each.parameters)]

    @cached_property
    def surrogate(self) -> Surrogate | None:
        return Surrogate(self.problem, self._focused()) if self._tried else None

    @cached_property
    def leader(self) -> Candidate | None:
        """The model's best of the settings tried. If none keeps to the limits, the one that comes nearest."""
        if self.problem.frontier or not self.surrogate:
            return None
        goal, limit_names = self.problem.goal, self.surrogate.limit_names
        predictions = self.surrogate.predict([each.parameters for each in self._tried])

        def merit(row: int) -> tuple[float, float]:
            predicted = predictions[row]
            over = sum(max(0, predicted[name].mean + CAUTION * predicted[name].sem) for name in limit_names)
            return -over, predicted[goal].mean - CAUTION * predicted[goal].sem

        row = max(range(len(predictions)), key=merit)
        metrics = self._tried[row].metrics | {goal: predictions[row][goal]}
        control = next((each for each in self._all if each.parameters == self.problem.control), None)
        if (
            control
            and control is not self._tried[row]
            and (gain := lift(metrics[goal], control.metrics[goal]))
        ):
            metrics["lift"] = gain
        return Candidate(self._tried[row].parameters, metrics)

    def frontier(self) -> list[Candidate]:
        """By rising spend, the settings measured live that keep to the limits and that no other beats."""
        goal = self.problem.goal
        allowed = [
            Candidate(dict(key), metrics)
            for key, metrics in self.estimator.live().items()
            if self.problem.covers(dict(key)) and self._keeps_limits(metrics)
        ]
        frontier: list[Candidate] = []
        for each in sorted(allowed, key=lambda each: (each.metrics["spend"].mean, -each.metrics[goal].mean)):
            if each.metrics[goal].mean > (frontier[-1].metrics[goal].mean if frontier else 0):
                frontier.append(each)
        return frontier

    def propose(self, count: int) -> list[Parameters]:
        outcomes = {each.metrics[self.problem.goal].mean for each in self._tried}
        # When every result is the same, as with no clicks at all, the model has nothing to go by.
        if len(self._tried) < OPENING_SETTINGS or len(outcomes) == 1 or not self.surrogate:
            return spread_out(self.problem, count, skip=len(self._all))
        if not self.problem.frontier:
            return self.surrogate.propose(count)
        return [self.surrogate.propose(1, limit)[0] for limit in self._spend_limits(count)]

    def predict_goal(self, settings: list[Parameters]) -> list[Estimate]:
        return (
            [each[self.problem.goal] for each in self.surrogate.predict(settings)] if self.surrogate else []
        )

    def slices(self, through: Parameters) -> dict[str, list[dict[str, Any]]]:
        """The model's goal along each parameter, with the others held."""
        slices = {}
        for name, (low, high) in self.problem.search.items():
            values = np.linspace(low, high, SLICE_POINTS).tolist()
            goals = self.predict_goal([through | {name: value} for value in values])
            slices[name] = [
                {"value": value, "mean": goal.mean, "sem": goal.sem}
                for value, goal in zip(values, goals, strict=True)
            ]
        return slices

    def _focused(self) -> list[Candidate]:
        """Good settings form a gentle ridge between cliffs. A model that fits the cliffs closely bends it."""
        goal = self.problem.goal
        allowed = [each.metrics[goal].mean for each in self._tried if self._keeps_limits(each.metrics)]
        if self.problem.frontier or not allowed:
            return self._tried
        focused = []
        for each in self._tried:
            result = each.metrics[goal]
            shortfall = max(0.0, NEAR_THE_BEST * max(allowed) - result.mean)
            blurred = Estimate(result.mean, math.hypot(result.sem, SHORTFALL_NOISE * shortfall))
            focused.append(Candidate(each.parameters, each.metrics | {goal: blurred}))
        return focused

    def _keeps_limits(self, metrics: dict[str, Estimate]) -> bool:
        return all(excess(limit, metrics).mean <= 0 for limit in self.problem.limits)

    def _spend_limits(self, count: int) -> list[float]:
        """Levels that fill the range of spend ever more finely, and lie closer where it is low and steep."""
        bounds = [limit.bound for limit in self.problem.limits if limit.metric == "spend" and limit.at_most]
        top = min([max(each.metrics["spend"].mean for each in self._tried), *bounds])
        steps = range(len(self._all), len(self._all) + count)
        return [top * (0.1 + 0.9 * (step * GOLDEN_STEP % 1)) ** 2 for step in steps]
