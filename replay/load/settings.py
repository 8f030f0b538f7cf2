"""What a load test is asked to do. Each field has the flag of the same name."""

from typing import Annotated

from msgspec import Meta, Struct

from exchange.openrtb.errors import InputError

MAX_RATE_PER_PROCESS = 1_000_000
DAY_SECONDS = 86_400

Rate = Annotated[float, Meta(ge=0.001, le=1e9)]
Seconds = Annotated[float, Meta(ge=0, le=DAY_SECONDS)]


class LoadSettings(Struct, frozen=True, kw_only=True):
    rate: Rate | None = None
    duration: Annotated[float, Meta(ge=0.01, le=DAY_SECONDS)] | None = None
    ramp_to: Rate | None = None
    poisson: bool = False
    speed: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None
    find_max: bool = False
    max_rate: Rate | None = None
    tmax: Annotated[int, Meta(ge=1, le=60_000)] = 100
    warmup: Seconds = 0.0
    wait: Seconds = 2.0
    ready_url: str | None = None
    processes: Annotated[int, Meta(ge=1, le=256)] = 1
    # Counted from 1, and the number of shards.
    shard: tuple[int, int] = (1, 1)
    start_at: Annotated[float, Meta(ge=0, le=1e11)] = 0.0
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0

    log: tuple[str, ...] = ()
    advertiser: str | None = None
    columns: dict[str, str] | None = None
    requests: tuple[str, ...] = ()
    fresh_ids: bool = False
    first_price: bool = False

    def __post_init__(self) -> None:
        if self.speed and (self.rate or self.ramp_to or self.poisson or self.find_max):
            raise InputError(
                "--speed follows the log's times; leave out --rate, --ramp-to, --poisson and --find-max"
            )
        if self.find_max and (self.ramp_to or self.shard[1] > 1):
            raise InputError("--find-max sets its own rates, from one host; leave out --ramp-to and --shard")
        if self.max_rate and not self.find_max:
            raise InputError("--max-rate bounds the search of --find-max; add that, or use --rate")
        if self.log and self.requests:
            raise InputError("--log and --requests are two sources of traffic; give one")
        if not 1 <= self.shard[0] <= self.shard[1] <= 10_000:
            raise InputError(f"--shard is {self.shard[0]}/{self.shard[1]}; count shards from 1, as in 1/4")

    @property
    def seconds(self) -> float:
        return self.duration or (3.0 if self.find_max else 10.0)

    @property
    def first_rate(self) -> float:
        return self.rate or 100.0

    @property
    def senders(self) -> int:
        return self.processes * self.shard[1]
