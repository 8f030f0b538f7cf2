"""Plays a whole experiment of either game, writes its records, and returns its folder and summary."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from replay.games.arena import LocalTable, Table, play_game
from replay.games.roster import Entry, entries_of
from replay.games.settings import ArenaSettings, BanditSettings
from replay.games.standings import Standings, rounds_table
from replay.parquet import write_parquet
from replay.run_folder import RunFolder

Progress = Callable[[float], None]


def run_arena(
    settings: ArenaSettings, out: str | None, progress: Progress
) -> tuple[RunFolder, dict[str, Any]]:
    entries = entries_of(settings)
    names = [entry.name for entry in entries]
    standings = Standings(names, settings.rounds)
    # What a user's player prints must not end up in the results.
    with redirect_stdout(sys.stderr), _table(entries, settings) as table:
        folder = RunFolder.create(out, "arena", settings)
        rounds = folder.path / "rounds"
        rounds.mkdir()
        started = time.perf_counter()
        for index in range(settings.games):
            game = play_game(table, len(entries), settings, settings.seed + index)
            standings.add(game)
            write_parquet(rounds_table(game, index, names), rounds / f"game-{index:04}.parquet")
            progress(index + 1)
        seconds = time.perf_counter() - started
    write_parquet(standings.records(), folder.records / "balances.parquet")
    shown = {name: getattr(settings, name) for name in ("users", "rounds", "games", "seed", "http")}
    return folder, shown | {"seconds": seconds, "synthetic": True, "players": standings.players()}


@contextmanager
def _table(entries: Sequence[Entry], settings: ArenaSettings) -> Iterator[Table]:
    if settings.http:
        from replay.games.http_table import open_http_table

        with open_http_table(entries, settings) as table:
            yield table
    else:
        yield LocalTable(entries, settings)


def run_bandits(
    settings: BanditSettings, out: str | None, progress: Progress
) -> tuple[RunFolder, dict[str, Any]]:
    # Only this game needs numba.
    from replay.games import bandit_game

    folder = RunFolder.create(out, "bandits", settings)
    started = time.perf_counter()
    players: list[dict[str, Any]] = []
    for policy in settings.policy:
        course = bandit_game.play(settings, policy)
        write_parquet(course.records(), folder.records / f"{policy}.parquet")
        players.append(course.summary())
        progress(len(players))
    courses = zip(
        bandit_game.arm_names(len(settings.ctr)), settings.ctr, settings.drift_to or settings.ctr, strict=True
    )
    arms = [{"name": name, "ctr": first, "final_ctr": last} for name, first, last in courses]
    shown = {name: getattr(settings, name) for name in ("pulls", "seed", "spread")}
    seconds = time.perf_counter() - started
    return folder, shown | {"seconds": seconds, "synthetic": True, "arms": arms, "players": players}
