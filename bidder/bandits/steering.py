"""Carries `gp` to a live campaign: weights go out in its plan, and clicks come back in its totals."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from bidder.plan import Campaign
from bidder.totals import ArmTotals

log = logging.getLogger(__name__)


class Search(Protocol):
    def propose(self) -> list[float]: ...

    def observe(self, batch: int, pulls: int, clicks: int) -> None: ...

    def best(self) -> list[float]: ...


class Batch(Struct):
    """One mix of creatives. It ran from this version of the plan until the next batch's."""

    first_version: int
    weights: list[float]
    wins: int = 0
    clicks: int = 0


class Steering:
    def __init__(self, campaign_name: str, search: Search, batch_wins: int) -> None:
        self.campaign_name = campaign_name
        self.batches: list[Batch] = []
        self._search = search
        self._batch_wins = batch_wins

    def propose(self) -> list[float]:
        return self._search.propose()

    def open_batch(self, version: int, weights: list[float]) -> None:
        """The proposed weights are in force from this version of the plan on."""
        self.batches.append(Batch(version, weights))

    def close_batch(self, totals: Iterable[ArmTotals]) -> bool:
        """Closes the open batch if it has its wins, and credits late clicks to the earlier ones."""
        starts = [batch.first_version for batch in self.batches]
        wins, clicks = [0] * len(starts), [0] * len(starts)
        for row in totals:
            if row.campaign == self.campaign_name and row.version >= starts[0]:
                index = bisect_right(starts, row.version) - 1
                wins[index] += row.wins
                clicks[index] += row.clicks
        if wins[-1] < self._batch_wins:
            return False
        for index, batch in enumerate(self.batches):
            # A bidder forgets old days, so counts that fell are not news.
            if wins[index] > batch.wins or clicks[index] > batch.clicks:
                batch.wins, batch.clicks = wins[index], clicks[index]
                self._search.observe(index, batch.wins, batch.clicks)
        mix = ", ".join(f"{weight:.0%}" for weight in self.batches[-1].weights)
        log.info("gp batch %d (%s): %d clicks in %d wins", len(starts), mix, clicks[-1], wins[-1])
        return True

    def best(self) -> list[float]:
        return self._search.best()


def weighted(campaign: Campaign, weights: Sequence[float]) -> Campaign:
    pairs = zip(campaign.creatives, weights, strict=True)
    creatives = tuple(replace(creative, weight=weight) for creative, weight in pairs)
    return replace(campaign, creatives=creatives, creative_policy="gp")
