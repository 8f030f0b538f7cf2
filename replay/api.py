"""Backtests from Python, as in a notebook. Nothing is written but the cache of parsed logs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from bidder.strategies.registry import register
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
    names = _names([strategies] if isinstance(strategies, str) or callable(strategies) else strategies)
    amounts = [budgets] if isinstance(budgets, str | int | float) else budgets
    points = {key: list(map(float, values)) for key, values in (sweep or {}).items()}
    with _scenario(log=log, **fields) as scenario:
        return table_of(Comparison(scenario, names, amounts, settings, points).play()["rows"])


def _names(strategies: Sequence[StrategyLike]) -> list[str]:
    names: list[str] = []
    for strategy in dict.fromkeys(strategies):
        names.append(strategy if isinstance(strategy, str) else register(strategy, taken=names))
    return names


@contextmanager
def _scenario(scenario: str | Path | None = None, **fields: Any) -> Iterator[Scenario]:
    given = {key: value for key, value in fields.items() if value is not None}
    if "settings" in given:
        # numpy's numbers are usual in a notebook, and a scenario takes only Python's.
        given["settings"] = {key: float(value) for key, value in given["settings"].items()}
    with TemporaryDirectory(prefix="bidlab-") as folder:
        for key in ("log", "history"):
            if isinstance(rows := given.get(key), pl.DataFrame):
                # By way of a file, rows in memory get the same checks as any other log.
                given[key] = Path(folder, f"{key}.csv")
                rows.write_csv(given[key])
        yield make_scenario(overridden(read_scenario(scenario) if scenario else {}, given))
