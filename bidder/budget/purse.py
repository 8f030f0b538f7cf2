"""A worker's money for one campaign's day or window: what it has leased, and when to ask for more."""

from bidder.budget.reports import UNKNOWN_BUDGET, Claim, Grant, Period
from exchange.openrtb.money import UNLIMITED_NANOS

# After this long without a bid, a worker gives the end of a budget back to those that have traffic.
_IDLE_SECONDS = 2.0
_NEVER = -UNLIMITED_NANOS


class Purse:
    """Its lease is `free_nanos + held_nanos`. A bid may use only what is free."""

    def __init__(self, campaign: str, period: Period, budget_nanos: int) -> None:
        self.campaign = campaign
        self.period = period
        self.is_day = isinstance(period, int)
        self.budget_nanos = UNKNOWN_BUDGET
        # Only today's purse, the open window's, and tomorrow's just before midnight lease money.
        self.in_use = False
        self.held_nanos = 0
        # The part of that for disputed bills, which does not expire.
        self.frozen_nanos = 0
        self.free_nanos = self.unleased_nanos = 0
        self.refill_below_nanos = _NEVER
        # Over all workers, as far as this one knows.
        self.spent_nanos = self.written_off_nanos = 0
        self._reported_nanos = 0
        self._largest_need_nanos = 0
        self._last_use = (0, 0, 0.0)
        self._outspent = False
        self.set_budget(budget_nanos)

    def set_budget(self, budget_nanos: int) -> None:
        if budget_nanos == UNLIMITED_NANOS:
            self.free_nanos, self.unleased_nanos = UNLIMITED_NANOS, 0
        elif self.budget_nanos in (UNLIMITED_NANOS, UNKNOWN_BUDGET):
            self.free_nanos, self.unleased_nanos = 0, budget_nanos - self.spent_nanos - self.held_nanos
        else:
            self.unleased_nanos += budget_nanos - self.budget_nanos
        self.budget_nanos = budget_nanos

    def need(self, price_nanos: int) -> None:
        """A bid found too little free, so the next lease must cover one like it."""
        self._largest_need_nanos = max(self._largest_need_nanos, price_nanos)
        self._outspent = False

    def freeze(self, nanos: int) -> None:
        self.frozen_nanos += nanos
        self.held_nanos += nanos
        self.free_nanos -= nanos

    def thaw(self, nanos: int) -> None:
        self.freeze(-min(nanos, self.frozen_nanos))

    def claim(self, lease_nanos: int, now_s: float) -> Claim:
        """Asks to have `lease_nanos` free, and gives back anything above that."""
        spent, self._reported_nanos = self.spent_nanos - self._reported_nanos, self.spent_nanos
        if self.budget_nanos == UNLIMITED_NANOS:
            return Claim(self.campaign, self.period, self.budget_nanos, spent, self.held_nanos, 0, 0)
        if spent or (self.free_nanos, self.held_nanos) != self._last_use[:2]:
            self._last_use, self._outspent = (0, 0, now_s), False
        idle = self._outspent and now_s - self._last_use[2] > _IDLE_SECONDS
        target = max(lease_nanos, 2 * self._largest_need_nanos)
        if not self.in_use or (idle and self.unleased_nanos < target):
            target = 0
        # A late win can leave less than nothing free. The bank takes that from the rest of the budget.
        kept = min(max(self.free_nanos, 0), target)
        self.unleased_nanos += self.free_nanos - kept
        self.free_nanos, self.refill_below_nanos = kept, _NEVER
        return Claim(
            self.campaign, self.period, self.budget_nanos, spent, self.held_nanos, kept, target - kept
        )

    def receive(self, claim: Claim, grant: Grant) -> None:
        by_others = grant.spent_nanos - self._reported_nanos
        self._outspent = self._outspent or by_others > 0
        self.spent_nanos += by_others
        self._reported_nanos, self.written_off_nanos = grant.spent_nanos, grant.written_off_nanos
        if UNLIMITED_NANOS in (self.budget_nanos, claim.budget_nanos):
            return
        self.free_nanos += grant.granted_nanos
        if claim.budget_nanos != UNKNOWN_BUDGET:
            self.unleased_nanos = grant.unleased_nanos + self.budget_nanos - claim.budget_nanos
        self._last_use = (claim.free_nanos + grant.granted_nanos, claim.held_nanos, self._last_use[2])
        if self.unleased_nanos > 0:
            self.refill_below_nanos = (claim.free_nanos + claim.wanted_nanos) // 2

    def put_away(self) -> None:
        """Its period is over, so the next claim gives back all that is not on hold."""
        self.in_use = False
        self.thaw(self.frozen_nanos)

    def stop_asking(self) -> None:
        self.refill_below_nanos = _NEVER

    @property
    def is_closed(self) -> bool:
        """Whether the bank has all of this purse's money and news."""
        unlimited = self.budget_nanos == UNLIMITED_NANOS
        busy = self.in_use or self.held_nanos or self.spent_nanos != self._reported_nanos
        return not busy and (unlimited or not self.free_nanos)
