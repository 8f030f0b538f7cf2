"""`gp` on a bidder that is already serving, through its admin API."""

import asyncio
import logging
import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from bidder.admin_client import AdminClient, BidderUnavailable
from bidder.bandits.steering import Steering, weighted
from bidder.plan import Campaign, Plan
from bidder.settings import TOKEN_VARIABLE
from exchange.openrtb.errors import InputError
from replay.games.settings import BanditSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
# Long enough for a bidder to restart.
_MAX_FAILED_POLLS = 120


async def steer_bidder(url: str, campaign_name: str | None, settings: BanditSettings) -> dict[str, Any]:
    if not os.environ.get(TOKEN_VARIABLE):
        raise InputError(f"{TOKEN_VARIABLE} is not set; set it to the bidder's admin token")
    admin = AdminClient(url, os.environ[TOKEN_VARIABLE])
    campaign = _find_campaign(await admin.plan(), campaign_name)
    ids = [creative.id for creative in campaign.creatives]

    from bidder.tuning.creative_weights import WeightSearch

    steering = Steering(campaign.name, WeightSearch(len(ids), settings.seed), settings.batch)
    log.info("Steering campaign %s, with new weights every %d wins.", campaign.name, settings.batch)
    for _ in range(0, settings.pulls, settings.batch):
        weights = steering.propose()
        steering.open_batch(await _push(admin, campaign.name, ids, weights), weights)
        await _until_batch_closes(admin, steering)
    best = steering.best()
    await _push(admin, campaign.name, ids, best)
    return {
        "campaign": campaign.name,
        "weights": dict(zip(ids, best, strict=True)),
        "batches": msgspec.to_builtins(steering.batches),
        "players": [{"name": "gp", "reward": sum(batch.clicks for batch in steering.batches)}],
    }


def _find_campaign(plan: Plan, name: str | None) -> Campaign:
    choosing = [campaign for campaign in plan.campaigns if len(campaign.creatives) > 1]
    if not choosing:
        raise InputError("no campaign of this bidder has several creatives; add some to its plan")
    found = [campaign for campaign in choosing if name in (None, campaign.name)]
    if len(found) != 1:
        raise InputError(f"pass --campaign with one of: {', '.join(campaign.name for campaign in choosing)}")
    return found[0]


async def _push(admin: AdminClient, name: str, ids: Sequence[str], weights: Sequence[float]) -> int:
    def reweighted(plan: Plan) -> Plan:
        old = next((campaign for campaign in plan.campaigns if campaign.name == name), None)
        if old is None or [creative.id for creative in old.creatives] != ids:
            raise InputError(f"the creatives of campaign {name} were changed meanwhile; start again")
        campaigns = tuple(weighted(old, weights) if each is old else each for each in plan.campaigns)
        return replace(plan, version=plan.version + 1, campaigns=campaigns)

    return await admin.change_plan(reweighted)


async def _until_batch_closes(admin: AdminClient, steering: Steering) -> None:
    failures = 0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            if steering.close_batch(await admin.totals()):
                return
            failures = 0
        except BidderUnavailable:
            failures += 1
            if failures == _MAX_FAILED_POLLS:
                raise
