"""Backtests of a day before the replay, from which the controller starts."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from bidder.plan import Arm, Campaign, Plan
from bidder.tuning.problem import Parameters
from bidder.tuning.state import Tally
from exchange.clearing import Rules
from replay.backtest.driver import Backtest
from replay.driver import Stretch


@dataclass(frozen=True)
class EarlierDay:
    stretch: Stretch
    campaign: Campaign
    seat: str
    rivals: Mapping[str, Plan]
    rules: Rules
    seed: int

    def backtest(self, parameters: Parameters) -> Tally:
        arm = Arm(strategy=self.campaign.arms[0].strategy, settings=parameters)
        plans = {**self.rivals, self.seat: Plan(campaigns=(replace(self.campaign, arms=(arm,)),))}
        plans = {name: replace(plan, history=self.stretch.history) for name, plan in plans.items()}
        driver = Backtest(plans, self.rules, self.seed)
        driver.play(self.stretch)
        return Tally.of(driver.totals(self.seat))
