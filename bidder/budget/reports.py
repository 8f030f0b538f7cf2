"""What a worker's ledger and the bank tell each other.

A worker has one report under way at a time, and sends it again until a statement comes back.
"""

from collections.abc import Iterable
from operator import add, sub
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

# In a claim about a day that the worker has put away. The bank remembers that day's budget.
UNKNOWN_BUDGET = -1
# What has a budget: a day, by its number, or a window, by a name.
Period = int | str


class Account(NamedTuple):
    """Where a bid's outcome is credited, however late it comes."""

    day: int
    campaign: str
    arm: str
    version: int
    window: str


class Tally(Struct, array_like=True, gc=False):
    auctions: int = 0
    bids: int = 0
    wins: int = 0
    clicks: int = 0
    spend_nanos: int = 0
    # The rest are sums over wins.
    won_bids_micros: int = 0
    expected_clicks: float = 0.0
    pctr_squares: float = 0.0
    cost_squares: float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*map(sub, astuple(self), astuple(other)))


# Topic -> name -> tally, such as the arms of one window or the creatives of one campaign.
Topics = dict[str, dict[str, Tally]]


def sum_by_name(posts: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    total: dict[str, Tally] = {}
    for post in posts:
        for name, tally in post.items():
            total[name] = total[name] + tally if name in total else tally
    return total


class Claim(Struct, array_like=True):
    """A worker's stake in one campaign's day or window."""

    campaign: str
    period: Period
    budget_nanos: int
    # Since the last report.
    spent_nanos: int
    # What it keeps of its lease. The rest goes back.
    held_nanos: int
    free_nanos: int
    wanted_nanos: int


class Grant(Struct, array_like=True):
    """The answer to a claim. Its sums are over all workers."""

    # Negative when the budget no longer covers what the worker kept.
    granted_nanos: int
    # Negative when the budget is overcommitted.
    unleased_nanos: int
    spent_nanos: int
    # The leases of dead workers. They count as spent.
    written_off_nanos: int


class Receipts(Struct, array_like=True):
    """Wins and clicks that are in the books, so that a worker's successor does not book them again."""

    # No earlier receipts are about this bid number or a later one.
    since: int
    # 64-bit integers: twice the bid's number, plus one for a click.
    events: bytes


class Report(Struct, array_like=True):
    incarnation: int
    number: int
    claims: list[Claim]
    # Since the last report.
    entries: list[tuple[Account, Tally]]
    receipts: Receipts
    # This incarnation's running totals, for the other workers to read.
    shared: Topics


class Statement(Struct, array_like=True):
    # One for each claim.
    grants: list[Grant]
    # For each topic shared, the sum over all other workers, dead or alive.
    others: Topics
    workers: int


class Enrolment(Struct):
    """What a worker starts with."""

    incarnation: int
    # Among its host's workers.
    position: int
    signing_key: bytes
    # Those of its predecessors, complete from `since` on.
    receipts: Receipts
