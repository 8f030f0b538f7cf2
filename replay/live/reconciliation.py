"""Compares the exchange's books with a bidder's own, once the notices are through."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import astuple

from bidder.status import Status
from bidder.totals import ArmTotals
from exchange.books import NOTICE_KINDS, Books
from exchange.openrtb.money import to_money, to_nanos


class Audit(Struct, kw_only=True):
    """What both sets of books say of a seat. A resumed run has new books, and adds this to the last."""

    answers: dict[str, int]
    invalid: dict[str, int]
    problems: dict[str, str]
    undelivered: dict[str, int]
    unbilled_nanos: int
    # The bidder's "wins", "clicks" and "spend_nanos", less the exchange's. Empty for a foreign seat.
    gaps: dict[str, int] = field(default_factory=dict)
    bidder_notices: dict[str, dict[str, int]] = field(default_factory=dict)
    no_bids: dict[str, int] = field(default_factory=dict)
    overspend: float = 0.0

    @classmethod
    def of(cls, books: Books) -> Self:
        """What the exchange knows by itself, which is all there is for a foreign seat."""
        return cls(
            answers=dict(books.answers),
            invalid=dict(books.invalid),
            problems=dict(books.examples),
            undelivered={kind: books.undelivered(kind) for kind in NOTICE_KINDS},
            unbilled_nanos=books.unbilled_nanos,
        )

    def compare(self, books: Books, own_books: Sequence[ArmTotals], status: Status) -> None:
        for name in ("wins", "clicks", "spend_nanos"):
            self.gaps[name] = sum(getattr(row, name) for row in own_books) - getattr(books, name)
        self.bidder_notices, self.no_bids, self.overspend = status.notices, status.no_bids, status.overspend

    def __add__(self, later: Self) -> Self:
        sums = map(_sum, astuple(self), astuple(later))
        return type(self)(**dict(zip(self.__struct_fields__, sums, strict=True)))

    def figures(self, seat: Mapping[str, Any]) -> dict[str, Any]:
        """To go with the seat's summary."""
        figures = {"answers": self.answers, "invalid": self.invalid, "problems": self.problems}
        if not self.gaps:
            return figures | {"bidder_spend": None}
        return figures | {
            "bidder_spend": to_money(to_nanos(seat["spend"]) + self.gaps["spend_nanos"]),
            "bidder_wins": seat["wins"] + self.gaps["wins"],
            "bidder_clicks": seat["clicks"] + self.gaps["clicks"],
            "bidder_notices": self.bidder_notices,
            "no_bids": self.no_bids,
            "overspend": self.overspend,
        }

    def differences(self, seat: Mapping[str, Any]) -> list[str]:
        lines = [
            f"{count:,} {kind} notices were never acknowledged"
            + (f", which bill {to_money(self.unbilled_nanos):,.9f}" if kind == "burl" else "")
            for kind, count in self.undelivered.items()
            if count
        ]
        if seat["budget"] is not None and seat["spend"] > seat["budget"]:
            lines.append(f"spent {seat['spend'] - seat['budget']:,.9f} over its budget")
        for name in ("wins", "clicks"):
            if gap := self.gaps.get(name):
                lines.append(f"the exchange has {seat[name]:,} {name}, and the bidder {seat[name] + gap:,}")
        if self.gaps.get("spend_nanos"):
            booked = self.figures(seat)["bidder_spend"]
            lines.append(f"the exchange billed {seat['spend']:,.9f}, and the bidder booked {booked:,.9f}")
        return lines


def _sum(earlier: Any, later: Any) -> Any:
    """Counts add up, by name too. Of two examples the earlier stays."""
    if isinstance(earlier, dict):
        return earlier | {
            key: _sum(earlier[key], each) if key in earlier else each for key, each in later.items()
        }
    return earlier if isinstance(earlier, str) else earlier + later
