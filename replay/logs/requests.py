"""OpenRTB bid requests, one to a line. They have no prices or clicks, so they can only be sent."""

from collections.abc import Iterator
from itertools import islice

import msgspec
import polars as pl

from exchange.openrtb.errors import InputError
from exchange.openrtb.money import MAX_CPM, to_micros
from exchange.openrtb.request import App, Banner, Device, Geo, Site, decode_request
from replay.logs.detect import LogFile
from replay.logs.sources import opened
from replay.logs.table import SCHEMA
from replay.logs.values import MAX_PIXELS

BLOCK_ROWS = 50_000
COLUMNS = ("request_id", "floor_micros", "width", "height", "slot", "domain", "region", "city", "user_agent")


def read_requests(file: LogFile) -> Iterator[pl.DataFrame]:
    """What each request says of its first impression, and `body`, its bytes as they are in the file."""
    schema = {**{name: SCHEMA[name] for name in COLUMNS}, "body": pl.Binary()}
    with opened(file.path) as stream:
        stream.seek(file.offset)
        lines = ((number, line.strip()) for number, line in enumerate(stream, file.first_line))
        rows = (_row(body, f"{file.path}, line {number}") for number, body in lines if body)
        while block := list(islice(rows, BLOCK_ROWS)):
            yield pl.DataFrame(block, schema=schema, orient="row", strict=False)


def _row(body: bytes, place: str) -> tuple[object, ...]:
    try:
        request = decode_request(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{place}: {error}; give one whole OpenRTB bid request on each line") from error
    if not request.imp:
        raise InputError(f"{place}: imp is empty; a bid request needs at least one impression")
    imp = request.imp[0]
    floor = imp.bidfloor or 0.0
    if not 0 <= floor <= MAX_CPM:
        raise InputError(f"{place}: imp[0].bidfloor is {floor}; give a CPM from 0 to {MAX_CPM}")
    banner, device = imp.banner or Banner(), request.device or Device()
    if not all(0 <= (pixels or 0) <= MAX_PIXELS for pixels in (banner.w, banner.h)):
        raise InputError(f"{place}: imp[0].banner is {banner.w} by {banner.h}; give 0 to {MAX_PIXELS} pixels")
    geo = device.geo or Geo()
    domain = (request.site or Site()).domain or (request.app or App()).bundle
    texts = (None if text is None else str(text) for text in (imp.tagid, domain, geo.region, geo.city))
    return request.id, to_micros(floor), banner.w, banner.h, *texts, device.ua, body
