"""Which settings run in the next window, and with what share of its traffic and budget."""

import math
from statistics import NormalDist
from typing import NamedTuple

from bidder.tuning.beliefs import Beliefs
from bidder.tuning.problem import Parameters
from bidder.tuning.state import Estimate, Role

LEAST_SHARE = 0.03
# Every comparison across windows rests on the control, so it gets more.
LEAST_CONTROL_SHARE = 0.06
# A challenger gets a full, equal share if it is expected to improve on the leader by this much.
FULL_SHARE_GAIN = 0.1


class Entry(NamedTuple):
    role: Role
    parameters: Parameters
    share: float


def next_arms(beliefs: Beliefs) -> list[Entry]:
    """The control comes first. The leader gets whatever the challengers' promise does not call for."""
    problem = beliefs.problem
    if problem.arms == 1:
        return [Entry("challenger", beliefs.propose(1)[0], 1.0)]
    # Two arms leave no room for a leader beside the control and a challenger.
    leader = beliefs.leader if problem.arms > 2 else None
    standing = [problem.control]
    if leader and leader.parameters != problem.control:
        standing.append(leader.parameters)
    challengers: list[Parameters] = []
    for proposal in beliefs.propose(problem.arms - len(standing)):
        if proposal not in standing + challengers:
            challengers.append(proposal)

    equal = 1 / (len(standing) + len(challengers))
    shares = [equal] * len(challengers)
    if leader and challengers:
        gains = (
            expected_gain(each, leader.metrics[problem.goal]) for each in beliefs.predict_goal(challengers)
        )
        shares = [min(equal, max(LEAST_SHARE, equal * gain / FULL_SHARE_GAIN)) for gain in gains]
    entries = [Entry("challenger", *each) for each in zip(challengers, map(_rounded, shares), strict=True)]
    if len(standing) == 1:
        return [Entry("control", problem.control, _rest(entries)), *entries]
    control = Entry("control", problem.control, _rounded(min(equal, max([LEAST_CONTROL_SHARE, *shares]))))
    return [control, Entry("leader", standing[1], _rest([control, *entries])), *entries]


def expected_gain(challenger: Estimate, leader: Estimate) -> float:
    """The expected improvement, as a share of the leader's result."""
    if leader.mean <= 0:
        return math.inf
    ahead, sd = challenger.mean - leader.mean, math.hypot(challenger.sem, leader.sem)
    normal = NormalDist()
    return (ahead * normal.cdf(ahead / sd) + sd * normal.pdf(ahead / sd)) / leader.mean


def _rounded(share: float) -> float:
    return round(share, 3)


def _rest(entries: list[Entry]) -> float:
    return _rounded(1 - sum(entry.share for entry in entries))
