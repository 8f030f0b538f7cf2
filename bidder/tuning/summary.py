"""A tuning run's results as plain data, for `--json`, the tables and the report."""

from typing import Any

import msgspec

from bidder.tuning.controller import Controller
from bidder.tuning.estimates import Estimator, lift
from bidder.tuning.state import Estimate, Trial
from bidder.tuning.verdict import confirmed_lift, judge


def summarize(controller: Controller) -> dict[str, Any]:
    state, beliefs = controller.state, controller.beliefs
    problem, estimator = state.problem, beliefs.estimator
    verdict = judge(state, beliefs)
    summary: dict[str, Any] = {
        "objective": f"{problem.goal},spend" if problem.frontier else problem.goal,
        "goal": problem.goal,
        "strategy": problem.strategy,
        "search": problem.search,
        "constraints": [str(limit) for limit in problem.limits],
        "control": {"parameters": problem.control},
        "proxy": estimator.proxy if estimator.uses_proxy else None,
        "warm_start_trials": len(state.warm_start),
        "verdict": verdict,
        "recommended": None,
        "gave_up": controller.gave_up,
        "trials": [describe(trial, estimator, problem.goal) for trial in state.trials],
    }
    if problem.frontier:
        shown = summary["pareto"] = beliefs.frontier()
    else:
        shown = [beliefs.leader] if beliefs.leader else []
        summary["best"] = beliefs.leader
        if beliefs.leader:
            rejected = verdict.status in ("worse", "infeasible")
            summary["recommended"] = problem.control if rejected else beliefs.leader.parameters
        summary["confirmation"] = state.confirmation and describe(
            state.confirmation, estimator, problem.goal
        ) | {
            "lift": confirmed_lift(state.confirmation, estimator, problem.goal),
            "observed_lift": confirmed_lift(state.confirmation, estimator, "observed_clicks"),
        }
    summary["slices"] = beliefs.slices(shown[-1].parameters) if shown else {}
    return dict(msgspec.to_builtins(summary))


def describe(trial: Trial, estimator: Estimator, goal: str) -> dict[str, Any]:
    """A trial's own `parameters` and `metrics` are those of its best arm other than the control."""
    results: list[dict[str, Estimate]] = [{} for _ in trial.arms] if trial.failure else estimator.arms(trial)
    if trial.arms[0].role == "control" and not trial.failure:
        for metrics in results[1:]:
            if gain := lift(metrics[goal], results[0][goal]):
                metrics["lift"] = gain
    arms: list[dict[str, Any]] = [
        {
            "name": arm.name,
            "role": arm.role,
            "share": arm.share,
            "parameters": arm.parameters,
            "metrics": metrics,
        }
        | {
            name: getattr(arm.tally, name)
            for name in ("auctions", "wins", "clicks", "spend", "expected_clicks")
        }
        for arm, metrics in zip(trial.arms, results, strict=True)
    ]
    best = max(
        arms, key=lambda arm: (arm["role"] != "control", not trial.failure and arm["metrics"][goal].mean)
    )
    return {
        "number": trial.number,
        "status": "failed" if trial.failure else "completed",
        "reason": trial.failure,
        "window": trial.window,
        "start_ms": trial.start_ms,
        "end_ms": trial.end_ms,
        "fresh": trial.fresh == 1,
        "lap": trial.lap,
        "auctions": trial.auctions,
        "parameters": best["parameters"],
        "metrics": best["metrics"],
        "leader": trial.leader,
        "arms": arms,
    }
