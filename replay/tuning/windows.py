"""Windows of a replayed log, live or in the backtest. The log's clock stands still between them."""

import dataclasses
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bidder.admin_client import BidderUnavailable
from bidder.budget.pacing import days_between
from bidder.plan import Arm, Campaign, Window
from bidder.tuning.windows import Played, WindowFailed
from exchange.openrtb.money import MAX_BUDGET
from replay.session import Score, Session
from replay.tuning.traffic import Cut, Traffic

LEAST_SEEN_SHARE = 0.9


class Bookmark(Struct):
    position: int
    score: Score


@dataclasses.dataclass
class ReplayWindows:
    session: Session
    traffic: Traffic
    seat: str
    campaign: Campaign
    window_budget: float | None
    mean_day_auctions: float
    # Changes whenever one of the seat's workers is restarted.
    incarnation: Callable[[], int]

    def run(self, name: str, arms: Sequence[Arm], *, held_out: bool = False) -> Played:
        cut = self.traffic.confirmation_window() if held_out else self.traffic.next_window()
        window = Window(
            name=name,
            start_ms=cut.start_ms,
            end_ms=cut.end_ms,
            budget=self._budget(cut),
            auctions=cut.auctions if self.traffic.length.auctions else None,
        )
        session = self.session
        session.set_campaign(self.seat, replace(self.campaign, arms=tuple(arms), window=window))
        try:
            incarnation = self.incarnation()
            for piece in cut.pieces:
                # Skipped auctions leave no gap in the numbers.
                session.play(dataclasses.replace(piece.stretch, first_number=session.score.auctions))
            totals = [row for row in session.driver.totals(self.seat) if row.campaign == self.campaign.name]
            if self.incarnation() != incarnation:
                raise WindowFailed("the bidder was restarted in it")
        except BidderUnavailable as error:
            raise WindowFailed(str(error)) from error
        seen = sum(row.auctions for row in totals if row.window == name)
        if seen < LEAST_SEEN_SHARE * cut.auctions and self.campaign.targeting == Campaign().targeting:
            raise WindowFailed(f"the bidder saw only {seen:,} of its {cut.auctions:,} auctions")
        fresh = sum(len(piece.stretch) for piece in cut.pieces if piece.fresh) / cut.auctions
        return Played(name, cut.start_ms, cut.end_ms, totals, fresh, cut.pieces[-1].stretch.lap)

    def bookmark(self) -> Bookmark:
        return Bookmark(self.traffic.position, self.session.score)

    def _budget(self, cut: Cut) -> float | None:
        count = self.traffic.length.auctions
        if self.window_budget is not None:
            return self.window_budget * (cut.auctions / count if count else 1)
        if self.campaign.budget is None:
            return None
        if not count:
            hourly = cut.pieces[0].stretch.history.hourly
            return min(self.campaign.budget * days_between(hourly, cut.start_ms, cut.end_ms), MAX_BUDGET)
        # A busy day's windows must not ask for more than the day has, or the last one would starve.
        days = sum(len(each.stretch) / max(each.day_auctions, self.mean_day_auctions) for each in cut.pieces)
        return self.campaign.budget * days
