"""What a finished tuning leaves in its folder, beside the summary."""

from typing import Any

import msgspec
from msgspec.structs import replace

from bidder.plan import Arm, Campaign, Plan
from bidder.tuning.controller import Controller
from bidder.tuning.summary import summarize
from replay.run_folder import RunFolder


def store_results(
    controller: Controller, folder: RunFolder, plan: Plan, campaign: Campaign
) -> dict[str, Any]:
    """Writes Ax's experiment, and `plan` with the best setting in `campaign`. Returns the summary."""
    beliefs = controller.beliefs
    if beliefs.surrogate:
        beliefs.surrogate.save(folder.path / "ax.json")
    recommendation = None
    if beliefs.leader:
        arm = Arm(strategy=beliefs.problem.strategy, settings=beliefs.leader.parameters)
        tuned = replace(campaign, arms=(arm,), window=None)
        campaigns = tuple(tuned if each.name == tuned.name else each for each in plan.campaigns)
        recommendation = folder.path / "plan.json"
        content = msgspec.json.encode(replace(plan, version=0, campaigns=campaigns))
        recommendation.write_bytes(msgspec.json.format(content) + b"\n")
    return summarize(controller) | {"recommendation": recommendation and str(recommendation)}
