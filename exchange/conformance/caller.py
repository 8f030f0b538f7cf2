"""Sends the requests of a check one at a time, on one connection, and times them."""

import gzip
import time
from collections.abc import Mapping
from secrets import token_hex

import msgspec

from exchange.conformance.conduct import Answer
from exchange.conformance.openers import Json
from exchange.endpoint import Endpoint
from exchange.http.address import split_url
from exchange.http.client import Pool

# How long past tmax an answer is still awaited, so that a slow bidder's bids are checked too.
GRACE_SECONDS = 2.0


class Caller:
    def __init__(self, endpoint: Endpoint, tmax_ms: int) -> None:
        self.endpoint = endpoint
        self.tmax_ms = tmax_ms
        self.pool = Pool(split_url(endpoint.urls[0])[0], timeout_seconds=tmax_ms / 1000 + GRACE_SECONDS)

    def body_of(self, request: Json) -> bytes:
        # A bidder may drop an id that it has seen, even in an earlier check.
        identity = {"id": f"{request.get('id', 'check')}-{token_hex(6)}", "tmax": self.tmax_ms}
        return msgspec.json.encode(identity | request | identity)

    async def send(self, probe: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        endpoint = msgspec.structs.replace(self.endpoint, headers={**self.endpoint.headers, **headers})
        sent = gzip.compress(body) if endpoint.gzip else body
        message = endpoint.template(endpoint.urls[0]) % (len(sent), sent)
        started = time.perf_counter()
        reply = await self.pool.fetch(message)
        return Answer(probe, body, reply, (time.perf_counter() - started) * 1000)
