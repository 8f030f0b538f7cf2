"""Clicks with less noise: the sum of pCTR over wins, corrected by the clicks that were seen.

A model can be wrong in its level, in how sharply it tells auctions apart, or just where one setting buys.
The level and the sharpness are fitted here over all arms. The rest is `own_correction`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bidder.tuning.state import Tally

# The model's own level counts as this many clicks.
LEVEL_PRIOR_CLICKS = 10
TRUST_PRIOR_SD = 0.3
# A setting's own clicks weigh as much as the model once it has this many.
OWN_PRIOR_CLICKS = 1000


@dataclass(frozen=True)
class Proxy:
    level: float
    # At 1 a win is worth its pCTR. At 0 the model tells nothing, and every win is worth the mean.
    trust: float
    trust_sd: float
    mean_pctr: float

    @classmethod
    def fit(cls, tallies: Sequence[Tally]) -> Self:
        """From arms whose clicks are independent of each other."""
        rows = [
            (each.expected_clicks, each.wins, each.clicks) for each in tallies if each.expected_clicks > 0
        ]
        if not rows:
            return cls(1.0, 1.0, TRUST_PRIOR_SD, 0.0)
        expected, wins, clicks = np.array(rows).T
        mean_pctr = expected.sum() / wins.sum()
        trusts = np.linspace(0, 2, 81)
        blends = np.outer(trusts, expected) + np.outer(1 - trusts, wins * mean_pctr)
        # Every blend has the same sum, so only how the clicks fall among the arms tells them apart.
        log_odds = np.log(blends.clip(1e-9)) @ clicks - ((trusts - 1) / TRUST_PRIOR_SD) ** 2 / 2
        weights = np.exp(log_odds - log_odds.max())
        trust = np.average(trusts, weights=weights)
        trust_sd = math.sqrt(np.average((trusts - trust) ** 2, weights=weights))
        level = (clicks.sum() + LEVEL_PRIOR_CLICKS) / (expected.sum() + LEVEL_PRIOR_CLICKS)
        return cls(float(level), float(trust), trust_sd, float(mean_pctr))

    def clicks(self, tally: Tally) -> float:
        blend = self.trust * tally.expected_clicks + (1 - self.trust) * tally.wins * self.mean_pctr
        return self.level * max(blend, 0.0)

    def variance(self, tally: Tally) -> float:
        return self.level**2 * tally.pctr_squares

    def own_correction(self, tallies: Sequence[Tally]) -> float:
        """The factor on one setting's proxy that its own clicks call for."""
        seen = sum(tally.clicks for tally in tallies)
        return (seen + OWN_PRIOR_CLICKS) / (sum(map(self.clicks, tallies)) + OWN_PRIOR_CLICKS)
