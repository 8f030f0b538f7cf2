"""How a seat is served. What it bids is in its plan."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bidder.plan import Name, Plan

Port = Annotated[int, Meta(ge=0, le=65535)]
TOKEN_VARIABLE = "BIDLAB_ADMIN_TOKEN"
PASSWORD_VARIABLE = "BIDLAB_BANK_PASSWORD"
# For `start_bidder`: a SQLite file that goes when the seat is stopped.
TEMPORARY_BANK = ""
# The buckets of the latency histogram, in seconds: fine at our usual speed and around the usual tmax.
LATENCY_BOUNDS = (
    5e-5,
    1e-4,
    2.5e-4,
    5e-4,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.08,
    0.1,
    0.12,
    0.25,
    1.0,
)


class BidderSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    seat: Name = "bidlab"
    host: str = "127.0.0.1"
    # 0 asks for a free port.
    port: Port = 0
    admin_port: Port = 0
    # With several workers each also has a port of its own for notices: this one and those after it.
    notice_port: Port = 0
    # How the exchange reaches us, if not by the host that it sent the request to. `{port}` is the worker's.
    notice_url: Annotated[str, Meta(pattern=r"^https?://([\w.:\[\]-]|\{port\})+\Z")] | None = None
    clock: Literal["wall", "log"] = "wall"
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = 0
    # None takes the plan in the bank, or else the default one.
    plan: Plan | None = None
    # The flags that `plan` was made from, if it was. With none, only its history is meant.
    plan_flags: dict[str, object] | None = None
    model: str | None = None
    # Strategy files that later plans may name, besides those in `plan`.
    strategy_files: tuple[str, ...] = ()
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    # The exchange deals auctions to the workers in turn, so each can keep to an equal part of a window.
    dealt_evenly: bool = False
    # A SQLite file or a Redis URL. None is a file in the current folder, named after the seat and port.
    bank: str | None = TEMPORARY_BANK
    # Its name in the bank, if not the seat's. Bidders that share an account share a budget and a plan.
    account: str | None = None
    # OpenRTB suggests retrying a billing notice for a minute.
    hold_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 90.0
    # A worker remembers what it has heard of its last 2 ** memory_bits bids, in a byte each.
    memory_bits: Annotated[int, Meta(ge=10, le=32)] = 24
    drain_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 5.0
    # A worker that answers nothing for this long is killed, and so replaced.
    hung_seconds: Annotated[int, Meta(ge=2)] = 30
    # The part of a day's budget that the workers together hold ready to bid with.
    lease_share: Annotated[float, Meta(gt=0, le=1)] = 0.01


class Addresses(Struct, frozen=True):
    """Where a started seat listens."""

    bid_url: str
    # One for each worker, for a client that spreads its own load.
    worker_urls: list[str]
    admin_url: str


class Launch(Struct, frozen=True):
    """What a parent hands a seat on its standard input, which keeps secrets out of process arguments."""

    settings: BidderSettings
    token: str
    # The shared port, then each worker's own.
    listener_fds: list[int]
    # A folder that goes when the parent does.
    scratch: str | None
