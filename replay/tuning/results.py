"""What a finished tuning leaves in its folder, beside the summary."""

from typing import Any

import msgspec
from msgspec.structs import replace

from bidder.files import replacing
from bidder.plan import Arm, Campaign, Plan
from bidder.tuning.controller import Controller
from bidder.tuning.summary import summarize
from replay.run_folder import RunFolder


def store_results(
    controller: Controller, folder: RunFolder, plan: Plan, campaign: Campaign
) -> dict[str, Any]:
    """Writes Ax's experiment, and `plan` with the recommended setting in `campaign`. Returns the summary."""
    beliefs, summary = controller.beliefs, summarize(controller)
    if beliefs.surrogate:
        beliefs.surrogate.save(folder.path / "ax.json")
    if not summary["recommended"]:
        return summary | {"recommendation": None}
    arm = Arm(strategy=beliefs.problem.strategy, settings=summary["recommended"])
    tuned = replace(campaign, arms=(arm,), window=None)
    campaigns = tuple(tuned if each.name == tuned.name else each for each in plan.campaigns)
    content = msgspec.json.encode(replace(plan, version=0, campaigns=campaigns))
    file = folder.path / "plan.json"
    with replacing(file) as partial:
        partial.write_bytes(msgspec.json.format(content) + b"\n")
    return summary | {"recommendation": str(file)}
