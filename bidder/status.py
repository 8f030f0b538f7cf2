"""What the admin API takes and gives. A seat's figures are the sum over this host's workers."""

from msgspec import Struct

from bidder.plan import Plan
from exchange.openrtb.errors import InputError


class Change(Struct, forbid_unknown_fields=True):
    """The body of `PUT /plan`, unless that is a bare plan. What it leaves out stays as it is."""

    plan: Plan | None = None
    # Base64 in JSON.
    model: bytes | None = None
    # The version that the change was made from.
    replaces: int | None = None


class Outdated(InputError):
    """Another change came first."""


class ArmView(Struct):
    strategy: str
    settings: dict[str, float]
    pace: float


class CampaignView(Struct):
    """A campaign's day over all workers and hosts. Sums are money."""

    name: str
    # Days since 1970-01-01; -1 until a log has told the time.
    day: int
    budget: float | None
    day_spend: float
    # The leases of dead workers. They are gone from the budget, but are not part of `day_spend`.
    written_off: float
    planned_spend: float | None
    arms: dict[str, ArmView]
    # Over all days: id -> wins and clicks.
    creatives: dict[str, dict[str, int]]


class Status(Struct):
    seat: str
    version: int
    # Replicas with the same bank share their plan and their totals.
    bank: str
    # It goes up whenever a worker starts, in this bidder or a later one.
    incarnation: int
    clock: str
    # 0 until a log has told the time.
    now_ms: int
    # Why it is not ready, if it is not.
    trouble: str | None
    worker_pids: list[int]
    # Since this start.
    auctions: int
    no_bids: dict[str, int]
    # Kind -> outcome -> count.
    notices: dict[str, dict[str, int]]
    # Since the bank was made. Spend and overspend are money.
    bids: int
    wins: int
    clicks: int
    spend: float
    expected_clicks: float
    overspend: float
    holds: int
    held: float
    campaigns: list[CampaignView]
