"""All that the controller needs from the world: run these arms for a window, and return the totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bidder.plan import Arm
from bidder.totals import ArmTotals


class WindowFailed(Exception):
    """The window did not run as planned, so its totals mean nothing. The message says why."""


@dataclass(frozen=True)
class Played:
    # The window's name in `totals`.
    window: str
    start_ms: int
    end_ms: int
    # The tuned campaign's books. They cover earlier windows too, whose outcomes may have come in since.
    totals: Sequence[ArmTotals]
    # The share of its auctions that were never played before.
    fresh: float = 1.0
    lap: int = 0
    # The part of a fixed budget per window that it had. With none, its traffic says how large it was.
    size: float | None = None


class Windows(Protocol):
    def run(self, name: str, arms: Sequence[Arm], *, held_out: bool = False) -> Played:
        """Raises WindowFailed. With `held_out`, it uses traffic that no other window had, if any is left."""

    def bookmark(self) -> object:
        """What it needs to go on after a crash. It is saved as JSON with the controller's state."""
