"""Creatives on real bidder processes. Only `good` is ever clicked, so clicks show what was chosen."""

import asyncio
import json
from itertools import count

import pytest

from bidder.admin_client import AdminClient
from bidder.launch import start_bidder
from bidder.plan import Arm, Campaign, Creative, Plan
from bidder.settings import TOKEN_VARIABLE, BidderSettings
from exchange.auction import Exchange
from exchange.endpoint import Endpoint
from exchange.faults import Faults
from exchange.lot import Lot
from replay.games.settings import BanditSettings
from replay.games.steered_bidder import steer_bidder

CAMPAIGN = Campaign(
    budget=None,
    arms=(Arm(strategy="const", settings={"price": 10}),),
    creatives=(Creative(id="dull"), Creative(id="good"), Creative(id="worse")),
)
NUMBERS = count()


async def click_share(bidder, auctions, faults=None):
    def lot(number):
        body = {"id": str(number), "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}]}
        return Lot(number, 0, str(number), json.dumps(body).encode(), 0, 1_000_000, 0.5)

    seats = {"seat": Endpoint(url=tuple(bidder.bid_urls), pipelining=True)}
    appeal = {"dull": 0, "worse": 0}
    async with Exchange(seats, tmax_ms=None, creative_appeal=appeal, faults=faults) as exchange:
        await exchange.play([lot(next(NUMBERS)) for _ in range(auctions)], in_flight=8)
    return exchange.books["seat"].clicks / exchange.books["seat"].wins


async def test_what_one_worker_learned_from_late_clicks_outlives_a_restart_and_reaches_others(tmp_path):
    bank = str(tmp_path / "bank.sqlite")
    with start_bidder(BidderSettings(plan=Plan(campaigns=(CAMPAIGN,)), bank=bank)) as bidder:
        assert await click_share(bidder, 100, Faults(delay=1.0)) < 0.6
    with start_bidder(BidderSettings(bank=bank, workers=2)) as bidder:
        assert await click_share(bidder, 100) > 0.95


async def test_gp_leaves_its_best_weights_in_a_serving_bidder(monkeypatch):
    with start_bidder(BidderSettings(plan=Plan(campaigns=(CAMPAIGN,)))) as bidder:
        monkeypatch.setenv(TOKEN_VARIABLE, bidder.token)
        steering = asyncio.create_task(
            steer_bidder(bidder.admin_url, None, BanditSettings(pulls=500, batch=100))
        )
        async with asyncio.timeout(200):
            while not steering.done():
                await click_share(bidder, 50)
                await asyncio.sleep(0.05)
        [campaign] = (await AdminClient(bidder.admin_url, bidder.token).plan()).campaigns
        assert {creative.id: creative.weight for creative in campaign.creatives} == steering.result()[
            "weights"
        ]
        assert await click_share(bidder, 300) > 0.9


@pytest.mark.parametrize("policy", ["thompson", "gp"])
def test_a_replay_beats_the_even_split(bidlab, synthetic_log, policy):
    (bidlab.folder / "scenario.toml").write_text(f"""
        strategy = "const"
        settings = {{ price = 300 }}
        budget = "none"
        creative_appeal = {{ dull = 0, good = 100, worse = 0 }}
        [[seat]]
        name = "learner"
        creatives = [{{ id = "dull" }}, {{ id = "good" }}, {{ id = "worse" }}]
        creative_policy = "{policy}"
    """)
    one_day = sorted(synthetic_log.glob("imp*"))[0]
    [seat] = bidlab.json("run", one_day, "--scenario", "scenario.toml")["seats"]
    # `good` has a CTR near 8%, and an even split a third of that.
    assert seat["clicks"] / seat["wins"] > 0.05
