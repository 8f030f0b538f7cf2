"""A scenario's backtest, from the market to the summary."""

from collections.abc import Callable
from typing import Any

from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_money
from replay.backtest.driver import Backtest
from replay.backtest.protocols import ProtocolBacktest, episodes_of
from replay.market import Market
from replay.records import Records
from replay.run_folder import RunFolder
from replay.scenario import Scenario
from replay.session import Session


def offline_market(scenario: Scenario) -> Market:
    for seat in scenario.seats:
        if seat.foreign:
            raise InputError(f"seat {seat.name!r} is a URL, which only `bidlab run` can ask for bids")
        if seat.campaigns and scenario.protocol:
            raise InputError(f"seat {seat.name!r} has campaigns; a protocol takes a strategy and a budget")
    if scenario.creative_appeal:
        raise InputError("a backtest does not choose creatives; replay creative_appeal with `bidlab run`")
    if scenario.protocol and (scenario.auction != "second-price" or scenario.laps > 1):
        raise InputError(
            "the published protocols play a log once at the logged price; leave out auction and laps"
        )
    return Market(scenario)


class WholeRun:
    """Everything that can be refused is refused on creation, before a run's folder is made."""

    def __init__(self, scenario: Scenario) -> None:
        self.market = market = offline_market(scenario)
        self._episodes = None
        if scenario.protocol is None:
            self._driver = Backtest(market.plans, market.rules, scenario.seed)
            return
        self._episodes = episodes_of(
            scenario.protocol,
            scenario.seats[0].budget or 0,
            market.past.history_for(market.days[0]),
            market.auctions,
            sum(market.log.totals(day).price_micros for day in market.days),
        )
        self._driver = ProtocolBacktest(market.plans, self._episodes, scenario.seed)

    def play(
        self, folder: RunFolder | None, progress: Callable[[float], None] = lambda auctions: None
    ) -> tuple[dict[str, Any], Records]:
        session = Session(self.market, self._driver, folder)
        for stretch in self.market.stretches(self.market.scenario.laps):
            session.play(stretch)
            progress(session.score.auctions)
            # Otherwise two days are in memory while the next one loads.
            del stretch
        summary = session.summary()
        summary["protocol"] = self.market.scenario.protocol
        if self._episodes:
            budget = to_money(self._episodes.budget_over(self.market.auctions))
            summary["seats"][0].update(budget=budget, daily_budget=None)
        return summary, session.records
