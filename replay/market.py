"""Turns a scenario into days to play and plans to play them with.

A day is played with a model and averages of earlier days only, on every lap.
"""

import logging
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from bidder.ctr.batch import LOG_COLUMNS, TEXT_FIELDS, predict
from bidder.ctr.model import Model
from bidder.history import History
from bidder.plan import Arm, Campaign, Plan
from bidder.strategies.registry import find_strategy
from bidder.strategies.strategy import Strategy
from exchange.clearing import Rules
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.draws import stream_of
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_money
from replay.driver import Stretch
from replay.history import hourly_spend
from replay.logs.log import Log, open_log
from replay.logs.table import SCHEMA
from replay.past import Past
from replay.scenario import Scenario, Seat, daily_budget

AUCTION_COLUMNS = ("time_ms", "price_micros", "floor_micros", "clicked", "pctr", "true_ctr")
# A default bid of this many mean prices was meant for another market.
OUTSIZED_BID = 10

logger = logging.getLogger(__name__)


class Market:
    def __init__(self, scenario: Scenario, *, requests: bool = False) -> None:
        """With `requests`, stretches have all that goes into a bid request."""
        if not scenario.log:
            raise InputError("name a LOG, or set `log` in the scenario; `bidlab data generate` makes one")
        self.scenario = scenario
        self.notes: list[str] = []
        self.seat_names = [seat.name for seat in scenario.seats]
        self.rules = Rules(
            first_price=scenario.auction == "first-price", tie_stream=stream_of(scenario.seed, "ties")
        )
        self._requests = requests
        own_seats = [seat for seat in scenario.seats if not seat.foreign]
        strategies = _checked_strategies(own_seats)
        needs_pctr = any(strategy.needs_pctr for strategy in strategies)
        # It takes scoring one more day, so it is worked out only for the strategy that reads it.
        self._plans_by_price = any(strategy.name == "dual" for strategy in strategies)

        self.log = open_log(scenario.log, advertiser=scenario.advertiser, columns=scenario.columns or None)
        self._check_log(needs_pctr)
        self._given_model = Model.load(Path(scenario.model)) if scenario.model else None
        self._trains = needs_pctr and not (self.log.has_pctr or self._given_model)
        self.past = Past(scenario, self.log)
        self.days = self._days_to_replay()
        self._note_days_known_to_the_model()
        self._note_use_of_history()

        totals = [self.log.totals(day) for day in self.days]
        self.auctions = sum(day.rows for day in totals)
        self.mean_spend = to_money(sum(day.price_micros for day in totals)) / len(totals)
        self.plans = {seat.name: Plan(campaigns=self._campaigns(seat)) for seat in own_seats}
        self.daily_budgets = {seat.name: self._seat_budget(seat) for seat in scenario.seats}

    def stretches(self, laps: int | None = 1) -> Iterator[Stretch]:
        """A stretch per day. With `laps` of None it never ends."""
        lap_ms = ((self.days[-1] - self.days[0]).days + 1) * DAY_MS
        number = 0
        for lap in count() if laps is None else range(laps):
            for day in self.days:
                yield self._stretch(day, number, lap, lap * lap_ms)
                number += self.log.totals(day).rows

    def history_stretches(self) -> Iterator[Stretch]:
        """The days before the replay, as seats would see them on its first day, to pick settings on."""
        first = self.days[0]
        model = self._model_for(first)
        history = self._history_for(first, model)
        for log, day in self._scorable_days_before(first, model):
            table = log.day(day, self._columns(model))
            forecast = replace(history, auctions_per_day=table.height)
            yield Stretch(0, table, self._pctr(table, model), model, forecast)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            logger.info(text)

    def note_bids_far_above_prices(self) -> None:
        mean_price = 1000 * self.mean_spend * len(self.days) / self.auctions
        for seat, plan in self.plans.items():
            for arm in (arm for campaign in plan.campaigns for arm in campaign.arms):
                strategy = find_strategy(arm.strategy)
                for name, parameter in strategy.parameters.items():
                    if (
                        parameter.is_price
                        and name not in arm.settings
                        and parameter.default > OUTSIZED_BID * mean_price
                    ):
                        self.note(
                            f"{seat} has the default {name} of {parameter.default:g}, and the mean price"
                            f" is {mean_price:.3g}. Lower it with --set, or use --strategy dual."
                        )

    def _check_log(self, needs_pctr: bool) -> None:
        scenario, log = self.scenario, self.log
        if not log.has_prices:
            raise InputError(f"a {log.layout} log has no prices to replay; it can drive `bidlab load`")
        if scenario.model and not log.has_features:
            raise InputError(f"a {log.layout} log has no features for a model to score; leave out --model")
        if needs_pctr and not (log.has_features or log.has_pctr):
            raise InputError("the log has neither features nor a pCTR; map them, or use --strategy const")
        if scenario.creative_appeal and not log.has_truth:
            raise InputError("creative_appeal needs a synthetic log, since a real one has no true CTR")
        if log.synthetic:
            self.note("The log is synthetic.")

    def _days_to_replay(self) -> list[date]:
        days = self.log.days
        if not self._trains or self.past.can_train_for(days[0]):
            return days
        if len(days) == 1:
            raise InputError(
                "the log has one day, and a model needs the rows of earlier ones, not only their totals;"
                " pass --history EARLIER_LOG, --model MODEL or --strategy const"
            )
        self.note(f"{days[0]} is history for the first model, and is not replayed.")
        return days[1:]

    def _note_days_known_to_the_model(self) -> None:
        model = self._given_model
        if model and self.log.dated and model.synthetic == self.log.synthetic:
            known = sorted(set(model.content.days).intersection(self.days))
            if known:
                self.note(
                    f"The model learned from {len(known)} of the replayed days, up to {known[-1]}, so it"
                    " knows their clicks and they flatter it. Replay later days, or leave out --model."
                )
            elif (latest := max(model.content.days, default=self.days[0])) > self.days[0]:
                self.note(f"The model learned from days up to {latest}, which a real bidder could not have.")

    def _note_use_of_history(self) -> None:
        first, given = self.log.days[0], self.past.earlier_log
        if given and not self.past.days_before(first, replayed=False):
            self.note(f"The history has no day before {first}, so the log's first day goes without it.")
        elif given and given.dated and self.log.dated:
            # A shell hands all but the first match of a pattern to the log.
            logger.info("The history starts on %s, and the log on %s.", given.days[0], first)

    def _campaigns(self, seat: Seat) -> tuple[Campaign, ...]:
        return seat.campaigns or (
            Campaign(
                budget=self._seat_budget(seat),
                arms=(_only_arm(seat),),
                creatives=seat.creatives,
                creative_policy=seat.creative_policy,
            ),
        )

    def _seat_budget(self, seat: Seat) -> float | None:
        if seat.campaigns:
            budgets = [campaign.budget for campaign in seat.campaigns]
            return None if None in budgets else sum(filter(None, budgets))
        return None if seat.budget is None else daily_budget(seat.budget, self.mean_spend)

    def _stretch(self, day: date, first_number: int, lap: int, shift_ms: int) -> Stretch:
        model = self._model_for(day)
        history = self._history_for(day, model)
        table = self.log.day(day, self._columns(model)).with_columns(pl.col("time_ms") + shift_ms)
        pctr = self._pctr(table, model)
        if model:
            self._note_missing_features(table, model)
            # Otherwise requests would carry the log's pCTR, which bidders prefer to their model.
            table = table.with_columns(pctr=pl.lit(None, pl.Float64))
        if self.scenario.creative_appeal:
            luck = np.random.default_rng([self.scenario.seed, first_number]).random(table.height)
            table = table.with_columns(click_threshold=pl.Series(luck) / pl.col("true_ctr"))
        return Stretch(first_number, table, pctr, model, history, lap)

    def _note_missing_features(self, table: pl.DataFrame, model: Model) -> None:
        learned = {each.field for each in model.features if model.content.codes[each.name]}
        empty = [name for name in TEXT_FIELDS if name in learned and table[name].null_count() == len(table)]
        if empty:
            self.note(f"The model learned from {', '.join(empty)}, which a replayed day lacks.")

    def _history_for(self, day: date, model: Model | None) -> History:
        history = self.past.history_for(day)
        if model:
            history = history.beside_model(model.avg_ctr)
        paces = any(self.daily_budgets[seat] for seat in self.plans)
        if paces and history.traffic_is_exact and self.scenario.traffic == "history":
            self.note(
                "With no whole earlier day to forecast from, seats are told the day's number of auctions."
            )
        if self._plans_by_price and history.hourly and (earlier := self._scorable_days_before(day, model)):
            log, latest = self.past.latest_whole(earlier)
            table = log.day(latest, self._columns(model))
            if log.dated and (pctr := self._pctr(table, model)) is not None:
                return replace(history, hourly_spend=hourly_spend(table, pctr))
        return history

    def _scorable_days_before(self, day: date, model: Model | None) -> list[tuple[Log, date]]:
        return [
            (log, earlier)
            for log, earlier in self.past.days_before(day)
            if log.has_prices and (log.has_features if model else log.has_pctr == self.log.has_pctr)
        ]

    def _model_for(self, day: date) -> Model | None:
        return self.past.model_for(day) if self._trains else self._given_model

    def _columns(self, model: Model | None) -> list[str]:
        if self._requests:
            return list(SCHEMA)
        return list(dict.fromkeys((*AUCTION_COLUMNS, *(LOG_COLUMNS if model else ()))))

    def _pctr(self, table: pl.DataFrame, model: Model | None) -> NDArray[np.float64] | None:
        if model:
            return predict(model, table)
        return table["pctr"].to_numpy() if self.log.has_pctr else None


def _only_arm(seat: Seat) -> Arm:
    return Arm(strategy=str(seat.strategy), settings=seat.settings)


def _checked_strategies(seats: Sequence[Seat]) -> list[Strategy]:
    """Refuses wrong settings before any log is read."""
    strategies = []
    for seat in seats:
        for arm in [arm for campaign in seat.campaigns for arm in campaign.all_arms] or [_only_arm(seat)]:
            strategies.append(find_strategy(arm.strategy))
            strategies[-1].resolve(arm.settings)
    return strategies
