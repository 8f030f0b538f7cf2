"""Where a bank keeps its documents. A store knows nothing of money: it only makes transactions atomic."""

import sqlite3
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec import msgpack

Value = TypeVar("Value")
TIMEOUT_SECONDS = 2.0
IN_MEMORY = ":memory:"
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


class BankError(Exception):
    """The bank did not answer, or cannot be trusted. The transaction may or may not have happened."""


@cache
def _decoder(kind: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(kind)


class Documents:
    """One transaction's view of a seat's documents. Its changes are stored together at its end."""

    def __init__(self, read: Callable[[str], bytes | None], scan: Callable[[str], list[bytes]]) -> None:
        self._read = read
        self._scan = scan
        self._stored: dict[str, bytes | None] = {}
        # None deletes.
        self.changes: dict[str, bytes | None] = {}

    def get(self, name: str, kind: type[Value]) -> Value | None:
        if name in self.changes:
            data = self.changes[name]
        else:
            data = self._stored[name] = self._read(name)
        return None if data is None else _decoder(kind).decode(data)  # type: ignore[arg-type]

    def starting_with(self, prefix: str, kind: type[Value]) -> list[Value]:
        return [_decoder(kind).decode(data) for data in self._scan(prefix)]  # type: ignore[arg-type]

    def put(self, name: str, value: object) -> None:
        data = msgpack.encode(value)
        if name in self.changes or data != self._stored.get(name):
            self.changes[name] = data

    def delete(self, name: str) -> None:
        self.changes[name] = None


class Store(Protocol):
    def transact(self, work: Callable[[Documents], Value]) -> Value:
        """Returns once the changes are durable. `work` may be run more than once."""

    def close(self) -> None: ...


def open_store(address: str, seat: str) -> Store:
    if address.startswith(_REDIS_SCHEMES):
        from bidder.budget.redis_store import RedisStore

        return RedisStore(address, seat)
    if "://" in address:
        raise BankError(f"its URL must start with one of {', '.join(_REDIS_SCHEMES)}")
    return SqliteStore(address, seat)


class SqliteStore:
    def __init__(self, path: str, seat: str) -> None:
        self._seat = seat
        try:
            if path != IN_MEMORY and not Path(path).exists():
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                # It holds the signing key, so only its owner may read it.
                Path(path).touch(0o600)
            self._db = sqlite3.connect(
                path, timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "CREATE TABLE IF NOT EXISTS documents (seat, name, data, PRIMARY KEY (seat, name))"
            )
        except (sqlite3.Error, OSError) as error:
            raise BankError(f"{path}: {error}") from error

    def transact(self, work: Callable[[Documents], Value]) -> Value:
        documents = Documents(self._read, self._scan)
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                result = work(documents)
                for name, data in documents.changes.items():
                    if data is None:
                        self._db.execute(
                            "DELETE FROM documents WHERE seat = ? AND name = ?", (self._seat, name)
                        )
                    else:
                        self._db.execute("REPLACE INTO documents VALUES (?, ?, ?)", (self._seat, name, data))
        except sqlite3.Error as error:
            raise BankError(str(error)) from error
        return result

    def close(self) -> None:
        self._db.close()

    def _read(self, name: str) -> bytes | None:
        query = "SELECT data FROM documents WHERE seat = ? AND name = ?"
        row = self._db.execute(query, (self._seat, name)).fetchone()
        return row[0] if row else None

    def _scan(self, prefix: str) -> list[bytes]:
        query = "SELECT data FROM documents WHERE seat = ? AND name GLOB ?"
        return [data for (data,) in self._db.execute(query, (self._seat, f"{prefix}*"))]
