"""A replay in which Ax sets the creatives' weights of every campaign whose policy is `gp`."""

from bidder.bandits.steering import Steering, weighted
from exchange.openrtb.draws import stream_of
from replay.driver import Stretch
from replay.games.settings import GP_BATCH, MAX_GP_BATCHES
from replay.session import Session

# Real click rates are near 0.1%, so a batch needs far more than its least number of wins to say anything.
_BATCHES_PER_DAY = 20


class SteeredReplay:
    """Stands in for `Session.play`. With no such campaign it adds nothing, and does not load Ax."""

    def __init__(self, session: Session, seed: int) -> None:
        self._session = session
        self._steered: list[tuple[str, Steering]] = []
        for seat, plan in session.plans.items():
            for campaign in plan.campaigns:
                if campaign.creative_policy == "gp" and len(campaign.creatives) > 1:
                    from bidder.tuning.creative_weights import WeightSearch

                    search = WeightSearch(len(campaign.creatives), stream_of(seed, f"{seat}/{campaign.name}"))
                    self._steered.append((seat, Steering(campaign.name, search, GP_BATCH)))
        for seat, steering in self._steered:
            self._move_on(seat, steering)

    def play(self, day: Stretch) -> None:
        size = -(-len(day) // _BATCHES_PER_DAY) if self._steered else len(day)
        for start in range(0, len(day), max(size, 1)):
            self._session.play(day.cut(start, start + size))
            for seat, steering in list(self._steered):
                if steering.close_batch(self._session.driver.totals(seat)):
                    self._move_on(seat, steering)

    def _move_on(self, seat: str, steering: Steering) -> None:
        plan = self._session.plans[seat]
        if len(steering.batches) < MAX_GP_BATCHES:
            weights = steering.propose()
            steering.open_batch(plan.version + 1, weights)
        else:
            weights = steering.best()
            self._steered.remove((seat, steering))
        campaign = next(each for each in plan.campaigns if each.name == steering.campaign_name)
        self._session.set_campaign(seat, weighted(campaign, weights))
