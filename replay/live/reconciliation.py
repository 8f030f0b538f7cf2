"""Compares the exchange's books with a bidder's own, once the notices are through."""

from collections.abc import Mapping, Sequence
from typing import Any

from bidder.status import Status
from bidder.totals import ArmTotals
from exchange.books import NOTICE_KINDS, Books
from exchange.openrtb.money import to_money, to_nanos

# Further figures for a seat's summary, and a line for each difference.
Findings = tuple[dict[str, Any], list[str]]


def exchange_side(seat: Mapping[str, Any], books: Books) -> Findings:
    """What the exchange knows by itself, which is all there is for a foreign seat."""
    figures: dict[str, Any] = {
        "answers": books.answers,
        "invalid": books.invalid,
        "problems": books.examples,
        "bidder_spend": None,
    }
    lines = [
        f"{books.undelivered(kind):,} {kind} notices never arrived"
        + (f", which bill {to_money(books.unbilled_nanos):,.9f}" if kind == "burl" else "")
        for kind in NOTICE_KINDS
        if books.undelivered(kind)
    ]
    if seat["budget"] is not None and seat["spend"] > seat["budget"]:
        lines.append(f"spent {seat['spend'] - seat['budget']:,.9f} over its budget")
    return figures, lines


def compare_books(
    seat: Mapping[str, Any], books: Books, own_books: Sequence[ArmTotals], status: Status
) -> Findings:
    # A resumed run has new processes on both sides, so both books cover only the part since.
    wins = sum(row.wins for row in own_books)
    clicks = sum(row.clicks for row in own_books)
    spend_nanos = sum(row.spend_nanos for row in own_books)
    lines = []
    figures = {
        "bidder_spend": to_money(to_nanos(seat["spend"]) - books.spend_nanos + spend_nanos),
        "bidder_wins": seat["wins"] - books.wins + wins,
        "bidder_clicks": seat["clicks"] - books.clicks + clicks,
        "bidder_notices": status.notices,
        "no_bids": status.no_bids,
        "overspend": status.overspend,
    }
    for what, ours, theirs in (("wins", books.wins, wins), ("clicks", books.clicks, clicks)):
        if ours != theirs:
            lines.append(f"the exchange has {ours:,} {what}, and the bidder {theirs:,}")
    if books.spend_nanos != spend_nanos:
        lines.append(
            f"the exchange billed {to_money(books.spend_nanos):,.9f},"
            f" and the bidder booked {to_money(spend_nanos):,.9f}"
        )
    return figures, lines
