"""The history and budget of a bidder that is started on its own, with no replay to take them from."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bidder.history import History
from exchange.openrtb.errors import InputError
from replay.scenario import budget_share, daily_budget


def history_from(paths: list[str], advertiser: str | None) -> History:
    """Read in another process, since polars and the log would stay in a serving bidder's memory for good."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_read_history, paths, advertiser).result()


def budget_from(text: str, history: History | None) -> float | None:
    if history is not None and history.auctions_per_day:
        return daily_budget(text, history.auctions_per_day * history.mean_price / 1000)
    if text.strip().lower() != "none" and budget_share(text) is not None:
        raise InputError(f"--budget {text} is a share of a day's spend; add --history LOG, or give money")
    return daily_budget(text, 0)


def _read_history(paths: list[str], advertiser: str | None) -> History:
    from msgspec.structs import replace

    from replay.history import HISTORY_COLUMNS, history_of, read_totals, sums_of
    from replay.logs.log import open_log

    if len(paths) == 1 and paths[0].lower().endswith(".json"):
        return read_totals(Path(paths[0]))
    log = open_log(paths, advertiser=advertiser)
    history = history_of(sums_of(log.day(day, HISTORY_COLUMNS)) for day in log.days)
    # Made-up times say nothing about a day's traffic.
    return history if log.dated else replace(history, hourly=None, auctions_per_day=None)
