"""What a check found: each broken rule once, with the first answer that broke it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from exchange.conformance.conduct import Answer
from exchange.openrtb.rules import Breach, Rule

# A message may quote the bidder, who may have sent a megabyte.
MAX_MESSAGE_LENGTH = 300


@dataclass
class Finding:
    rule: Rule
    message: str
    # Positions in `Findings.answers`.
    answers: list[int]


@dataclass
class Findings:
    masked: Callable[[str], str]
    answers: list[Answer] = field(default_factory=list)
    broken: dict[Rule, Finding] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    # Why the rules for bids could not be tested, if so.
    untested: str | None = None

    def charge(self, breach: Breach, position: int = -1) -> None:
        """Holds a breach against an answer, by default the latest."""
        position %= len(self.answers)
        message = self.masked(breach.message)[:MAX_MESSAGE_LENGTH]
        finding = self.broken.setdefault(breach.rule, Finding(breach.rule, message, []))
        if position not in finding.answers:
            finding.answers.append(position)

    def of_strength(self, *, must: bool) -> list[Finding]:
        """A rule that is broken as a "must" is not listed again as a "should"."""
        return [
            finding
            for rule, finding in self.broken.items()
            if rule.must == must and (must or rule._replace(must=True) not in self.broken)
        ]

    @property
    def verdict(self) -> Literal["passed", "failed", "untested"]:
        return "failed" if self.of_strength(must=True) else "untested" if self.untested else "passed"
