"""The arena's rounds as OpenRTB auctions: the real exchange sells each to player processes, in lockstep."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from math import inf
from typing import IO, cast

import msgspec

from exchange.auction import PATIENCE_WITHOUT_DEADLINE_SECONDS, Exchange
from exchange.endpoint import Endpoint
from exchange.http.loop import new_event_loop
from exchange.lot import Lot
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import NO_BID
from replay.games.arena import rules_of
from replay.games.roster import Entry
from replay.games.settings import ArenaSettings

_EXIT_SECONDS = 5


class PlayerProcess:
    def __init__(self, entry: Entry, settings: ArenaSettings) -> None:
        self.name = entry.name
        # In a session of its own it misses Ctrl-C, and ends when its input closes, however we end.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "replay.games.player_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        cast(IO[bytes], self._process.stdin).write(msgspec.json.encode((entry, settings)) + b"\n")

    def endpoint(self) -> Endpoint:
        """Waits until the player serves."""
        line = cast(IO[bytes], self._process.stdout).readline()
        news = msgspec.json.decode(line) if line else f"the process of player {self.name} ended at its start"
        if isinstance(news, str):
            raise InputError(news)
        return Endpoint(url=f"http://127.0.0.1:{news}/bid", pipelining=True)

    def stop(self) -> str | None:
        """Returns the player's fault, if it had one."""
        if self._process.returncode is not None:
            return None
        with suppress(subprocess.TimeoutExpired):
            last_words = self._process.communicate(timeout=_EXIT_SECONDS)[0]
            return msgspec.json.decode(last_words, type=str) if last_words.startswith(b'"') else None
        self._process.kill()
        self._process.wait()
        return None


class HttpTable:
    _exchange: Exchange

    def __init__(self, players: Sequence[PlayerProcess], runner: asyncio.Runner) -> None:
        self._players = players
        self._endpoints = {player.name: player.endpoint() for player in players}
        self._loop = runner.get_loop()
        self._open = AsyncExitStack()
        self._seed = 0

    def start(self, seed: int) -> None:
        self.close()
        self._seed = seed
        exchange = Exchange(
            self._endpoints, rules=rules_of(seed), tmax_ms=None, disclose_price=True, benching=False
        )
        self._exchange = self._loop.run_until_complete(self._open.enter_async_context(exchange))

    def auction(self, number: int, user: int, clicks: bool, seats: Sequence[int]) -> tuple[int, int]:
        request_id = f"{self._seed}/{number}"
        request = {
            "id": request_id,
            "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}],
            "user": {"id": str(user)},
            "at": 2,
            "wseat": [self._players[seat].name for seat in seats],
        }
        lot = Lot(number, 0, request_id, msgspec.json.encode(request), 0, 0, 0 if clicks else inf)
        bids, winners, paid, *_ = self._loop.run_until_complete(self._exchange.play([lot], in_flight=1))
        for seat in seats:
            if bids[0, seat] == NO_BID:
                player = self._players[seat]
                raise InputError(
                    player.stop()
                    or f"player {player.name} ended, or took over {PATIENCE_WITHOUT_DEADLINE_SECONDS:g} s, "
                    f"in round {number + 1}; try it without --http"
                )
        return int(winners[0]), int(paid[0])

    def close(self) -> None:
        self._loop.run_until_complete(self._open.aclose())


@contextmanager
def open_http_table(entries: Sequence[Entry], settings: ArenaSettings) -> Iterator[HttpTable]:
    with ExitStack() as stack:
        players = []
        for entry in entries:
            players.append(PlayerProcess(entry, settings))
            stack.callback(players[-1].stop)
        table = HttpTable(players, stack.enter_context(asyncio.Runner(loop_factory=new_event_loop)))
        try:
            yield table
        finally:
            table.close()
        for player in players:
            if fault := player.stop():
                raise InputError(fault)
