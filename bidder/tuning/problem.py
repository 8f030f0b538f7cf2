"""What is tuned, over which ranges and toward what: the user's settings with every default filled in."""

import math
from collections.abc import Mapping

from msgspec import Struct

from bidder.history import History
from bidder.plan import Arm, Campaign, Plan
from bidder.strategies.registry import find_strategy
from bidder.strategies.strategy import USUAL_PRICE, Strategy
from bidder.tuning.settings import Limit, TuneSettings
from exchange.openrtb.errors import InputError

Parameters = dict[str, float]
Ranges = dict[str, tuple[float, float]]
Key = tuple[tuple[str, float], ...]

# The ranges below suit the usual price, and this budget per auction as a CPM.
USUAL_BUDGET_CPM = 14.0
WEIGHT = (0.0, 1.0)
PACED_LIN_RANGES: dict[str, Ranges] = {
    "clicks": {"base_bid": (20, 100), "ctr_coef": WEIGHT, "pay_to_bid_coef": WEIGHT, "pacing_coef": WEIGHT},
    "impressions": {
        "base_bid": (20, 500),
        "ctr_coef": WEIGHT,
        "pay_to_bid_coef": WEIGHT,
        "pacing_coef": WEIGHT,
    },
    "clicks,spend": {"base_bid": (1, 100), "ctr_coef": WEIGHT, "pay_to_bid_coef": WEIGHT},
    "impressions,spend": {"base_bid": (1, 100), "pay_to_bid_coef": WEIGHT},
}


class Problem(Struct, frozen=True, kw_only=True):
    strategy: str
    # The seat's own setting of every parameter. Those that are not searched stay at it.
    control: Parameters
    search: Ranges
    whole: tuple[str, ...] = ()
    goal: str
    frontier: bool
    limits: tuple[Limit, ...]
    trials: int
    arms: int
    proxy: bool
    seed: int

    def at(self, searched: Mapping[str, float]) -> Parameters:
        """A full setting, rounded to a thousandth of each range or so, so that people can read it."""
        setting = dict(self.control)
        for name, (low, high) in self.search.items():
            scale = searched[name] if self.by_ratio(name) else high - low
            digits = 0 if name in self.whole else 3 - math.floor(math.log10(scale))
            setting[name] = min(max(round(float(searched[name]), digits), low), high)
        return setting

    def covers(self, parameters: Parameters) -> bool:
        return all(low <= parameters[name] <= high for name, (low, high) in self.search.items())

    def by_ratio(self, name: str) -> bool:
        """Whether to search on a log scale. A frontier needs the high end as much as the low."""
        low, high = self.search[name]
        return not self.frontier and low > 0 and high >= 4 * low


def key_of(parameters: Parameters) -> Key:
    return tuple(parameters.items())


def tuned_campaign(plan: Plan, name: str | None) -> Campaign:
    names = [campaign.name for campaign in plan.campaigns]
    if name not in names and (name or len(names) > 1):
        raise InputError(f"say which campaign to tune with --campaign; the seat has {', '.join(names)}")
    return plan.campaigns[names.index(name) if name else 0]


def only_arm(campaign: Campaign) -> Arm:
    if len(campaign.arms) > 1:
        raise InputError(f"campaign {campaign.name!r} has several arms; leave it the one to tune")
    return campaign.arms[0]


def define_problem(
    settings: TuneSettings, arm: Arm, history: History, *, budget_cpm: float | None, trials: int, seed: int
) -> Problem:
    """`arm` is the seat's own, `budget_cpm` its budget per thousand auctions, and `trials` the default."""
    strategy = find_strategy(arm.strategy)
    search = settings.search or _default_ranges(strategy, settings.objective, history, budget_cpm)
    if not search:
        raise InputError(
            f"strategy {strategy.name} has no default search range; pass --search NAME=LOW..HIGH"
        )
    switched_off = {}
    if strategy.name == "paced-lin" and settings.frontier:
        switched_off = {name: 0.0 for name in ("ctr_coef", "pacing_coef") if name not in search}
    control = strategy.resolve(switched_off | arm.settings)
    for name, ends in search.items():
        for end in ends:
            strategy.resolve(control | {name: end})
    return Problem(
        strategy=arm.strategy,
        control=control,
        search={name: (float(low), float(high)) for name, (low, high) in search.items()},
        whole=tuple(name for name in search if strategy.parameters[name].whole),
        goal=settings.goal,
        frontier=settings.frontier,
        limits=tuple(map(Limit.parse, settings.constraints)),
        trials=settings.trials or trials,
        arms=settings.arms,
        proxy=settings.proxy,
        seed=seed,
    )


def _default_ranges(strategy: Strategy, objective: str, history: History, budget_cpm: float | None) -> Ranges:
    ranges = {name: each.search for name, each in strategy.parameters.items() if each.search}
    if strategy.name == "paced-lin":
        ranges = PACED_LIN_RANGES[objective]
    # Where prices are spread evenly, the bid that spends a budget grows with the root of price x budget.
    prices = history.mean_price / USUAL_PRICE
    budgets = min(budget_cpm, history.mean_price) / USUAL_BUDGET_CPM if budget_cpm else prices
    scale = math.sqrt(prices * budgets)
    scaled = dict(ranges)
    for name in ranges:
        parameter = strategy.parameters[name]
        low, high = (
            min(max(float(f"{end * scale:.2g}"), parameter.low), parameter.high) for end in ranges[name]
        )
        if low < high and parameter.is_price:
            scaled[name] = low, high
    return scaled
