"""The exchange's own account of one seat."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from exchange.openrtb.money import UNLIMITED_NANOS

BID = "bid"
NO_BID = "no_bid"
LATE = "late"
INVALID = "invalid"
HTTP_ERROR = "http_error"
CONNECTION_ERROR = "connection_error"
# Not asked, because the seat had stopped answering in time.
SKIPPED = "skipped"
OUTCOMES = (BID, NO_BID, LATE, INVALID, HTTP_ERROR, CONNECTION_ERROR, SKIPPED)

NOTICE_KINDS = ("nurl", "burl", "lurl", "click")
# Every notice ends as one of the first three. The others count what happened to it on the way.
NOTICE_OUTCOMES = ("delivered", "lost", "blocked", "retried", "dropped", "repeated", "delayed", "reordered")

LATENCY_BOUNDS_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)


@dataclass(slots=True)
class Books:
    # Valid and in time.
    bids: int = 0
    wins: int = 0
    clicks: int = 0
    spend_nanos: int = 0
    # For a seat whose budget the exchange keeps. Bids that could take the spend past it are set aside.
    spend_limit_nanos: int = UNLIMITED_NANOS
    # The part of the spend whose `burl` was lost or blocked, so that the bidder cannot know of it.
    unbilled_nanos: int = 0
    answers: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    # Answers that count as a bid, and also had an invalid one.
    partly_invalid: int = 0
    # Broken rules, by name.
    invalid: Counter[str] = field(default_factory=Counter)
    # By outcome, then by kind.
    notices: dict[str, dict[str, int]] = field(
        default_factory=lambda: {outcome: dict.fromkeys(NOTICE_KINDS, 0) for outcome in NOTICE_OUTCOMES}
    )
    # The first message for each broken rule and each kind of error.
    examples: dict[str, str] = field(default_factory=dict)
    # One count for each bound, and one for the rest.
    latency_counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_SECONDS) + 1))
    latency_seconds: float = 0.0
    masked: Callable[[str], str] = str

    def undelivered(self, kind: str) -> int:
        return self.notices["lost"][kind] + self.notices["blocked"][kind]

    def note(self, problem: str, message: str) -> None:
        if problem not in self.examples:
            # It may quote the bidder, and ends up on terminals.
            shown = self.masked(message)[:300]
            self.examples[problem] = "".join(char if char.isprintable() else " " for char in shown)
