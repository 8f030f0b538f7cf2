"""Turns arms' tallies into what each setting would bring in an average window with all the traffic.

Windows differ far more than good settings do. So each result is divided by its window's level, which the
control, and any other setting that ran in several windows, reveals.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bidder.tuning.problem import Key, key_of
from bidder.tuning.proxy import Proxy
from bidder.tuning.state import ArmResult, Candidate, Estimate, State, Tally, Trial

OUTCOMES = ("clicks", "observed_clicks", "impressions", "spend")
# How much windows' levels differ, before any evidence.
LEVEL_PRIOR_SD = 0.3
# What no amount of one window's traffic removes: settings rank a little differently each time.
DRIFT = 0.005
# A backtest of an earlier day gains this much relative error with every live window.
WARM_START_AGEING = 0.02
# It also gains this multiple of the error that it showed on settings that have since run live.
WARM_START_SURPRISE = 4
LEAST_COST = 0.001


class Estimator:
    def __init__(self, state: State) -> None:
        self._state = state
        self._trials = state.completed
        self._mean_auctions = sum(trial.auctions for trial in self._trials) / max(len(self._trials), 1)
        # A later lap repeats the same clicks, which are no new evidence about the model.
        fresh = [arm for trial in self._trials if trial.fresh > 0.5 for arm in trial.arms]
        self.proxy = Proxy.fit([arm.tally for arm in fresh])
        own: dict[Key, list[Tally]] = defaultdict(list)
        for arm in fresh:
            own[key_of(arm.parameters)].append(arm.tally)
        self._corrections = {key: self.proxy.own_correction(tallies) for key, tallies in own.items()}
        tallies = [arm.tally for arm in state.warm_start] + [a.tally for t in self._trials for a in t.arms]
        self.uses_proxy = state.problem.proxy and any(tally.expected_clicks for tally in tallies)

    def arms(self, trial: Trial) -> list[dict[str, Estimate]]:
        """Each arm's results, scaled to all of its window.

        The confirmation is held to limits per window and may be a short one, so it is scaled to the average.
        """
        size = self._size(trial) if trial is self._state.confirmation else 1.0
        return [self._arm(arm, size) for arm in trial.arms]

    def candidates(self) -> list[Candidate]:
        """Every setting that was tried, live or in the warm start."""
        live = self.live()
        warm = {key_of(arm.parameters): self._arm(arm, 1.0) for arm in self._state.warm_start}
        merged = {key: dict(metrics) for key, metrics in live.items()}
        both = [key for key in warm if key in live]
        for name in OUTCOMES:
            scale, surprise = _compare([(warm[key][name], live[key][name]) for key in both])
            error = DRIFT + WARM_START_AGEING * len(self._trials) + WARM_START_SURPRISE * surprise
            for key in warm:
                if key not in live:
                    then = warm[key][name]
                    now = Estimate(then.mean * scale, then.sem * scale)
                    merged.setdefault(key, {})[name] = _widened(now, error)
        return [Candidate(dict(key), metrics) for key, metrics in merged.items()]

    def live(self) -> dict[Key, dict[str, Estimate]]:
        """Each setting's results, pooled over the windows that it ran in."""
        if not self._trials:
            return {}
        keys = list(dict.fromkeys(key_of(arm.parameters) for trial in self._trials for arm in trial.arms))
        pooled = {name: self._pooled(name, self._trials, keys) for name in OUTCOMES}
        return {key: {name: pooled[name][row] for name in OUTCOMES} for row, key in enumerate(keys)}

    def _arm(self, arm: ArmResult, size: float) -> dict[str, Estimate]:
        return {name: _scaled(*self._outcome(name, arm), arm.share * size) for name in OUTCOMES}

    def _size(self, trial: Trial) -> float:
        """Against an average window."""
        return trial.size or trial.auctions / self._mean_auctions

    def _pooled(self, name: str, trials: Sequence[Trial], keys: Sequence[Key]) -> list[Estimate]:
        rows = {key: row for row, key in enumerate(keys)}
        values, variances, exposures = np.zeros((3, len(keys), len(trials)))
        for column, trial in enumerate(trials):
            for arm in trial.arms:
                cell = rows[key_of(arm.parameters)], column
                values[cell], variances[cell] = self._outcome(name, arm)
                exposures[cell] = arm.share * self._size(trial)
        levels = window_levels(values, variances, exposures)
        sums = zip(values.sum(axis=1), variances.sum(axis=1), exposures @ levels, strict=True)
        return [_widened(_scaled(*each), DRIFT) for each in sums]

    def _outcome(self, name: str, arm: ArmResult) -> tuple[float, float]:
        """A sum and its variance. The variance allows for one more event, so it is never zero."""
        tally = arm.tally
        if name == "impressions":
            return tally.wins, tally.wins + 1
        if name == "spend":
            return tally.spend, tally.cost_squares + LEAST_COST**2
        if name == "clicks" and self.uses_proxy:
            correction = self._corrections.get(key_of(arm.parameters), 1.0)
            one_win = self.proxy.mean_pctr or 0.001
            return correction * self.proxy.clicks(tally), self.proxy.variance(tally) + one_win**2
        return tally.clicks, tally.clicks + 1


def _compare(pairs: Sequence[tuple[Estimate, Estimate]]) -> tuple[float, float]:
    """Takes settings' backtest and live results.

    Returns the factor between the two, and the relative difference that it and noise leave unexplained.
    """
    then, now = (sum(pair[side].mean for pair in pairs) for side in (0, 1))
    if not (then and now):
        return 1.0, 0.0
    scale = now / then
    unexplained = sum((live.mean - scale * warm.mean) ** 2 - live.sem**2 for warm, live in pairs)
    return scale, math.sqrt(max(unexplained, 0.0) * len(pairs)) / now


def window_levels(
    values: NDArray[np.float64], variances: NDArray[np.float64], exposures: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Fits value = exposure x the setting's worth x the window's level, with a row per setting.

    Levels shrink toward 1, so a control with few clicks or none adds no noise of its own.
    """
    repeated = np.count_nonzero(exposures, axis=1) > 1
    values, variances, exposures = values[repeated], variances[repeated], exposures[repeated]
    levels = np.ones(values.shape[1])
    if not values.any():
        return levels
    prior = variances.sum() / values.sum() / LEVEL_PRIOR_SD**2
    for _ in range(100):
        worths = values.sum(axis=1) / (exposures @ levels)
        levels = (values.sum(axis=0) + prior) / (worths @ exposures + prior)
        levels /= levels.mean()
    return levels


def _scaled(total: float, variance: float, exposure: float) -> Estimate:
    return Estimate(float(total / exposure), float(math.sqrt(variance) / exposure))


def _widened(estimate: Estimate, relative_error: float) -> Estimate:
    return Estimate(estimate.mean, math.hypot(estimate.sem, estimate.mean * relative_error))


def lift(arm: Estimate, control: Estimate) -> Estimate | None:
    """How much more than the control, where 0.05 is 5%. None if the control had nothing."""
    if control.mean <= 0:
        return None
    ratio = arm.mean / control.mean
    return Estimate(ratio - 1, math.hypot(arm.sem, ratio * control.sem) / control.mean)
