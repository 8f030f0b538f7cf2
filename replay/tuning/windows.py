"""Windows of a replayed log, live or in the backtest. The log's clock stands still between them."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from bidder.admin_client import BidderUnavailable
from bidder.budget.pacing import days_between
from bidder.plan import Arm, Campaign, Window
from bidder.tuning.windows import Played, WindowFailed
from exchange.openrtb.money import MAX_BUDGET
from replay.live.driver import LiveRun
from replay.live.reconciliation import Audit
from replay.logs.table import DayTotals
from replay.session import Score, Session
from replay.tuning.traffic import Cut, Traffic

LEAST_SEEN_SHARE = 0.9


class Bookmark(Struct):
    position: int
    score: Score
    log: dict[date, DayTotals]
    audits: dict[str, Audit]
    # Digests of the model and strategy files, by path.
    files: dict[str, str]


@dataclasses.dataclass
class ReplayWindows:
    session: Session
    traffic: Traffic
    seat: str
    campaign: Campaign
    window_budget: float | None
    mean_day_auctions: float
    # None in the backtest.
    live: LiveRun | None
    audits: dict[str, Audit]
    files: dict[str, str]

    def run(self, name: str, arms: Sequence[Arm], *, held_out: bool = False) -> Played:
        cut = self.traffic.confirmation_window() if held_out else self.traffic.next_window()
        window = Window(
            name=name,
            start_ms=cut.start_ms,
            end_ms=cut.end_ms,
            budget=self._budget(cut),
            auctions=cut.auctions if self.traffic.length.auctions else None,
            arms=tuple(arms),
        )
        session = self.session
        session.set_campaign(self.seat, replace(self.campaign, window=window))
        try:
            incarnations = self.live and self.live.incarnations()
            for piece in cut.pieces:
                # Skipped auctions leave no gap in the numbers.
                session.play(dataclasses.replace(piece.stretch, first_number=session.score.auctions))
            totals = [row for row in session.driver.totals(self.seat) if row.campaign == self.campaign.name]
            if self.live and self.live.incarnations() != incarnations:
                raise WindowFailed("a bidder was restarted in it")
        except BidderUnavailable as error:
            raise WindowFailed(str(error)) from error
        seen = sum(row.auctions for row in totals if row.window == name)
        if seen < LEAST_SEEN_SHARE * cut.auctions and self.campaign.targeting == Campaign().targeting:
            raise WindowFailed(f"the bidder saw only {seen:,} of its {cut.auctions:,} auctions")
        fresh = sum(len(piece.stretch) for piece in cut.pieces if piece.fresh) / cut.auctions
        size = None if self.window_budget is None else self._part_of_a_window(cut)
        return Played(name, cut.start_ms, cut.end_ms, totals, fresh, cut.pieces[-1].stretch.lap, size)

    def bookmark(self) -> Bookmark:
        if self.live:
            # The windows played must be saved even while a bidder is down.
            with suppress(BidderUnavailable):
                self.audits = self.live.audits()
        log = self.session.market.log.day_totals
        return Bookmark(self.traffic.position, self.session.score, log, self.audits, self.files)

    def _part_of_a_window(self, cut: Cut) -> float:
        return cut.auctions / (self.traffic.length.auctions or cut.auctions)

    def _budget(self, cut: Cut) -> float | None:
        if self.window_budget is not None:
            return self.window_budget * self._part_of_a_window(cut)
        if self.campaign.budget is None:
            return None
        if not self.traffic.length.auctions:
            hourly = cut.pieces[0].stretch.history.hourly
            return min(self.campaign.budget * days_between(hourly, cut.start_ms, cut.end_ms), MAX_BUDGET)
        # A busy day's windows must not ask for more than the day has, or the last one would starve.
        days = sum(len(each.stretch) / max(each.day_auctions, self.mean_day_auctions) for each in cut.pieces)
        return self.campaign.budget * days
