"""What a request tells the model: one flat record, the same from OpenRTB and from a log's table."""

from typing import TYPE_CHECKING, TypeVar

from exchange.openrtb.clock import HOUR_MS
from exchange.openrtb.request import BidRequest, Device, Geo, Imp, ImpExt, Text

if TYPE_CHECKING:
    import polars as pl

Whole = TypeVar("Whole", int, "pl.Expr")
FieldValue = str | int | float | None

FIELDS = (
    "domain",
    "slot",
    "floor",
    "hour",
    "region",
    "city",
    "exchange",
    "size",
    "format",
    "visibility",
    "user_agent",
    "tags",
)
SIZE_BASE = 100_000
NO_DEVICE, NO_GEO, NO_IMP_EXT = Device(), Geo(), ImpExt()


def hour_of(local_ms: Whole) -> Whole:
    return local_ms // HOUR_MS % 24


def size_of(width: Whole, height: Whole) -> Whole:
    """One number, which is quicker to look up than a pair."""
    return width * SIZE_BASE + height


def fields_of(request: BidRequest, imp: Imp, local_ms: int) -> tuple[FieldValue, ...]:
    """The values of FIELDS, in order, with None for what the request leaves out."""
    domain: Text = None
    if request.site is not None:
        domain = request.site.domain
    elif request.app is not None:
        domain = request.app.bundle or request.app.domain
    size = None
    if (banner := imp.banner) is not None:
        shape = banner.format[0] if banner.w is None and banner.format else banner
        if shape.w is not None and shape.h is not None and abs(shape.w) + abs(shape.h) <= 2 * SIZE_BASE:
            size = size_of(shape.w, shape.h)
    device = request.device or NO_DEVICE
    geo = device.geo or NO_GEO
    slot_details = imp.ext or NO_IMP_EXT
    return (
        domain,
        imp.tagid,
        imp.bidfloor or 0.0,
        hour_of(local_ms),
        geo.region,
        geo.city,
        None if request.ext is None else request.ext.ad_exchange,
        size,
        slot_details.format,
        slot_details.visibility,
        device.ua,
        None if request.user is None else request.user.keywords,
    )
