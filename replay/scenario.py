"""Everything that a run, backtest or tuning can be told, from a TOML file, flags or Python."""

import glob
import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from bidder.plan import Campaign, Creative, CreativePolicy, Name, read_budgets
from bidder.tuning.settings import TuneSettings
from exchange.endpoint import Endpoint
from exchange.faults import Faults
from exchange.http.address import public_url
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MAX_BUDGET

MAX_SEATS = 32
USUAL_BUDGET = "20%"
EXAMPLES = Path(__file__).with_name("examples")

Budget = float | str
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Workers = Annotated[int, Meta(ge=1, le=64)]


class Seat(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One competitor. What it leaves out comes from the top of the scenario."""

    name: Name
    budget: Budget | None = None
    strategy: str | None = None
    settings: dict[str, float] = field(default_factory=dict)
    workers: Workers | None = None
    creatives: tuple[Creative, ...] = (Creative(),)
    creative_policy: CreativePolicy = "thompson"
    # These replace the one campaign that the fields above describe.
    campaigns: tuple[Campaign, ...] = ()
    # A bidder that is already serving, or the same with headers, a currency and so on.
    url: str | None = None
    endpoint: Endpoint | None = None

    def __post_init__(self) -> None:
        own = self.strategy or self.settings or self.workers
        if sum(map(bool, (own and not self.campaigns, self.campaigns, self.url, self.endpoint))) > 1:
            raise InputError(f"seat {self.name!r} takes only one of strategy, campaigns, url and endpoint")
        if self.campaigns and (self.strategy or self.settings or self.budget is not None):
            raise InputError(f"seat {self.name!r} has campaigns, so give each its own budget and arms")
        has_creatives = (self.creatives, self.creative_policy) != ((Creative(),), "thompson")
        if has_creatives and (self.campaigns or self.foreign):
            raise InputError(f"seat {self.name!r} has campaigns or a URL, and so no use for creatives")

    @property
    def foreign(self) -> Endpoint | None:
        return Endpoint(url=self.url) if self.url else self.endpoint


class Scenario(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    log: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    advertiser: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    out: str | None = None

    bidders: Annotated[int, Meta(ge=1, le=MAX_SEATS)] | None = None
    budget: Budget | None = None
    strategy: str = "paced-lin"
    settings: dict[str, float] = field(default_factory=dict)
    seat: Annotated[tuple[Seat, ...], Meta(max_length=MAX_SEATS)] = ()

    auction: Literal["second-price", "first-price"] = "second-price"
    protocol: Literal["rlb", "optimal-rtb"] | None = None
    pacing: Literal["traffic", "even"] = "traffic"
    # The forecast of a day's auctions: from earlier days, the true count, or this number.
    traffic: Literal["history", "known"] | Positive = "history"
    # A factor on a synthetic log's true CTR, by creative id.
    creative_appeal: dict[str, Annotated[float, Meta(ge=0, le=1000)]] = field(default_factory=dict)

    workers: Workers = 1
    bank: str | None = None
    laps: Annotated[int, Meta(ge=1, le=100_000)] = 1
    lockstep: bool = False
    tmax: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    faults: Faults = field(default_factory=Faults)
    speed: Positive | None = None
    linger: Annotated[float, Meta(ge=0, le=1e9)] = 0
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, Meta(ge=0, le=65535)] = 0

    tune: TuneSettings = field(default_factory=TuneSettings)

    def __post_init__(self) -> None:
        if self.seat and self.bidders is not None:
            raise InputError("the scenario names its seats, so leave out `bidders`")
        names = [seat.name for seat in self.seat]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"two seats are named {name!r}; give each its own name")
        for seat in self.seats:
            if seat.budget is not None:
                daily_budget(seat.budget, mean_spend=0)

    @property
    def seats(self) -> tuple[Seat, ...]:
        """Every seat, with the scenario's defaults filled in."""
        named = self.seat or tuple(Seat(name=f"bidder-{n + 1}") for n in range(self.bidders or 1))
        return tuple(self._filled(seat) for seat in named)

    def without_secrets(self) -> dict[str, Any]:
        """For storing with a run: no header values, and no passwords or queries in URLs."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        fields["bank"] = self.bank and public_url(self.bank)
        for seat in fields["seat"]:
            seat["url"] = seat["url"] and public_url(seat["url"])
            if endpoint := seat["endpoint"]:
                urls = [endpoint["url"]] if isinstance(endpoint["url"], str) else endpoint["url"]
                endpoint.update(
                    url=list(map(public_url, urls)), headers=dict.fromkeys(endpoint["headers"], "")
                )
        return fields

    def _filled(self, seat: Seat) -> Seat:
        if seat.foreign:
            return seat
        seat = msgspec.structs.replace(seat, workers=seat.workers or self.workers)
        if seat.campaigns:
            return seat
        strategy = seat.strategy or self.strategy
        return msgspec.structs.replace(
            seat,
            budget=next(given for given in (seat.budget, self.budget, USUAL_BUDGET) if given is not None),
            strategy=strategy,
            settings=(self.settings if strategy == self.strategy else {}) | seat.settings,
        )


def daily_budget(budget: Budget, mean_spend: float) -> float | None:
    """Money per day, from money, `20%` or `1/32` of the mean daily spend, or `none`."""
    if str(budget).strip().lower() == "none":
        return None
    share = budget_share(budget)
    return float(_amount(str(budget)) if share is None else share * Fraction(mean_spend))


def budget_share(budget: Budget) -> Fraction | None:
    """The share of the log's spend that a budget stands for, if it is written as one."""
    text = str(budget).strip()
    if text.endswith("%"):
        return _amount(text[:-1], text) / 100
    return _amount(text) if "/" in text else None


def _amount(number: str, budget: str | None = None) -> Fraction:
    if re.fullmatch(r"\s*(\d{1,12}(\.\d*)?|\.\d+|\d{1,12}/0*[1-9]\d{0,11})\s*", number):
        amount = Fraction(number)
        if amount <= MAX_BUDGET:
            return amount
    raise InputError(
        f"the budget is {budget or number!r}; give money per day (6020), a share (20% or 1/32) or none"
    )


def read_scenario(file: str | Path) -> dict[str, Any]:
    """A scenario file's fields, with its paths taken from its own folder. Examples go by their name."""
    path = Path(file)
    example = EXAMPLES / f"{file}.toml"
    if not path.exists() and example.is_file():
        path = example
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        examples = ", ".join(sorted(example.stem for example in EXAMPLES.glob("*.toml")))
        raise InputError(f"{file}: no such scenario; pass a TOML file or one of: {examples}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}") from None
    # Checked before flags are added, so that the file's faults are reported under its name.
    scenario = make_scenario(fields, source=f"{path}: ")
    if scenario.settings and all(seat.strategy != scenario.strategy for seat in scenario.seats):
        raise InputError(
            f"{path}: `settings` are for {scenario.strategy}, which no seat has; move them to one"
        )
    return _anchored(_tidied(fields), path.parent)


def _tidied(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Takes one path where a list goes, a number for the advertiser, and a URL beside its endpoint."""
    tidy = dict(fields)
    for key in ("log", "history"):
        if key in tidy:
            paths = [tidy[key]] if isinstance(tidy[key], str | Path) else tidy[key]
            tidy[key] = [str(path) for path in paths] if isinstance(paths, list | tuple) else paths
    for key in ("advertiser", "model", "out"):
        if isinstance(tidy.get(key), int | Path):
            tidy[key] = str(tidy[key])
    if isinstance(tidy.get("seat"), list):
        tidy["seat"] = list(map(_tidied_seat, tidy["seat"]))
    return tidy


def _tidied_seat(seat: Any) -> Any:
    match seat:
        case {"url": url, "endpoint": dict(endpoint), **rest} if "url" not in endpoint:
            return rest | {"endpoint": endpoint | {"url": url}}
        case {"campaigns": list(campaigns), **rest}:
            return rest | {"campaigns": read_budgets(campaigns)}
    return seat


def _anchored(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    def anchor(path: str, base: Path = folder) -> str:
        return str(base / Path(path).expanduser())

    escaped = Path(glob.escape(str(folder)))
    for key in {"log", "history"} & fields.keys():
        # In a pattern, brackets in the folder's own name must not count as part of it.
        fields[key] = [
            anchor(path) if Path(anchor(path)).exists() else anchor(path, escaped) for path in fields[key]
        ]
    for key in {"model", "out"} & fields.keys():
        fields[key] = anchor(fields[key])
    seats = fields.get("seat", [])
    arms = [arm for seat in seats for each in seat.get("campaigns", []) for arm in each.get("arms", [])]
    for holder in (fields, *seats, *arms):
        if ".py:" in holder.get("strategy", ""):
            holder["strategy"] = anchor(holder["strategy"])
    return fields


def overridden(fields: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A file's fields under those given as flags or arguments, which count for its named seats too."""
    merged, given = deepcopy(dict(fields)), dict(given)
    for seat in merged.get("seat", ()):
        if "budget" in given and "campaigns" in seat:
            raise InputError(f"seat {seat['name']!r} has campaigns; set their budgets in the scenario")
        if "budget" in given:
            seat["budget"] = given["budget"]
        if "workers" in given:
            seat.pop("workers", None)

    chosen = _strategy_holder(merged) if given.get("strategy") or given.get("settings") else merged
    strategy = given.pop("strategy", None)
    if strategy not in (None, chosen.get("strategy", merged.get("strategy", "paced-lin"))):
        chosen.update(strategy=strategy, settings={})
    chosen["settings"] = chosen.get("settings", {}) | given.pop("settings", {})
    return merged | given


def _strategy_holder(fields: dict[str, Any]) -> dict[str, Any]:
    """Of named seats, a strategy and settings are for our first or the tuned one. Rivals keep theirs."""
    tuned = fields.get("tune", {}).get("seat")
    seats: list[dict[str, Any]] = fields.get("seat", [])
    for seat in seats:
        if tuned in (None, seat["name"]) and not {"url", "endpoint"} & seat.keys():
            if "campaigns" in seat:
                raise InputError(f"seat {seat['name']!r} has campaigns; set their arms in the scenario")
            return seat
    if seats and not tuned:
        raise InputError("every seat is a URL, and brings its own strategy")
    return fields


def make_scenario(fields: Mapping[str, Any], source: str = "") -> Scenario:
    try:
        return msgspec.convert(_tidied(fields), Scenario)
    except (msgspec.ValidationError, InputError) as error:
        problem = str(error).replace("`$.", "`")
        if unknown := re.search(r"unknown field `(.*?)`", problem):
            problem += f"; {_hint(unknown[1])}"
        raise InputError(source + problem) from None


def _hint(unknown_key: str) -> str:
    if unknown_key in Endpoint.__struct_fields__:
        return "it goes under [seat.endpoint]"
    known = {name for part in (Scenario, Seat, TuneSettings) for name in part.__struct_fields__}
    close = get_close_matches(unknown_key, known - {unknown_key}, n=1)
    return f"did you mean `{close[0]}`?" if close else "a strategy's own go under `settings`"
