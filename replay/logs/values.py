"""Turns text cells into the log table's values. A value that could be misread is refused, with its line."""

import polars as pl

from exchange.openrtb.clock import DAY_MS, HOUR_MS
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM
from replay.logs.cells import Cells
from replay.logs.table import TEXT_FEATURES

MAX_PIXELS = 100_000
MAX_CLICKS = 1_000
CODE_FIELDS = ("advertiser", "region", "city", "exchange", "format", "visibility", "slot")
# 1980 to 2200. A number outside it is far more likely a date or a counter than an epoch time.
EARLIEST_MS, LATEST_MS = 3_652 * DAY_MS, 84_006 * DAY_MS
CLICK_WORDS = {"true": "1", "yes": "1", "t": "1", "y": "1", "false": "0", "no": "0", "f": "0", "n": "0"}
# As R, MySQL and a column of floats write it.
MISSING_NUMBERS = ["NA", "\\N", "NaN", "nan"]
ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%#z")


def values_of(cells: Cells) -> pl.DataFrame:
    """The log table's columns that the file has, and `logged_bid_micros` and `hour` where it has those."""
    file, text = cells.file, cells.text
    columns = {name: text[name] for name in ("request_id", "advertiser", *TEXT_FEATURES) if file.has(name)}
    decimal_marks = ".," if file.separator == ";" else "."
    for name in filter(file.has, CODE_FIELDS):
        # pandas saves a column of codes as floats once one of them is missing, and databases as decimals.
        if file.headings and text[name].str.contains(f"[{decimal_marks}]0").any():
            columns[name] = text[name].str.replace(rf"^(\d+)[{decimal_marks}]0+$", "$1")
    if file.has("keypage") and not file.has("advertiser"):
        columns["advertiser"] = text["keypage"]
    if file.has("time"):
        columns["time_ms"] = _times(cells)
    elif file.has("hour"):
        columns["hour"] = _numbers(cells, "hour", 23, "an hour", required=True).cast(pl.Int64)
    for name in filter(file.has, ("price", "floor", "logged_bid")):
        cpm = _numbers(cells, name, MAX_CPM, "a CPM", required=name == "price")
        columns[f"{name}_micros"] = (cpm * MICROS_PER_CPM).round().cast(pl.Int64).fill_null(0)
    for name in filter(file.has, ("width", "height")):
        columns[name] = _numbers(cells, name, MAX_PIXELS, "a size in pixels", required=False).cast(pl.Int32)
    if file.has("pctr"):
        columns["pctr"] = _numbers(cells, "pctr", 1, "a probability", required=True)
    if file.has("clicked"):
        columns["clicked"] = _clicks(cells)
    return pl.DataFrame(columns)


def check_logtype(cells: Cells) -> None:
    """Raw rows are joined by id, and a click among impressions would pass for an auction."""
    other = cells.text["logtype"].ne_missing(cells.file.logtype)
    if (
        other.any()
        and (other := cells.text["logtype"].str.strip_chars().ne_missing(cells.file.logtype)).any()
    ):
        cells.refuse("logtype", other, "keep impressions (1) and clicks (2) in separate files")
    if cells.text["request_id"].has_nulls():
        cells.refuse("request_id", cells.text["request_id"].is_null(), "give the bid id")


def _floats(cells: Cells, text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
    if cells.file.separator == ";":
        text = text.str.replace(",", ".", literal=True)
    return text.str.strip_chars().cast(pl.Float64, strict=False)


def _numbers(cells: Cells, field: str, most: int, meaning: str, *, required: bool) -> pl.Series:
    text = cells.text[field]
    if cells.file.separator == ";" and (points := text.str.contains(".", literal=True)).any():
        like_thousands = text.filter(points).str.contains(r"^[1-9]\d{0,2}\.\d{3}(,\d*)?$")
        if like_thousands.all():
            cells.refuse(
                field, points, "the point may mark thousands or decimals, so write the number plainly"
            )
    numbers = _floats(cells, text)
    bad = ~numbers.is_between(0, most).fill_null(False)
    if not required:
        bad &= text.is_not_null()
        if bad.any():
            missing = text.is_in(MISSING_NUMBERS)
            bad, numbers = bad & ~missing, numbers.set(missing.fill_null(False), None)
    if bad.any():
        cells.refuse(field, bad, f"give {meaning} from 0 to {most}, as a plain number")
    return numbers


def _clicks(cells: Cells) -> pl.Series:
    text = cells.text["clicked"]
    counts = _floats(cells, text)
    if counts.has_nulls():
        counts = _floats(cells, text.str.strip_chars().str.to_lowercase().replace(CLICK_WORDS))
    bad = ~(counts.is_between(0, MAX_CLICKS) & (counts == counts.floor())).fill_null(False)
    if bad.any():
        cells.refuse("clicked", bad, "give 0 or 1, a count of clicks, or true or false")
    return counts > 0


def _times(cells: Cells) -> pl.Series:
    text = cells.text["time"]
    times = _stamp_times(text.cast(pl.Int64, strict=False))
    if times.has_nulls():
        times = _other_times(text.str.strip_chars())
    bad = ~times.is_between(EARLIEST_MS, LATEST_MS).fill_null(False)
    if bad.any():
        cells.refuse(
            "time",
            bad,
            "write a time as 2013-06-06 14:30:00, 20130606143000123, or epoch seconds or milliseconds",
        )
    return times


def _stamp_times(stamps: pl.Series) -> pl.Series:
    """yyyyMMddHHmmssSSS, by arithmetic, which is several times as fast as parsing each as text."""
    dates, clock = stamps // 10**9, (stamps % 10**9).cast(pl.Int32)
    distinct = dates.rle().struct.field("value").unique().drop_nulls()
    distinct = distinct.filter(distinct.is_between(10**7, 10**8))
    midnights = distinct.cast(pl.String).str.to_date("%Y%m%d", strict=False).cast(pl.Int64) * DAY_MS
    midnight = dates.replace_strict(distinct, midnights, default=None, return_dtype=pl.Int64)
    hour, minute, ms = clock // 10**7, clock // 10**5 % 100, clock % 10**5
    valid = (hour < 24) & (minute < 60) & (ms < 60_000)
    return pl.select(pl.when(valid).then(midnight + hour * HOUR_MS + minute * 60_000 + ms)).to_series()


def _other_times(text: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    # Epoch numbers of different units differ in length: 10 digits of seconds, 13, 16 or 19 of finer ones.
    # Ten digits that start with 2 are more likely yyyyMMddHH than seconds of 2033 or later.
    digits = text.str.extract(r"^(1?\d{9}|\d{12,13}|\d{15,16}|\d{18,19})(\.\d*)?$").str.len_bytes()
    epoch = text.cast(pl.Float64, strict=False) / 1000.0 ** ((digits.cast(pl.Int64) - 12) // 3)
    iso = text.str.strip_suffix(" UTC").str.replace_many({"T": " ", "/": "-"})
    return pl.select(
        pl.coalesce(
            _stamp_times(whole),
            _stamp_times(pl.select(pl.when(text.str.len_bytes() == 14).then(whole * 1000)).to_series()),
            epoch.round().cast(pl.Int64, strict=False),
            *(iso.str.to_datetime(form, strict=False).dt.epoch("ms") for form in ISO_FORMATS),
        )
    ).to_series()
