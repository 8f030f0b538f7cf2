"""Where a load test's requests come from: the generator, a log, or the user's own files."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from exchange.endpoint import Endpoint
from exchange.load.traffic import Traffic
from exchange.lot import Lot
from exchange.openrtb.errors import InputError
from exchange.openrtb.request import decode_request
from replay.load.settings import LoadSettings
from replay.logs.generator import synthetic_day
from replay.logs.log import Log, open_log
from replay.logs.lots import lots_of

GENERATED_REQUESTS = 20_000
MAX_REQUESTS = 200_000
# Brings iPinYou's prices, around 70, to the dollar or two that a banner fetches.
GENERATED_PRICE_SCALE = 0.02

logger = logging.getLogger(__name__)


def traffic_for(settings: LoadSettings, endpoint: Endpoint) -> Traffic:
    """Prices come out as the endpoint sees them, so that nothing is converted during the test."""
    if settings.requests:
        return _own_traffic(_files_bodies(settings.requests), settings, endpoint)
    if not settings.log:
        table = synthetic_day(0, rows=GENERATED_REQUESTS, seed=settings.seed)
        lots = lots_of(
            table,
            0,
            tmax_ms=settings.tmax,
            currency=endpoint.currency or "USD",
            price_scale=GENERATED_PRICE_SCALE * endpoint.price_scale,
            first_price=settings.first_price,
        )
        return Traffic(lots, fresh_ids=True, synthetic=True)
    log = open_log(settings.log, advertiser=settings.advertiser, columns=settings.columns)
    if log.has_bodies:
        return _own_traffic(log.bodies(), settings, endpoint)
    return Traffic(_first(_log_lots(log, settings, endpoint)), fresh_ids=True, synthetic=log.synthetic)


def _first(lots: Iterator[Lot]) -> list[Lot]:
    taken = list(islice(lots, MAX_REQUESTS))
    if next(lots, None):
        logger.info("The test uses the first %s requests, in turn.", f"{MAX_REQUESTS:,}")
    return taken


def _log_lots(log: Log, settings: LoadSettings, endpoint: Endpoint) -> Iterator[Lot]:
    number = 0
    for day in log.days:
        table = log.day(day)
        yield from lots_of(
            table,
            number,
            tmax_ms=settings.tmax,
            currency=endpoint.currency or "CNY",
            price_scale=endpoint.price_scale,
            first_price=settings.first_price,
        )
        number += table.height


def _own_traffic(bodies: Iterable[bytes], settings: LoadSettings, endpoint: Endpoint) -> Traffic:
    """Nobody else bids in these auctions, and nobody clicks."""

    def lot(number: int, body: bytes) -> Lot:
        request: dict[str, Any] = msgspec.json.decode(endpoint.reprice(body))
        request = {"id": request["id"], **request, "tmax": settings.tmax}
        if settings.first_price:
            request["at"] = 1
        return Lot(number, 0, request["id"], msgspec.json.encode(request), 0, 0, inf)

    lots = _first(lot(number, body) for number, body in enumerate(bodies))
    if not lots:
        raise InputError("--requests names no bid request; give .json or .jsonl files, or a folder of them")
    return Traffic(lots, fresh_ids=settings.fresh_ids)


def _files_bodies(names: Iterable[str]) -> Iterator[bytes]:
    for path in map(Path, names):
        for file in sorted(path.rglob("*.json*")) if path.is_dir() else [path]:
            if file.suffix == ".json":
                yield from _document_bodies(file)
            elif (log := open_log([file])).has_bodies:
                yield from log.bodies()
            else:
                raise InputError(f"{file} holds no OpenRTB requests; pass a log with --log")


def _document_bodies(file: Path) -> list[bytes]:
    """A .json file holds one request, or an array of them."""
    try:
        document = msgspec.json.decode(file.read_text(encoding="utf-8-sig"))
        bodies = [
            msgspec.json.encode(each) for each in (document if isinstance(document, list) else [document])
        ]
        if not all(decode_request(body).imp for body in bodies):
            raise ValueError("imp is empty")
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file}: {error}; give one OpenRTB bid request or an array of them (one a line: .jsonl)"
        ) from None
    return bodies
