"""Log rows as OpenRTB 2.6 bid requests. A request holds no price, click or true CTR."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from exchange.lot import Lot
from exchange.openrtb.codes import FIRST_PRICE, SECOND_PRICE
from exchange.openrtb.money import MICROS_PER_CPM

# Small enough that building a chunk does not hold up an event loop for long.
CHUNK_ROWS = 2048
ABOVE_THE_FOLD, BELOW_THE_FOLD = 1, 3
# In JSON text a quote inside a string follows a backslash, so these match only whole members.
LATER_NULL_MEMBER = r',"[a-z_]+":null'
FIRST_NULL_MEMBER = r'\{"[a-z_]+":null,?'


def lots_of(
    table: pl.DataFrame,
    first_number: int,
    *,
    tmax_ms: int | None = 100,
    currency: str = "CNY",
    at_par: Sequence[str] = (),
    price_scale: float = 1.0,
    first_price: bool = False,
) -> Iterator[Lot]:
    """One lot per row of a log table, built a chunk at a time as they are taken.

    Floors are in `currency`. Bids may also be in the currencies `at_par`.
    """
    logged_click = pl.when("clicked").then(0.0).otherwise(math.inf)
    numbered = table.with_columns(
        number=pl.int_range(first_number, first_number + table.height, dtype=pl.Int64),
        floor_micros=_scaled("floor_micros", price_scale),
        price_micros=_scaled("price_micros", price_scale),
        click_threshold=pl.col("click_threshold") if "click_threshold" in table else logged_click,
    )
    # Logged ids repeat, so the auction's number is added to them.
    request_id = pl.concat_str(_text("request_id"), "number", separator="-", ignore_nulls=True)
    request = _request(request_id, tmax_ms, [currency, *at_par], FIRST_PRICE if first_price else SECOND_PRICE)
    columns = (
        "number",
        "time_ms",
        request_id.alias("request_id"),
        _json_without_nulls(request).alias("body"),
        "floor_micros",
        "price_micros",
        "click_threshold",
    )
    return chain.from_iterable(
        map(Lot, *(column.to_list() for column in chunk.select(columns)))
        for chunk in numbered.iter_slices(CHUNK_ROWS)
    )


def _request(request_id: pl.Expr, tmax_ms: int | None, currencies: list[str], auction_type: int) -> pl.Expr:
    imp = pl.struct(
        id=pl.lit("1"),
        banner=pl.struct(w="width", h="height", pos=_position()),
        tagid=_text("slot"),
        bidfloor=(pl.col("floor_micros") / MICROS_PER_CPM).round(6),
        bidfloorcur=pl.lit(currencies[0]),
        ext=pl.struct(visibility=_text("visibility"), format=_text("format"), pctr="pctr"),
    )
    device = pl.struct(
        ua=_text("user_agent"),
        # iPinYou hides the last byte behind a star, which is not an address.
        ip=_text("ip").str.replace("*", "0", literal=True),
        geo=pl.struct(region=_text("region"), city=_text("city")),
    )
    return pl.struct(
        id=request_id,
        imp=imp.reshape((-1, 1)),
        site=pl.struct(domain=_text("domain")),
        device=device,
        user=pl.struct(id=_text("user_id"), keywords=_text("tags")),
        at=pl.lit(auction_type),
        tmax=pl.lit(tmax_ms, pl.Int64),
        cur=pl.lit(currencies),
        ext=pl.struct(log_ms="time_ms", auction_number="number", ad_exchange=_text("exchange")),
    )


def _position() -> pl.Expr:
    """Season 2 numbers the screens of a page, and season 3 names them."""
    visibility = _text("visibility")
    return (
        pl.when(visibility.is_in(["1", "FirstView"]))
        .then(ABOVE_THE_FOLD)
        .when((visibility == "2") | visibility.str.ends_with("View"))
        .then(BELOW_THE_FOLD)
    )


def _json_without_nulls(record: pl.Expr) -> pl.Expr:
    """OpenRTB leaves an unknown value out, and polars would write it as null."""
    text = record.struct.json_encode()
    return text.str.replace_all(LATER_NULL_MEMBER, "").str.replace_all(FIRST_NULL_MEMBER, "{").cast(pl.Binary)


def _scaled(column: str, price_scale: float) -> pl.Expr:
    return (pl.col(column).fill_null(0) * price_scale).round().cast(pl.Int64)


def _text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String)
