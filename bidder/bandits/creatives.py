"""Which of a campaign's creatives a bid carries.

The policy runs off the bid path: each update decides a table of choices, and a bid looks one up.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bidder.bandits.policies import METHODS, UCB_WEIGHT, score
from bidder.plan import Campaign

# An update holds up the event loop, so a campaign with many creatives gets fewer rows.
_TABLE_CELLS = 4096
_MIN_ROWS = 64
_MAX_REMEMBERED_SETS = 256
_GOLDEN_RATIO_32 = 0x9E3779B1


class CreativeChooser:
    def __init__(self, campaign: Campaign, stream: int) -> None:
        self._method = METHODS[campaign.creative_policy]
        self._ids = [creative.id for creative in campaign.creatives]
        self._weights = np.array([creative.weight for creative in campaign.creatives])
        self._stream = stream
        self._rows = max(_MIN_ROWS, _TABLE_CELLS // len(self._ids))
        self._choices: dict[tuple[int, ...], list[int]] = {}
        self._counts = [(0, 0)] * len(self._ids)
        self._decide()

    def update(self, wins: Mapping[str, int], clicks: Mapping[str, int]) -> None:
        """Takes the totals so far by creative id, over all workers and restarts."""
        counts = [(wins.get(name, 0), clicks.get(name, 0)) for name in self._ids]
        if len(counts) > 1 and counts != self._counts:
            self._counts = counts
            self._decide()

    def choose(self, number: int, eligible: Sequence[int]) -> int:
        """One of `eligible`, which holds indexes into the campaign's creatives and is not empty."""
        if len(eligible) == 1:
            return eligible[0]
        key = tuple(eligible)
        choices = self._choices.get(key) or self._choices_among(key)
        # Hashed, so that a worker which sees every nth auction still uses every row.
        return choices[(number * _GOLDEN_RATIO_32 & 0xFFFFFFFF) * self._rows >> 32]

    def _decide(self) -> None:
        wins, clicks = np.array(self._counts, dtype=np.float64).T
        # A click can be reported before its win is.
        wins = np.maximum(wins, clicks)
        rng = np.random.default_rng([self._stream, int(wins.sum()), int(clicks.sum())])
        shape = (self._rows, len(self._ids))
        self._scores = score(self._method, wins, clicks, self._weights, wins.sum(), UCB_WEIGHT, rng, shape)
        self._choices.clear()

    def _choices_among(self, eligible: tuple[int, ...]) -> list[int]:
        if len(self._choices) >= _MAX_REMEMBERED_SETS:
            self._choices.clear()
        columns = np.array(eligible)
        choices: list[int] = columns[self._scores[:, columns].argmax(axis=1)].tolist()
        self._choices[eligible] = choices
        return choices
