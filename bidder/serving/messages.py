"""What a supervisor and its worker say to each other, and how it is framed on their socket."""

from struct import Struct as Layout

from msgspec import Struct, msgpack

from bidder.budget.reports import Enrolment, Report, Statement, Tally
from bidder.plan import Plan
from bidder.settings import BidderSettings
from bidder.status import CampaignView

LENGTH = Layout("<I")


class Welcome(Struct, tag=True):
    settings: BidderSettings
    enrolment: Enrolment
    listener_fds: list[int]
    origin: str
    own_port: int | None


class Order(Struct, tag=True, kw_only=True):
    """The worker replies with the same number once it has carried the order out."""

    number: int = 0


class Prepare(Order):
    """Check a plan and do its slow work, while still bidding with the old one."""

    plan: Plan
    # None keeps the model.
    model: bytes | None


class Adopt(Order):
    """Bid with what was prepared."""


class Probe(Order):
    # Whether to wait until the bank has everything up to now.
    flush: bool


class Drain(Struct, tag=True):
    """Stop bidding, wait up to this long for the notices still due, and exit."""

    seconds: float


class Settled(Struct, tag=True):
    statement: Statement


class Vitals(Struct):
    """A worker's own figures since it started."""

    counts: dict[str, int]
    total: Tally


class Reporting(Struct, tag=True):
    report: Report
    vitals: Vitals


class View(Struct):
    now_ms: int
    version: int
    bidding: bool
    holds: int
    held_nanos: int
    campaigns: list[CampaignView]


class Reply(Struct, tag=True):
    number: int
    vitals: Vitals
    view: View
    refusal: str | None


decode_for_worker = msgpack.Decoder(Welcome | Prepare | Adopt | Probe | Drain | Settled).decode
decode_for_supervisor = msgpack.Decoder(Reporting | Reply).decode


def frame(message: Struct) -> bytes:
    data = msgpack.encode(message)
    return LENGTH.pack(len(data)) + data
