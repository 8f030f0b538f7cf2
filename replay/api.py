"""Backtests from Python, as in a notebook. Nothing is written but the cache of parsed logs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bidder.strategies.outside import source_of
from bidder.strategies.registry import register
from exchange.openrtb.errors import InputError
from replay.backtest.comparison import Comparison, table_of
from replay.backtest.whole_run import WholeRun
from replay.scenario import Budget, Scenario, make_scenario, overridden, read_scenario

# Paths, or rows with the columns clicked, price and pctr, and optionally time and floor.
Source = str | Path | Sequence[str | Path] | pl.DataFrame
StrategyLike = str | Callable[..., float | None]


@dataclass(frozen=True)
class Result:
    # What `bidlab backtest --json` prints.
    summary: dict[str, Any]
    # A row per auction and seat.
    records: pl.DataFrame = field(repr=False)

    @property
    def seats(self) -> pl.DataFrame:
        return pl.DataFrame(self.summary["seats"])


def backtest(log: Source | None = None, strategy: StrategyLike | None = None, **fields: Any) -> Result:
    """`fields` are a scenario's, such as `budget`, `settings` and `history`, or `scenario=FILE`."""
    with _scenario(log=log, strategy=strategy and _names([strategy])[0], **fields) as scenario:
        summary, records = WholeRun(scenario).play(None)
    return Result(summary, records.table().collect())


def compare(
    log: Source | None = None,
    strategies: StrategyLike | Sequence[StrategyLike] = (),
    budgets: Sequence[Budget] = (),
    *,
    settings: Mapping[str, float] | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    **fields: Any,
) -> pl.DataFrame:
    """The table of `bidlab compare`."""
    strategies = strategies or fields.pop("strategy", None) or ()
    names = _names([strategies] if isinstance(strategies, str) or callable(strategies) else strategies)
    amounts = _checked("budgets", [budgets] if np.isscalar(budgets) else budgets, list[Budget])
    fixed = _checked("settings", settings or {}, dict[str, float])
    points = _checked("sweep", sweep or {}, dict[str, list[float]])
    with _scenario(log=log, **fields) as scenario:
        return table_of(Comparison(scenario, names, amounts, fixed, points).play()["rows"])


def _names(strategies: Sequence[StrategyLike]) -> list[str]:
    names: list[str] = []
    for strategy in dict.fromkeys(strategies):
        names.append(strategy if isinstance(strategy, str) else register(strategy, taken=names))
    return names


@contextmanager
def _scenario(scenario: str | Path | None = None, **fields: Any) -> Iterator[Scenario]:
    source_of.cache_clear()
    given = {key: value for key, value in fields.items() if value is not None}
    with TemporaryDirectory(prefix="bidlab-") as folder:
        for key in ("log", "history"):
            if isinstance(rows := given.get(key), pl.DataFrame):
                # By way of a file, rows in memory get the same checks as any other log.
                given[key] = Path(folder, f"{key}.parquet")
                rows.drop(pl.selectors.object()).write_parquet(given[key], compression="lz4")
        plain = {key: _checked(key, value, Any) for key, value in given.items()}
        yield make_scenario(overridden(read_scenario(scenario) if scenario else {}, plain))


def _checked(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_plain), kind)
    except (TypeError, msgspec.ValidationError) as error:
        raise InputError(f"{name}: {error}") from None


def _plain(value: object) -> object:
    """What is usual in a notebook, as the values that a scenario takes."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if type(value).__name__ in ("DataFrame", "LazyFrame"):
        raise TypeError("give rows as a polars DataFrame, as from `polars.from_pandas` or `collect`")
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"this takes no {type(value).__name__}")
