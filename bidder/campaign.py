"""A campaign as one worker runs it: its arms, creatives and money for the present day and window."""

from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from bidder import eligibility
from bidder.arms import ArmRunner, CampaignArms, Delta
from bidder.bandits.creatives import CreativeChooser
from bidder.budget.holds import Book, Stake
from bidder.budget.ledger import Ledger, creatives_topic
from bidder.budget.purse import Purse
from bidder.budget.reports import Account, Tally, Topics, sum_by_name
from bidder.plan import Campaign, Plan, Targeting
from bidder.status import ArmView, CampaignView
from bidder.targeting import Aim
from exchange.openrtb.clock import DAY_MS
from exchange.openrtb.money import UNLIMITED_NANOS, to_money, to_nanos
from exchange.openrtb.request import Banner, BidRequest, Imp

# Tomorrow's first lease is fetched this long before midnight.
_LEASE_AHEAD_MS = 30_000
_BIDS_PER_CREATIVE_UPDATE = 256
_MAX_REMEMBERED_SIZES = 1024


class LiveCampaign:
    def __init__(
        self,
        campaign: Campaign,
        plan: Plan,
        stream: int,
        ledger: Ledger,
        part: tuple[int, int],
        on_new_period: Callable[[], None],
    ) -> None:
        """`part` is which of how many equal parts of a window's budget this worker draws on."""
        self.name = campaign.name
        self.arms = CampaignArms(campaign, plan.history, stream)
        self.books: dict[ArmRunner, Book] = {}
        # The day's, and then the window's if that has a budget.
        self.purses: tuple[Purse, ...] = (Purse(self.name, -1, 0),)
        self.utc_offset_ms = 0
        self._ledger = ledger
        self._part, self._parts = part
        self._on_new_period = on_new_period
        self._period_topic = ""
        # The other workers' part of each topic, as far as the arms have taken it in.
        self._absorbed: Topics = {}
        self._bids = 0
        self.replan(campaign, plan)

    def replan(self, campaign: Campaign, plan: Plan) -> None:
        self.arms.replan(campaign, plan.history)
        self.settings, self._version = campaign, plan.version
        self.aim = None if campaign.targeting == Targeting() else Aim(campaign.targeting)
        self._zone = ZoneInfo(campaign.timezone)
        is_sized = any(creative.width for creative in campaign.creatives)
        self._fitting_any_size = None if is_sized else tuple(range(len(campaign.creatives)))
        self._fitting: dict[tuple[int | None, int | None], tuple[int, ...]] = {}
        self._chooser = CreativeChooser(campaign, self.arms.stream)
        self._update_chooser()
        for purse in self._ledger.purses.values():
            if purse.campaign == self.name and purse.is_day and purse.in_use:
                purse.set_budget(to_nanos(campaign.budget))

    def roll(self, now_ms: int) -> None:
        """Call it when `arms.until_ms` has come: at midnight, at a window's edge and after a new plan."""
        arms = self.arms
        arms.roll(now_ms)
        self.look_ahead(now_ms)
        topic = self._day_topic
        if arms.window:
            topic = f"window/{arms.runners[0].state.start_ms}/{arms.window}/{self.name}"
        self.purses = (self._use_purse(arms.day), *self._window_purses(topic))
        stakes = {runner: book.stake for runner, book in self.books.items()}
        self.books = {}
        for runner in arms.runners:
            account = Account(arms.day, self.name, runner.name, self._version, arms.window)
            self.books[runner] = self._ledger.book(Book(account, topic, stakes.get(runner) or Stake(runner)))
            self.books[runner].window_purses = self.purses[1:]
        if topic != self._period_topic:
            self._period_topic = topic
            self._on_new_period()

    def look_ahead(self, now_ms: int) -> None:
        """Follows the time zone's offset, and has money ready for midnight."""
        offset = datetime.fromtimestamp(now_ms // 1000, self._zone).utcoffset()
        self.utc_offset_ms = int(offset.total_seconds()) * 1000 if offset else 0
        days = range(self.arms.day, (now_ms + self.utc_offset_ms + _LEASE_AHEAD_MS) // DAY_MS + 1)[:2]
        for purse in self._ledger.purses.values():
            if purse.campaign == self.name and purse.is_day and int(purse.period) < self.arms.day:
                purse.put_away()
        for day in days:
            self._use_purse(day)

    def retire(self) -> None:
        for purse in self._ledger.purses.values():
            if purse.campaign == self.name:
                purse.in_use = False

    def creatives_for(self, request: BidRequest, imp: Imp, banner: Banner) -> tuple[int, ...]:
        fitting = self._fitting_any_size or self._fitting_size(banner)
        lists = request.bcat or request.badv or request.acat or request.wlang or request.wlangb
        if lists or banner.battr or banner.btype or imp.secure:
            creatives = self.settings.creatives
            return tuple(n for n in fitting if eligibility.is_allowed(creatives[n], request, imp, banner))
        return fitting

    def choose_creative(self, number: int, eligible: tuple[int, ...]) -> int:
        # By count and not by the clock, so that a lockstep run repeats itself.
        self._bids += 1
        if not self._bids % _BIDS_PER_CREATIVE_UPDATE:
            self._update_chooser()
        return self._chooser.choose(number, eligible)

    @property
    def topics(self) -> set[str]:
        period = {self._day_topic, self._period_topic} if self.books else set()
        return {creatives_topic(self.name), *period}

    def absorb(self, others: Topics) -> None:
        """Takes in what the other workers, and this one's predecessors, have done."""
        before = self._absorbed
        self._absorbed = {topic: before[topic] for topic in self.topics & before.keys()}
        creatives, period = creatives_topic(self.name), self._period_topic
        if others.get(creatives, {}) not in ({}, before.get(creatives)):
            self._absorbed[creatives] = others[creatives]
            self._update_chooser()
        if period not in others:
            return
        self._absorbed[period] = others[period]
        for runner in self.books:
            now, then = (posts.get(period, {}).get(runner.name, Tally()) for posts in (others, before))
            if now != then and now.auctions >= then.auctions:
                new = now - then
                runner.absorb(
                    Delta(
                        new.auctions,
                        new.wins,
                        new.won_bids_micros,
                        new.spend_nanos,
                        new.clicks,
                        new.expected_clicks,
                    )
                )
        if not self.arms.window:
            self._charge_the_rest_of_the_day()

    def view(self, now_ms: int) -> CampaignView:
        purse, budget, runners = self.purses[0], self.settings.budget, self.arms.runners
        planned = [due for runner in runners if (due := runner.planned_nanos(now_ms)) is not None]
        # In a window the arms plan only that; what the day spent before it is behind us.
        earlier = max(0, purse.spent_nanos - sum(runner.state.spent_nanos for runner in runners))
        paces = {runner.name: runner.state.pace for runner in runners}
        return CampaignView(
            self.name,
            self.arms.day,
            budget,
            to_money(purse.spent_nanos),
            to_money(purse.written_off_nanos),
            to_money(earlier + sum(planned)) if planned else None,
            {
                name: ArmView(p.strategy.name, p.settings, paces.get(name, 1.0))
                for name, p in self.arms.pricers.items()
            },
            {name: {"wins": t.wins, "clicks": t.clicks} for name, t in self._creative_tallies().items()},
        )

    @property
    def _day_topic(self) -> str:
        return f"day/{self.arms.day}/{self.name}"

    def _use_purse(self, day: int) -> Purse:
        purse = self._ledger.purse(self.name, day)
        if not purse.in_use:
            purse.in_use = True
            purse.set_budget(to_nanos(self.settings.budget))
        return purse

    def _window_purses(self, topic: str) -> list[Purse]:
        """A window leases its money like a day, so that its budget too holds over workers and crashes."""
        limited = self.arms.window and self.arms.budget_nanos != UNLIMITED_NANOS
        purses = [self._ledger.purse(self.name, f"{topic}/{self._part}")] if limited else []
        for purse in self.purses[1:]:
            if purse not in purses:
                purse.put_away()
        for purse in purses:
            purse.in_use = True
            purse.set_budget(self.arms.budget_nanos // self._parts)
        return purses

    def _charge_the_rest_of_the_day(self) -> None:
        """Windows before a restart, departed arms and dead workers' leases came out of today's budget."""
        runners = self.arms.runners
        known = sum(runner.state.spent_nanos for runner in runners)
        rest = self.purses[0].spent_nanos + self.purses[0].written_off_nanos - known
        budget = sum(runner.state.budget_nanos for runner in runners)
        if rest > 0 and budget:
            for runner in runners:
                runner.state.spent_nanos += rest * runner.state.budget_nanos // budget

    def _fitting_size(self, banner: Banner) -> tuple[int, ...]:
        sizes = tuple((shape.w, shape.h) for shape in banner.format or ())
        key = (banner.w, banner.h) if not sizes or sizes == ((banner.w, banner.h),) else None
        if key in self._fitting:
            return self._fitting[key]
        creatives = enumerate(self.settings.creatives)
        fitting = tuple(n for n, creative in creatives if eligibility.fits(creative, banner))
        if key is not None and len(self._fitting) < _MAX_REMEMBERED_SIZES:
            self._fitting[key] = fitting
        return fitting

    def _creative_tallies(self) -> dict[str, Tally]:
        topic = creatives_topic(self.name)
        return sum_by_name(posts.get(topic, {}) for posts in (self._ledger.shared, self._absorbed))

    def _update_chooser(self) -> None:
        tallies = self._creative_tallies().items()
        self._chooser.update({name: t.wins for name, t in tallies}, {name: t.clicks for name, t in tallies})
