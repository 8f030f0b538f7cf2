"""Says how far the result of a tuning run can be trusted."""

import math
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from bidder.tuning.beliefs import Beliefs
from bidder.tuning.estimates import Estimator
from bidder.tuning.limits import excess
from bidder.tuning.state import Candidate, Estimate, State, Trial

# Fewer clicks than this cannot even fix the CTR to within a quarter, let alone check the proxy.
ENOUGH_EVENTS = 60
Z_95 = 1.96

Status = Literal["confirmed", "unconfirmed", "worse", "thin", "infeasible", "frontier", "empty"]


class Verdict(Struct, frozen=True):
    status: Status
    text: str


class Interval(Struct, frozen=True):
    """A gain over the control with its 95% interval, where 0.05 is 5%."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.1%} (95% interval {self.low:+.1%} to {self.high:+.1%})"


def confirmed_lift(confirmation: Trial, estimator: Estimator, metric: str) -> Interval | None:
    """None if either arm had nothing to compare."""
    control, best = (arm[metric] for arm in estimator.arms(confirmation))
    if control.mean <= 0 or best.mean <= 0:
        return None
    doubt = _proxy_doubt(confirmation, estimator) if metric == "clicks" and estimator.uses_proxy else 0.0
    reach = math.exp(Z_95 * math.hypot(_relative(control), _relative(best), doubt))
    ratio = best.mean / control.mean
    return Interval(ratio - 1, ratio / reach - 1, ratio * reach - 1)


def _relative(estimate: Estimate) -> float:
    # Capped, so that a result of almost nothing gives a wide interval rather than an overflow.
    return min(estimate.sem / estimate.mean, 10.0)


def _proxy_doubt(confirmation: Trial, estimator: Estimator) -> float:
    """How far the gain would move if the pCTR model deserved one standard deviation less trust."""
    proxy = estimator.proxy
    wary = replace(proxy, trust=min(1.0, max(0.0, proxy.trust - proxy.trust_sd)))
    control, best = (wary.clicks(arm.tally) / proxy.clicks(arm.tally) for arm in confirmation.arms)
    return abs(math.log(best / control))


def judge(state: State, beliefs: Beliefs) -> Verdict:
    goal = state.problem.goal
    if not state.completed:
        return Verdict("empty", "No window was completed, so there is no result.")
    tallies = [(trial.fresh, arm.tally) for trial in state.completed for arm in trial.arms]
    events = round(
        sum(fresh * (tally.clicks if goal == "clicks" else tally.wins) for fresh, tally in tallies)
    )
    if events < ENOUGH_EVENTS:
        return Verdict(
            "thin",
            f"The evidence is too thin to pick a winner: it takes {ENOUGH_EVENTS} {goal}, and the seat had "
            f"{events} on traffic that was not repeated. Tune on more traffic.",
        )
    if state.problem.frontier:
        return _judge_frontier(beliefs.frontier(), goal, beliefs.estimator)
    if not beliefs.leader:
        return Verdict("empty", "No setting within the search ranges has a result yet.")
    return _judge_best(state, beliefs.leader, beliefs.estimator)


def _unit(goal: str, estimator: Estimator) -> str:
    return "expected clicks" if goal == "clicks" and estimator.uses_proxy else goal


def _judge_frontier(frontier: list[Candidate], goal: str, estimator: Estimator) -> Verdict:
    if not frontier:
        return Verdict("empty", "The frontier is empty: no setting kept to the constraints. Loosen them.")
    ends = (frontier[0].metrics, frontier[-1].metrics)
    low, high = (
        f"{end[goal].mean:,.1f} {_unit(goal, estimator)} for {end['spend'].mean:,.2f}" for end in ends
    )
    return Verdict("frontier", f"The frontier has {len(frontier)} settings, from {low} to {high} a window.")


def _judge_best(state: State, best: Candidate, estimator: Estimator) -> Verdict:
    problem, confirmation = state.problem, state.confirmation
    measured = [best.metrics] + (estimator.arms(confirmation)[1:] if confirmation else [])
    for limit in problem.limits:
        # The first chose the setting. The second is one noisy window, so it has the benefit of the doubt.
        overs = (excess(limit, metrics) for metrics in measured)
        if any(over.mean > slack * over.sem for over, slack in zip(overs, (0, Z_95), strict=False)):
            return Verdict(
                "infeasible", f"Even the best setting found breaks {limit}. Loosen that constraint."
            )
    if best.parameters == problem.control:
        return Verdict("unconfirmed", "No setting did better than the seat's own, so keep that.")
    if not confirmation:
        return Verdict("unconfirmed", "The run stopped before the best setting was confirmed.")
    return _judge_confirmation(state, confirmation, estimator)


def _judge_confirmation(state: State, confirmation: Trial, estimator: Estimator) -> Verdict:
    goal = state.problem.goal
    gain = confirmed_lift(confirmation, estimator, goal)
    seen = confirmed_lift(confirmation, estimator, "observed_clicks") if goal == "clicks" else None
    control, best = estimator.arms(confirmation)
    unit = _unit(goal, estimator)
    result = (
        f"{best[goal].mean:,.1f} {unit} a window against {control[goal].mean:,.1f} for the seat's own setting"
    )
    if gain:
        result += f", {gain}"
    if unit != goal:
        own_clicks, best_clicks = (arm.tally.clicks for arm in confirmation.arms)
        result += f". Real clicks, on half of the traffic each, were {best_clicks:,} against {own_clicks:,}"
    if confirmation.fresh < 1:
        return Verdict(
            "unconfirmed", f"Not confirmed, as no unused traffic was left. On repeated traffic: {result}."
        )
    broken = [
        limit for limit in state.problem.limits if (over := excess(limit, control)).mean > Z_95 * over.sem
    ]
    if broken:
        return Verdict("confirmed", f"Confirmed on new traffic: {result}. The seat's own breaks {broken[0]}.")
    if seen and seen.high < 0:
        return Verdict("worse", f"Keep the seat's own setting. On new traffic, real clicks were {seen}.")
    if gain and gain.high < 0:
        return Verdict("worse", f"Keep the seat's own setting. On new traffic the best found had {result}.")
    if best[goal].mean - control[goal].mean > Z_95 * math.hypot(best[goal].sem, control[goal].sem) and (
        gain is None or gain.low > 0
    ):
        return Verdict("confirmed", f"Confirmed on new traffic: {result}.")
    return Verdict("unconfirmed", f"No clear gain on new traffic: {result}.")
