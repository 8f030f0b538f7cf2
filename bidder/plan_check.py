"""What a plan must satisfy beyond the types and ranges of its fields."""

from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from bidder.arms import CampaignArms
from bidder.plan import Plan, read_budgets
from bidder.strategies.registry import names_a_file
from bidder.targeting import check_domain
from exchange.openrtb.errors import InputError


def check_plan(plan: Plan) -> None:
    """This loads the plan's strategies, and so runs any files that they name."""
    _check_unique("the plan has two campaigns", (campaign.name for campaign in plan.campaigns))
    for campaign in plan.campaigns:
        _check_unique(
            f"campaign {campaign.name!r} has two creatives", (each.id for each in campaign.creatives)
        )
        for creative in campaign.creatives:
            if (creative.width is None) != (creative.height is None):
                raise InputError(
                    f"creative {creative.id!r} has only one of width and height; give both or none"
                )
        for entry in campaign.targeting.domains | campaign.targeting.blocked_domains:
            check_domain(entry)
        CampaignArms(campaign, plan.history, stream=0)


def decode_plan(data: object, source: str) -> Plan:
    if isinstance(data, dict) and isinstance(campaigns := data.get("campaigns", [{}]), list):
        data = data | {"campaigns": read_budgets(campaigns)}
    try:
        return msgspec.convert(data, Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {error}") from None


def read_plan(path: str) -> Plan:
    """From a JSON file, or else from TOML."""
    try:
        data = Path(path).read_text(encoding="utf-8-sig")
        fields = msgspec.json.decode(data) if path.lower().endswith(".json") else msgspec.toml.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a plan in TOML or JSON: {error}") from None
    return decode_plan(fields, path)


def strategy_files(plan: Plan) -> set[str]:
    names = (arm.strategy for campaign in plan.campaigns for arm in campaign.all_arms)
    return set(filter(names_a_file, names))


def check_files(plan: Plan, allowed: Collection[str]) -> None:
    """Whoever may change the plan may not thereby run code."""
    for name in strategy_files(plan).difference(allowed):
        raise InputError(
            f"the plan's strategy {name!r} is a file that was not named at start-up;"
            " name it with --allow-strategy, or start with another --strategy"
        )


def _check_unique(complaint: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"{complaint} named {name!r}; rename one")
        seen.add(name)
