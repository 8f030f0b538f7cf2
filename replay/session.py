"""Plays a market through a driver: keeps each seat's plan current, and keeps the records and the score."""

import time
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from bidder.ctr.model import Model
from bidder.plan import Campaign, Plan
from exchange.openrtb.money import UNLIMITED_NANOS, to_money, to_nanos
from replay.driver import Driver, Outcomes, Stretch
from replay.market import Market
from replay.records import Records
from replay.run_folder import RunFolder


class SeatScore(Struct):
    """One seat's results so far, by the exchange's count."""

    bids: int = 0
    wins: int = 0
    clicks: int = 0
    spend_nanos: int = 0
    expected_clicks: float = 0.0
    # By campaign, the budget of each day and of each window that was played. None is no limit.
    days: dict[str, dict[str, float | None]] = field(default_factory=dict)
    windows: dict[str, dict[str, float | None]] = field(default_factory=dict)

    @property
    def budget(self) -> float | None:
        limits = [min(_sum_nanos(self.days[name]), _sum_nanos(self.windows[name])) for name in self.days]
        return None if not limits or max(limits) >= UNLIMITED_NANOS else to_money(sum(limits))


def _sum_nanos(budgets: dict[str, float | None]) -> int:
    return sum(map(to_nanos, budgets.values()))


class Score(Struct):
    """All that a resumed run needs to go on counting."""

    seats: dict[str, SeatScore]
    auctions: int = 0
    seconds: float = 0.0
    # Each day played, with the traffic by hour that seats paced on. None is even pacing.
    days: dict[str, tuple[int, ...] | None] = field(default_factory=dict)
    laps: int = 1


class Session:
    def __init__(
        self, market: Market, driver: Driver, folder: RunFolder | None, score: Score | None = None
    ) -> None:
        """With a `score` that an earlier session stored, it goes on from there."""
        market.note_bids_far_above_prices()
        self.market = market
        self.driver = driver
        self.plans = dict(market.plans)
        self.score = score or Score({name: SeatScore() for name in market.seat_names})
        self.records = Records(market.seat_names, folder.records if folder else None)
        self.records.forget_from(self.score.auctions)
        self._applied: dict[str, tuple[Plan, Model | None]] = {}

    def set_campaign(self, seat: str, campaign: Campaign) -> None:
        """Replaces the seat's campaign of that name, from the next stretch on."""
        plan = self.plans[seat]
        campaigns = tuple(campaign if old.name == campaign.name else old for old in plan.campaigns)
        self.plans[seat] = replace(plan, campaigns=campaigns)

    def play(self, stretch: Stretch) -> Outcomes:
        for seat in self.plans:
            self._bring_up_to_date(seat, stretch)
        started = time.perf_counter()
        outcomes = self.driver.play(stretch)
        self.score.seconds += time.perf_counter() - started
        # An interrupted driver returns fewer auctions than it was given.
        if played := stretch.cut(0, len(outcomes.winners)):
            self._count(played, self.records.add(played, outcomes))
        return outcomes

    def summary(self) -> dict[str, Any]:
        score = self.score
        reused = [f"The log was reused: it was played {score.laps} times."] if score.laps > 1 else []
        return {
            "auctions": score.auctions,
            "seconds": score.seconds,
            "synthetic": self.market.log.synthetic,
            "notes": self.market.notes + reused,
            "days": list(score.days),
            "hourly": score.days,
            "seats": [self._seat_summary(name, seat) for name, seat in score.seats.items()],
        }

    def _bring_up_to_date(self, seat: str, stretch: Stretch) -> None:
        plan = replace(self.plans[seat], history=stretch.history)
        old_plan, old_model = self._applied.get(seat, (None, None))
        new_model = None if stretch.model is old_model else stretch.model
        if plan != old_plan or new_model:
            plan = self.plans[seat] = replace(plan, version=plan.version + 1)
            self.driver.apply(seat, plan, new_model)
            self._applied[seat] = plan, stretch.model

    def _count(self, stretch: Stretch, records: pl.DataFrame) -> None:
        score = self.score
        times_ms = stretch.table["time_ms"][0], stretch.table["time_ms"][-1]
        score.auctions += len(stretch)
        score.laps = max(score.laps, stretch.lap + 1)
        day = f"{datetime.fromtimestamp(times_ms[0] / 1000, UTC):%Y-%m-%d}"
        score.days[day] = stretch.history.hourly
        for position, (name, seat) in enumerate(score.seats.items()):
            rows = records.slice(position * len(stretch), len(stretch))
            seat.bids += rows["bid_micros"].count()
            seat.wins += int(rows["won"].sum())
            seat.clicks += int(rows["clicked"].sum())
            seat.spend_nanos += int(rows["paid_micros"].sum())
            won_pctr = rows["pctr"].filter(rows["won"]).fill_null(stretch.history.avg_ctr)
            seat.expected_clicks += float(won_pctr.sum())
            if name in self.plans:
                for campaign in self.plans[name].campaigns:
                    days = (_local_day(campaign, time_ms) for time_ms in times_ms)
                    seat.days.setdefault(campaign.name, {}).update(dict.fromkeys(days, campaign.budget))
                    seat.windows.setdefault(campaign.name, {}).update(_window_budget(campaign, *times_ms))
            else:
                seat.days.setdefault("", {})[day] = self.market.daily_budgets[name]
                seat.windows[""] = {"": None}

    def _seat_summary(self, name: str, seat: SeatScore) -> dict[str, Any]:
        campaigns = self.plans[name].campaigns if name in self.plans else ()
        strategies = dict.fromkeys(arm.strategy for campaign in campaigns for arm in campaign.arms)
        return {
            "name": name,
            "strategy": ", ".join(strategies) or None,
            "timezone": campaigns[0].timezone if campaigns else "UTC",
            "bids": seat.bids,
            "wins": seat.wins,
            "clicks": seat.clicks,
            "spend": to_money(seat.spend_nanos),
            "budget": seat.budget,
            "daily_budget": self.market.daily_budgets[name],
            "expected_clicks": seat.expected_clicks,
        }


def _window_budget(campaign: Campaign, first_ms: int, last_ms: int) -> dict[str, float | None]:
    """Only the day's budget limits auctions outside a window."""
    window = campaign.window
    inside = window and window.start_ms <= first_ms and last_ms < window.end_ms
    return {window.name: window.budget} if window and inside else {"": None}


def _local_day(campaign: Campaign, time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(campaign.timezone)).date().isoformat()
