"""What a user can say about a tuning run. Whatever is left out is chosen from the log and the strategy."""

import math
import re
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta, Struct, field

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MAX_BUDGET

Objective = Literal["clicks", "impressions", "clicks,spend", "impressions,spend"]

UNIT_MS = {"s": 1000, "m": 60_000, "h": HOUR_MS, "d": DAY_MS}
MAX_WINDOW_MS = 7 * DAY_MS
WINDOW_AUCTIONS = range(100, 5_000_001)
METRICS = ("clicks", "impressions", "spend", "cpc", "cpm")


class Length(NamedTuple):
    """How long a window is: a time or a number of auctions. The other one is zero."""

    ms: int = 0
    auctions: int = 0

    @classmethod
    def parse(cls, text: str | int) -> Self:
        if match := re.fullmatch(r"([0-9]{1,10})([smhd]?)", str(text)):
            count, unit = int(match[1]), match[2]
            if unit and 0 < count * UNIT_MS[unit] <= MAX_WINDOW_MS:
                return cls(ms=count * UNIT_MS[unit])
            if not unit and count in WINDOW_AUCTIONS:
                return cls(auctions=count)
        raise InputError(
            f"window is {text!r}; give a time of up to 7 days such as 1d, 6h, 10m or 30s, "
            f"or {WINDOW_AUCTIONS[0]} to {WINDOW_AUCTIONS[-1]:,} auctions"
        )


class Limit(NamedTuple):
    """A bound on an outcome. Counts and spend are per window, for a setting that has all the traffic."""

    metric: str
    at_most: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\w+)\s*([<>])=\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*", text)
        if not match or match[1] not in METRICS or not float(match[3]):
            raise InputError(
                f"constraint is {text!r}; bound one of {', '.join(METRICS)} by a positive number, "
                "as in 'cpc <= 40' or 'clicks >= 1'"
            )
        return cls(match[1], match[2] == "<", float(match[3]))

    def __str__(self) -> str:
        return f"{self.metric} {'<=' if self.at_most else '>='} {self.bound:.10g}"


class TuneSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    objective: Objective = "clicks"
    # The seat to tune. The default is the first that has a strategy.
    seat: str | None = None
    # Needed only when the seat has several.
    campaign: str | None = None
    # A trial is one window, with all its arms. The confirmation comes on top.
    trials: Annotated[int, Meta(ge=1, le=200)] | None = None
    window: str | int | None = None
    # Money per window. The default is the window's share of the daily budget.
    window_budget: Annotated[float, Meta(gt=0, le=MAX_BUDGET)] | None = None
    # Arms in a window, the control included. With 1, a single candidate has all the traffic.
    arms: Annotated[int, Meta(ge=1, le=16)] = 6
    # The parameters to search, each from low to high. The others keep the seat's settings.
    search: dict[str, tuple[float, float]] = field(default_factory=dict)
    constraints: tuple[str, ...] = ()
    proxy: bool = True
    warm_start: bool = True
    offline: bool = False

    def __post_init__(self) -> None:
        if self.window is not None:
            Length.parse(self.window)
        for constraint in self.constraints:
            Limit.parse(constraint)
        for name, (low, high) in self.search.items():
            if not (math.isfinite(low) and math.isfinite(high) and low < high):
                raise InputError(
                    f"the search range of {name} is {low}..{high}; give numbers, the lower first"
                )

    @property
    def frontier(self) -> bool:
        return self.objective.endswith(",spend")

    @property
    def goal(self) -> str:
        """The metric to maximise."""
        return self.objective.removesuffix(",spend")
