"""A feature is one scalar function from a request's field to a category.

Bidding calls it on a request's value, and training calls it on a column's distinct values.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bidder.ctr.fields import SIZE_BASE, FieldValue

# The first name with a mark in the user agent wins, so those that imitate others come first.
# The marks also match the prepared layout's short form, such as `windows_ie`.
SYSTEMS = {
    "windows": ("windows",),
    "ios": ("iphone", "ipad", "ipod", "ios_"),
    "android": ("android",),
    "mac": ("mac",),
    "linux": ("linux",),
}
BROWSERS = {
    "sogou": ("metasr", "sogou"),
    "maxthon": ("maxthon",),
    "theworld": ("theworld",),
    "qq": ("qqbrowser", "tencenttraveler"),
    "edge": ("edg/", "edge/"),
    "opera": ("opera", "opr/"),
    "chrome": ("chrome", "crios"),
    "firefox": ("firefox", "fxios"),
    "safari": ("safari",),
    "ie": ("msie", "trident", "_ie"),
}
MAJOR_VERSIONS = {"ie": re.compile(r"MSIE (\d{1,3})"), "chrome": re.compile(r"Chrome/(\d{1,3})")}


@dataclass(frozen=True)
class Feature:
    name: str
    field: str
    function: Callable[[Any], str] = str

    def category(self, value: FieldValue) -> str | None:
        return None if value is None else self.function(value)


def floor_band(floor_cpm: float) -> str:
    """Two significant digits, so that a floor a little off a known one is still known."""
    return f"{round(floor_cpm, 6):.2g}"


def size_name(size: int) -> str:
    return "{}x{}".format(*divmod(size, SIZE_BASE))


def first_marked(marks_by_name: Mapping[str, Sequence[str]], user_agent: str) -> str:
    text = user_agent.lower()
    for name, marks in marks_by_name.items():
        for mark in marks:
            if mark in text:
                return name
    return "other"


def browser_version(user_agent: str) -> str:
    """With the major version for the two browsers that are common enough to be split."""
    browser = first_marked(BROWSERS, user_agent)
    version = MAJOR_VERSIONS[browser].search(user_agent) if browser in MAJOR_VERSIONS else None
    return f"{browser} {version[1]}" if version else browser


def strongest_tag(ranked_tags: Sequence[str], tags: str | int) -> str:
    held = set(str(tags).split(","))
    return next((tag for tag in ranked_tags if tag in held), "other")


# In the order of their fields.
FEATURES = (
    Feature("domain", "domain"),
    Feature("slot", "slot"),
    Feature("floor", "floor", floor_band),
    Feature("hour", "hour"),
    Feature("region", "region"),
    Feature("city", "city"),
    Feature("exchange", "exchange"),
    Feature("size", "size", size_name),
    Feature("format", "format"),
    Feature("visibility", "visibility"),
    Feature("os", "user_agent", partial(first_marked, SYSTEMS)),
    Feature("browser", "user_agent", partial(first_marked, BROWSERS)),
    Feature("browser_version", "user_agent", browser_version),
    Feature("user_agent", "user_agent"),
)


def features_with(ranked_tags: Sequence[str]) -> tuple[Feature, ...]:
    """Tags are a feature only when training was asked to rank them."""
    if not ranked_tags:
        return FEATURES
    return (*FEATURES, Feature("tag", "tags", partial(strongest_tag, ranked_tags)))
