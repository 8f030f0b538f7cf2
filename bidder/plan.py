"""What a seat is told to do. A plan has campaigns, and a campaign has arms. It is swapped as a whole."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from bidder.history import History
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MAX_BUDGET

Name = Annotated[str, Meta(min_length=1, max_length=64)]
Money = Annotated[float, Meta(ge=0, le=MAX_BUDGET)]
Currency = Annotated[str, Meta(pattern=r"^[A-Z]{3}\Z")]
# The start of the year 9000, which leaves dates room.
LATEST_MS = 221_845_392_000_000
Instant = Annotated[int, Meta(ge=0, le=LATEST_MS)]
Small = Annotated[int, Meta(gt=0, le=100_000)]
MAX_ARMS = 64
# JSON numbers are exact up to twice this, which leaves later plans room.
MAX_GIVEN_VERSION = 2**52
CreativePolicy = Literal["thompson", "ucb1", "ab", "gp"]


class _Part(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Arm(_Part, frozen=True, kw_only=True):
    """A strategy with its settings, and its share of the campaign's traffic and budget."""

    name: Name = "main"
    strategy: str = "paced-lin"
    settings: dict[str, float] = field(default_factory=dict)
    share: Annotated[float, Meta(gt=0, le=1)] = 1.0


class Window(_Part, frozen=True, kw_only=True):
    """A trial period that arms pace over instead of the day. The day's budget still holds.

    With `auctions`, pacing follows that count rather than the clock. Its `arms`, if any, stand in for the
    campaign's until `end_ms`, so a dead controller leaves the bidder as it found it.
    """

    name: Name
    start_ms: Instant
    end_ms: Instant
    budget: Money | None = None
    auctions: Annotated[int, Meta(gt=0, le=10**15)] | None = None
    arms: Annotated[tuple[Arm, ...], Meta(max_length=MAX_ARMS)] = ()


class Creative(_Part, frozen=True, kw_only=True):
    """A banner. With no size it fits every slot."""

    id: Name = "default"
    width: Small | None = None
    height: Small | None = None
    markup: Annotated[str, Meta(min_length=1, max_length=32_768)] = (
        '<a href="https://advertiser.example/"><img src="https://advertiser.example/ad.png"></a>'
    )
    domain: str = "advertiser.example"
    categories: tuple[str, ...] = ("IAB22",)
    attributes: tuple[Small, ...] = ()
    language: str = "en"
    secure: bool = True
    # Its share of traffic under the `ab` and `gp` policies.
    weight: Annotated[float, Meta(ge=0, le=1e6)] = 1.0


class Targeting(_Part, frozen=True, kw_only=True):
    """Where a campaign may bid. An empty list sets no limit."""

    domains: frozenset[str] = frozenset()
    blocked_domains: frozenset[str] = frozenset()
    regions: frozenset[str] = frozenset()
    exchanges: frozenset[str] = frozenset()
    hours: frozenset[Annotated[int, Meta(ge=0, le=23)]] = frozenset()
    # The deals that it has agreed to. It never bids on others.
    deals: frozenset[str] = frozenset()


class Campaign(_Part, frozen=True, kw_only=True):
    name: Name = "default"
    # Money per day. None is no limit.
    budget: Money | None = 6020.0
    timezone: str = "UTC"
    arms: Annotated[tuple[Arm, ...], Meta(min_length=1, max_length=MAX_ARMS)] = (Arm(),)
    window: Window | None = None
    targeting: Targeting = Targeting()
    creatives: Annotated[tuple[Creative, ...], Meta(min_length=1, max_length=256)] = (Creative(),)
    creative_policy: CreativePolicy = "thompson"

    @property
    def all_arms(self) -> tuple[Arm, ...]:
        return self.arms + (self.window.arms if self.window else ())


class Plan(_Part, frozen=True, kw_only=True):
    version: Annotated[int, Meta(ge=0, le=2 * MAX_GIVEN_VERSION)] = 0
    campaigns: Annotated[tuple[Campaign, ...], Meta(min_length=1, max_length=256)] = (Campaign(),)
    history: History = History()
    # Budgets, bids and the books are in `currency`. A rate is what one unit of another is worth in it.
    currency: Currency = "USD"
    rates: dict[Currency, Annotated[float, Meta(ge=1e-6, le=1e6)]] | None = None

    @property
    def all_rates(self) -> dict[str, float]:
        # iPinYou's prices are only nominally CNY, so default books take them at par.
        usual = {"CNY": 1.0} if self.currency == "USD" else {}
        return (usual if self.rates is None else self.rates) | {self.currency: 1.0}


def read_budgets(campaigns: list[Any]) -> list[Any]:
    """Takes campaigns as they are written. Each must state its budget, as a default could be far too high.

    No limit may be "none", since TOML has no null.
    """
    read = []
    for campaign in campaigns:
        if isinstance(campaign, dict):
            if "budget" not in campaign:
                name = campaign.get("name", Campaign().name)
                raise InputError(f'campaign {name!r} has no budget; give it money per day, or "none"')
            if campaign.get("budget") == "none":
                campaign = campaign | {"budget": None}
        read.append(campaign)
    return read
