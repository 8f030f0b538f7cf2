"""Plays stretches of a log against seats' plans, with no HTTP, and with every notice arriving at once."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bidder.arms import ArmRunner, CampaignArms
from bidder.plan import Campaign, Plan, Targeting
from bidder.strategies.kernel import NO_PCTR
from bidder.totals import ArmTotals
from exchange.clearing import NO_WINNER, Rules
from exchange.openrtb.draws import stream_of
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_nanos
from replay.backtest import compiled, loop
from replay.driver import Outcomes, Stretch

if TYPE_CHECKING:
    from bidder.ctr.model import Model

# The plain loop copies this many rows at a time into Python's own numbers.
PLAIN_ROWS = 50_000


@dataclass
class Seat:
    plan: Plan
    arms: CampaignArms
    # By day, arm, version and window.
    tallies: dict[tuple[int, str, int, str], loop.Tally] = field(default_factory=dict)

    @property
    def day_left_nanos(self) -> int:
        spent = sum(tally.spend_nanos for key, tally in self.tallies.items() if key[0] == self.arms.day)
        return to_nanos(self.plan.campaigns[0].budget) - spent

    def tally_of(self, runner: ArmRunner) -> loop.Tally:
        key = self.arms.day, runner.name, self.plan.version, self.arms.window
        return self.tallies.setdefault(key, loop.Tally())


class Backtest:
    """Implements `replay.driver.Driver`."""

    def __init__(self, plans: Mapping[str, Plan], rules: Rules, seed: int) -> None:
        self.rules = rules
        self.terms = loop.Terms()
        self._seed = seed
        self._first_plans = dict(plans)
        self._seats: dict[str, Seat] = {}
        for name, plan in plans.items():
            _only_campaign(name, plan)

    def apply(self, seat: str, plan: Plan, model: "Model | None" = None) -> None:
        """A stretch comes with its pCTRs, so the model is not needed."""
        campaign = _only_campaign(seat, plan)
        if seat in self._seats:
            self._seats[seat].arms.replan(campaign, plan.history)
            self._seats[seat].plan = plan
        else:
            self._seats[seat] = Seat(plan, CampaignArms(campaign, plan.history, stream_of(self._seed, seat)))
        strategies = [pricer.strategy for pricer in self._seats[seat].arms.pricers.values()]
        if all(strategy.compilable for strategy in strategies):
            compiled.warm_up(strategies)

    def play(self, stretch: Stretch) -> Outcomes:
        log = self.auctions_of(stretch)
        self.play_rows(log, stretch.first_number, 0, len(stretch))
        clicked = log.would_click & (log.winners != NO_WINNER)
        return Outcomes(log.bids_micros, log.winners, log.paid_micros, clicked)

    def totals(self, seat: str) -> list[ArmTotals]:
        if seat not in self._seats:
            return []
        campaign = self._seats[seat].plan.campaigns[0].name
        return [
            ArmTotals(day=day, campaign=campaign, arm=arm, version=version, window=window, **asdict(tally))
            for (day, arm, version, window), tally in self._seats[seat].tallies.items()
        ]

    def auctions_of(self, stretch: Stretch) -> loop.Auctions:
        table, rows = stretch.table, len(stretch)
        would_click = table["click_threshold"] < 1 if "click_threshold" in table.columns else table["clicked"]
        return loop.Auctions(
            column_of(table["time_ms"], np.int64),
            column_of(np.full(rows, NO_PCTR) if stretch.pctr is None else stretch.pctr, np.float64),
            column_of(table["floor_micros"], np.int64),
            column_of(table["price_micros"], np.int64),
            column_of(would_click, np.bool_),
            bids_micros=np.empty((rows, len(self._first_plans)), np.int64),
            winners=np.empty(rows, np.int16),
            paid_micros=np.empty(rows, np.int64),
        )

    def play_rows(self, log: loop.Auctions, first_number: int, start: int, stop: int) -> None:
        """Cuts the rows wherever a seat's day or window changes, and plays each piece."""
        for name, plan in self._first_plans.items():
            if name not in self._seats:
                self.apply(name, plan)
        seats = [self._seats[name] for name in self._first_plans]
        while start < stop:
            for seat in seats:
                seat.arms.roll(int(log.time_ms[start]))
            players = _players(seats)
            until_ms = min(seat.arms.until_ms for seat in seats)
            end = min(stop, int(np.searchsorted(log.time_ms, until_ms)))
            plain = not all(runner.pricer.strategy.compilable for runner in players.strategies)
            if plain:
                end = min(end, start + PLAIN_ROWS)
            piece = loop.Auctions(*(column[start:end] for column in log))
            play = _play_plain if plain else _play_compiled
            faulty_arm = play(piece, first_number + start, players, self.rules, self.terms)
            if faulty_arm != loop.NO_FAULT:
                runner = players.strategies[faulty_arm]
                raise InputError(f"auction {runner.state.number}: {runner.fault}")
            start = end


def _play_plain(log: loop.Auctions, first_number: int, players: loop.Players, *rules: Any) -> int:
    """The inputs become lists, since arithmetic on numpy's scalars is slow and differs from Python's."""
    columns = [column if column.flags.writeable else column.tolist() for column in log]
    return loop.play_auctions(loop.Auctions(*columns), first_number, players, *rules)


def _play_compiled(log: loop.Auctions, first_number: int, players: loop.Players, *rules: Any) -> int:
    faulty_arm = compiled.play_auctions(log, first_number, players, *rules)
    if faulty_arm != loop.NO_FAULT:
        # Compiled code cannot say what went wrong, so the same call is made again in Python.
        runner = players.strategies[faulty_arm]
        runner.fault = f"strategy {runner.pricer.strategy.name} failed when compiled; try it without numba"
        runner.ask(runner.state.pctr)
    return faulty_arm


def _players(seats: list[Seat]) -> loop.Players:
    runners = [runner for seat in seats for runner in seat.arms.runners]
    return loop.Players(
        first_arm=[0, *accumulate(len(seat.arms.runners) for seat in seats[:-1])],
        split_stream=[seat.arms.split_stream for seat in seats],
        day_left_nanos=[seat.day_left_nanos for seat in seats],
        chosen_arm=[0] * len(seats),
        bid_micros=[0] * len(seats),
        bounds=[bound for seat in seats for bound in seat.arms.bounds],
        strategies=runners,
        states=[runner.state for runner in runners],
        tallies=[seat.tally_of(runner) for seat in seats for runner in seat.arms.runners],
    )


def column_of(values: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Contiguous and read-only, as the compiled loop's signature says."""
    column = np.ascontiguousarray(values, dtype).view()
    column.flags.writeable = False
    return column


def _only_campaign(seat: str, plan: Plan) -> Campaign:
    """Choosing among campaigns and creatives takes the whole request, which only a live bidder has."""
    campaign, *others = plan.campaigns
    if (
        others
        or campaign.targeting != Targeting()
        or all(each.width or each.height for each in campaign.creatives)
    ):
        raise InputError(
            f"seat {seat!r} has several campaigns, targeting or only sized creatives; use `bidlab run`"
        )
    return campaign
