"""The layouts that people hold, and what a row's shape or a header's names say about them.

A layout lists a field per column. Fields that nothing reads have names too, so that a row can be written.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from exchange.openrtb.errors import InputError
from replay.logs.table import TEXT_FEATURES

IMPRESSION_ROW, CLICK_ROW, CONVERSION_ROW = "1", "2", "3"
# Every generated row carries this, so a copy or an extract of a synthetic log is still known as one.
SYNTHETIC_KEYPAGE = "synthetic"

# iPinYou's name for each raw column, in order: ours.
RAW_NAMES = {
    **{"bidid": "request_id", "timestamp": "time", "logtype": "logtype", "ipinyouid": "user_id"},
    **{"useragent": "user_agent", "ip": "ip", "region": "region", "city": "city", "adexchange": "exchange"},
    **{"domain": "domain", "url": "url", "urlid": "url_id", "slotid": "slot", "slotwidth": "width"},
    **{"slotheight": "height", "slotvisibility": "visibility", "slotformat": "format", "slotprice": "floor"},
    **{"creative": "creative", "bidprice": "logged_bid", "payprice": "price", "keypage": "keypage"},
    **{"advertiser": "advertiser", "usertag": "tags"},
}
RAW_FIELDS = tuple(RAW_NAMES.values())
SEASON_1_FIELDS = RAW_FIELDS[:-2]
OUTCOME_FIELDS = ("clicked", "converted")
BID_FIELDS = tuple(field for field in RAW_FIELDS if field not in ("logtype", "price", "keypage"))
PREPARED_FIELDS = ("clicked", "weekday", "hour", *RAW_FIELDS)
SCORED_FIELDS = ("clicked", "price", "pctr")
CLICK_JOIN_FIELDS = {"logtype", "request_id", "creative", "time"}

FEATURE_FIELDS = ("width", "height", *TEXT_FEATURES)
MAPPABLE_FIELDS = ("price", "clicked", "time", "floor", "pctr", "request_id", "advertiser", *FEATURE_FIELDS)

TUTORIAL_NAMES = {
    **{"clicked": "clicked", "slotfloorprice": "floor", "biddingprice": "logged_bid"},
    **{"payprice": "price", "pctr": "pctr"},
}
HEADER_NAMES = {
    **{field.replace("_", ""): field for field in MAPPABLE_FIELDS},
    **RAW_NAMES,
    **{"click": "clicked", "userid": "user_id", "hour": "hour", "weekday": "weekday"},
}

BID_ID = r"[0-9a-f]{16}"
TIMESTAMP = r"\d{17}"
NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Layout:
    name: str
    # None stands for a column that has no meaning here.
    fields: tuple[str | None, ...]


# Each layout without a header, with the patterns that tell it from others as wide. The first match wins.
SHAPES: tuple[tuple[Layout, dict[str, str]], ...] = (
    (
        Layout("season 1 leaderboard", SEASON_1_FIELDS + OUTCOME_FIELDS),
        {"logtype": "1", "clicked": r"\d{1,3}", "converted": "[01]"},
    ),
    (Layout("season 1", SEASON_1_FIELDS), {"logtype": "[123]"}),
    (Layout("raw", RAW_FIELDS), {"logtype": "[123]"}),
    (Layout("leaderboard", RAW_FIELDS + OUTCOME_FIELDS), {"logtype": "[123]"}),
    (Layout("bid log", BID_FIELDS), {"time": TIMESTAMP}),
    (Layout("season 1 bid log", BID_FIELDS[:-2]), {"time": TIMESTAMP}),
    (Layout("prepared", PREPARED_FIELDS), {"clicked": r"\d+", "time": TIMESTAMP}),
    (Layout("prepared", (*PREPARED_FIELDS, None, None)), {"clicked": r"\d+", "time": TIMESTAMP}),
    (Layout("scored", SCORED_FIELDS), dict.fromkeys(SCORED_FIELDS, NUMBER)),
    (Layout("scored", (*SCORED_FIELDS, None)), dict.fromkeys(SCORED_FIELDS, NUMBER)),
)


def layout_by_shape(cells: Sequence[str]) -> Layout | None:
    for layout, patterns in SHAPES:
        row = dict(zip(layout.fields, cells, strict=False))
        if fits(layout, cells) and all(
            re.fullmatch(pattern, row[name]) for name, pattern in patterns.items()
        ):
            return layout
    return None


def fits(layout: Layout, cells: Sequence[str]) -> bool:
    """Spreadsheets add empty cells at the end. Editors strip the tab between an advertiser and empty tags."""
    width = len(layout.fields)
    if len(cells) == width - 1 and layout.fields[-2:] == ("advertiser", "tags"):
        return bool(re.fullmatch(r"\d{1,4}", cells[-1]))
    return len(cells) >= width and not "".join(cells[width:]).strip()


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def check_column_map(columns: Mapping[str, str]) -> None:
    for field in columns:
        if field not in MAPPABLE_FIELDS:
            raise InputError(f"the column map names {field!r}; the fields are {', '.join(MAPPABLE_FIELDS)}")
    if len(set(map(plain_name, columns.values()))) < len(columns):
        raise InputError("the column map gives one column to two fields; give each field its own")


def layout_by_header(cells: Sequence[str], columns: Mapping[str, str], place: str) -> Layout | None:
    """None if the cells are no header. One that is nearly right gets an error that says what it lacks."""
    names = list(map(plain_name, cells))
    tutorial = "slotfloorprice" in names and not columns
    known = TUTORIAL_NAMES if tutorial else HEADER_NAMES
    meanings = {name: field for name, field in known.items() if field not in columns}
    meanings |= {plain_name(heading): field for field, heading in columns.items()}
    if not set(map(meanings.get, names)) >= CLICK_JOIN_FIELDS:
        meanings.pop("logtype", None)
    fields = tuple(map(meanings.get, names))
    found = [field for field in fields if field]
    if len(found) < 2 or set(found).isdisjoint(MAPPABLE_FIELDS):
        return None
    for field in found:
        if found.count(field) > 1:
            rivals = " and ".join(repr(cell) for cell, one in zip(cells, fields, strict=True) if one == field)
            raise InputError(f"{place}: columns {rivals} could each be {field}; rename or remove one")
    for field, heading in columns.items():
        if field not in found:
            raise InputError(f"{place}: no column {heading!r} for {field}; the header has {', '.join(cells)}")
    joins_clicks = "logtype" in found and "weekday" not in found
    if "price" in found and "clicked" not in found and not joins_clicks:
        raise InputError(
            f"{place}: no column says which rows were clicked; name it with --columns clicked=NAME"
        )
    if "clicked" in found and "price" not in found:
        raise InputError(f"{place}: no column has the price paid; name it with --columns price=NAME")
    return Layout("tutorial" if tutorial else _name_of(set(found), bool(columns)), fields)


def _name_of(fields: set[str], mapped: bool) -> str:
    if mapped:
        return "table"
    if "weekday" in fields:
        return "prepared" if "time" in fields else "coursework"
    if "logtype" in fields:
        return "leaderboard" if "clicked" in fields else "raw"
    return "scored" if fields == set(SCORED_FIELDS) else "table"
