"""A seat's documents as one hash in Redis or Valkey, for a seat that is served from several hosts."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bidder.budget.stores import TIMEOUT_SECONDS, BankError, Documents, Value
from bidder.settings import PASSWORD_VARIABLE

log = logging.getLogger(__name__)


class RedisStore:
    def __init__(self, url: str, seat: str) -> None:
        self._key = f"bidlab:{seat}"
        try:
            if "@" in "".join(urlsplit(url)[2:]) and not url.startswith("unix:"):
                raise ValueError("a part of the password would pass for the host")
            self._redis: Any = redis.Redis.from_url(
                url,
                password=os.environ.get(PASSWORD_VARIABLE),
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            self._redis.ping()
        except redis.RedisError as error:
            raise BankError(str(error)) from error
        except (ValueError, TypeError):
            # The library's message can quote a password.
            raise BankError(
                "its URL is malformed; write it like redis://HOST:6379/0, with any @ of a value as %40"
            ) from None
        # Hosted services often withhold CONFIG.
        with suppress(redis.RedisError):
            config = self._redis.config_get("append*")
            if (config.get("appendonly"), config.get("appendfsync")) != ("yes", "always"):
                log.warning(
                    "This Redis can lose writes in a crash, and the bidder then stops bidding. "
                    "Start it with --appendonly yes --appendfsync always."
                )

    def transact(self, work: Callable[[Documents], Value]) -> Value:
        def attempt(pipe: Any) -> Value:
            documents = Documents(
                lambda name: pipe.hget(self._key, name),
                lambda prefix: list(dict(pipe.hscan_iter(self._key, f"{prefix}*", 1000)).values()),
            )
            result = work(documents)
            pipe.multi()
            # Even a transaction that only reads must end in EXEC, which fails if another wrote meanwhile.
            pipe.exists(self._key)
            for name, data in documents.changes.items():
                if data is None:
                    pipe.hdel(self._key, name)
                else:
                    pipe.hset(self._key, name, data)
            return result

        try:
            result: Value = self._redis.transaction(attempt, self._key, value_from_callable=True)
        except redis.RedisError as error:
            raise BankError(str(error)) from error
        return result

    def close(self) -> None:
        self._redis.close()
