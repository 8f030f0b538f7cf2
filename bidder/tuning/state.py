"""Everything that a tuning run knows. Ax's model is fitted from this alone, also after a resume."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct, field

from bidder.files import replacing
from bidder.totals import ArmTotals
from bidder.tuning.problem import Parameters, Problem
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_money

FORMAT = 1
STATE_FILE = "tuning.json"

Role = Literal["control", "leader", "challenger"]


class Tally(Struct, frozen=True):
    auctions: int = 0
    wins: int = 0
    clicks: int = 0
    spend: float = 0.0
    expected_clicks: float = 0.0
    pctr_squares: float = 0.0
    cost_squares: float = 0.0

    @classmethod
    def of(cls, totals: Iterable[ArmTotals]) -> Self:
        rows = list(totals)
        sums = {
            name: sum(getattr(row, name) for row in rows) for name in cls.__struct_fields__ if name != "spend"
        }
        return cls(spend=to_money(sum(row.spend_nanos for row in rows)), **sums)


class ArmResult(Struct):
    name: str
    role: Role
    parameters: Parameters
    # Of one window's traffic and budget. A backtest of a whole day can have more than 1.
    share: float
    tally: Tally = Tally()


class Estimate(Struct, frozen=True):
    mean: float
    sem: float


class Candidate(Struct, frozen=True):
    """A setting, and what it would bring in one window with all the traffic."""

    parameters: Parameters
    metrics: dict[str, Estimate]


class Trial(Struct):
    """One window."""

    number: int
    arms: list[ArmResult]
    # Why it failed. Nothing is learned from a failed trial.
    failure: str | None = None
    window: str = ""
    start_ms: int = 0
    end_ms: int = 0
    fresh: float = 1.0
    lap: int = 0
    # As in `Played`.
    size: float | None = None
    # The model's best setting once this trial was in.
    leader: Candidate | None = None

    @property
    def auctions(self) -> int:
        return sum(arm.tally.auctions for arm in self.arms)


class State(Struct, kw_only=True):
    format: int = FORMAT
    problem: Problem
    warm_start: list[ArmResult] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    confirmation: Trial | None = None
    bookmark: Any = None

    @property
    def completed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.failure is None]

    def save(self, folder: Path) -> None:
        with replacing(folder / STATE_FILE) as partial, partial.open("wb") as file:
            file.write(msgspec.json.encode(self))
            file.flush()
            os.fsync(file.fileno())

    @classmethod
    def load(cls, folder: Path) -> Self:
        file = folder / STATE_FILE
        try:
            fields = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
            if (found := fields.get("format")) != FORMAT:
                raise InputError(f"{file} has format {found}, not {FORMAT}; upgrade bidlab")
            return msgspec.convert(fields, cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{file} is damaged ({error}); start again without --resume") from None
