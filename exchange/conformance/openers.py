"""Everyday requests, tried in turn until one draws a bid. The probes are variations on that one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]

CURRENCIES = ("USD", "EUR", "CNY", "GBP", "JPY")
BANNER_SIZES = ((300, 250), (728, 90), (320, 50), (160, 600), (300, 600), (336, 280))
LOW_FLOOR = 0.01
SITE = {
    "id": "site-1",
    "domain": "news.example",
    "page": "https://news.example/today",
    "cat": ["IAB12"],
    "publisher": {"id": "publisher-1"},
}
APP = {"id": "app-1", "bundle": "example.news.reader", "cat": ["IAB12"], "publisher": {"id": "publisher-1"}}
DEVICE = {
    "ua": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36",
    "ip": "192.0.2.1",
    "devicetype": 2,
    "language": "en",
    "geo": {"country": "USA"},
}
OTHER_MEDIA: dict[str, Json] = {
    "video": {"mimes": ["video/mp4"], "w": 640, "h": 480, "maxduration": 30, "protocols": [2, 3, 7]},
    "audio": {"mimes": ["audio/mp4"], "maxduration": 30},
    "native": {"ver": "1.2", "request": '{"ver":"1.2","assets":[{"id":1,"required":1,"title":{"len":90}}]}'},
}
MEDIA = ("banner", *OTHER_MEDIA)


class Opener(NamedTuple):
    name: str
    request: Json


def banner(width: int, height: int) -> Json:
    return {"w": width, "h": height, "format": [{"w": width, "h": height}]}


def openers(currency: str, *, test: bool) -> Iterator[Opener]:
    def request(media: Json, **place: Json) -> Json:
        imp = {"id": "1", **media, "tagid": "slot-1", "bidfloor": LOW_FLOOR, "bidfloorcur": currency}
        terms = {"at": 2, "cur": [currency], "test": int(test)}
        return {"imp": [imp], **place, "device": DEVICE, "user": {"id": "user-1"}, **terms}

    for width, height in BANNER_SIZES:
        yield Opener(f"a {width}x{height} banner", request({"banner": banner(width, height)}, site=SITE))
    yield Opener("a banner in an app", request({"banner": banner(320, 50)}, app=APP))
    for kind, offer in OTHER_MEDIA.items():
        yield Opener(f"{kind} only", request({kind: offer}, site=SITE))


def rounds(own_request: Json | None, currencies: Sequence[str]) -> Iterator[list[Opener]]:
    """Some bidders pass over test traffic, so the last rounds are not marked as such."""
    if own_request is not None:
        yield [Opener("your request", own_request)]
    for test in (True, False):
        for currency in currencies:
            yield list(openers(currency, test=test))
