"""How to reach a seat, and the money that it thinks in."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from math import ceil
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Meta, Struct, field

from exchange.http.address import post_template
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import to_cpm, to_micros

_PLAIN_HEADER = re.compile("accept|content-|host$|user-agent$", re.IGNORECASE)
# Shorter words would turn up by chance. One before an equals sign is a name, unless that sign is padding.
_LONG_VALUE = r"(?<![^\s&;=])(?!Bearer\s)[^\s&;=]{6,}(?==*(?:[\s&;]|$))"


class Endpoint(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    # Several URLs are workers of the one seat, which take auctions in turn.
    url: str | Annotated[tuple[str, ...], Meta(min_length=1)]
    headers: dict[str, str] = field(default_factory=dict)
    # Compress requests, and ask for compressed answers.
    gzip: bool = False
    # The seat sees every price multiplied by `price_scale`, and named `currency`.
    currency: Annotated[str, Meta(pattern="^[A-Z]{3}$")] | None = None
    price_scale: Annotated[float, Meta(ge=1e-4, le=1e4)] = 1.0
    # Where notices may go, besides the seat's own hosts: names, addresses, or networks like 10.0.0.0/16.
    notice_hosts: tuple[str, ...] = ()
    # Send many requests on one connection without waiting for answers. Few servers take this well.
    pipelining: bool = False
    connections: Annotated[int, Meta(ge=1, le=10_000)] = 256

    def __post_init__(self) -> None:
        if any(name.lower() in ("content-length", "transfer-encoding") for name in self.headers):
            raise InputError("the exchange sets Content-Length itself; leave that header out")
        for url in self.urls:
            self.template(url)
        self.notice_networks()

    @property
    def urls(self) -> tuple[str, ...]:
        return (self.url,) if isinstance(self.url, str) else self.url

    def masked(self, text: str) -> str:
        """Without the values of our headers and queries, which may be secrets that the seat has echoed."""
        values = [value for name, value in self.headers.items() if not _PLAIN_HEADER.match(name)]
        values += [urlsplit(url).query for url in self.urls]
        words = {word for value in values for word in re.findall(_LONG_VALUE, f"{value} {unquote(value)}")}
        for word in sorted(words, key=len, reverse=True):
            text = text.replace(word, "***")
        return text

    def notice_networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(host, strict=False) for host in self.notice_hosts if "/" in host]
        except ValueError as error:
            raise InputError(f"notice host {error}; give a host, or a network like 10.0.0.0/16") from None

    def template(self, url: str) -> bytes:
        """`template % (len(body), body)` is a bid request. With `gzip`, the caller compresses the body."""
        headers = {"Content-Type": "application/json", "x-openrtb-version": "2.6"}
        if self.gzip:
            headers |= {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
        return post_template(url, headers | self.headers)

    def reprice(self, body: bytes) -> bytes:
        """The request with its floors and currency as this seat sees them."""
        request: dict[str, Any] = msgspec.json.decode(body)
        if self.currency:
            request["cur"] = [self.currency]
        for imp in request["imp"]:
            deals = (imp.get("pmp") or {}).get("deals") or ()
            for terms in filter(None, (imp, imp.get("video"), imp.get("audio"), *deals)):
                if floor := terms.get("bidfloor"):
                    # Rounded up, so that a bid at this floor also reaches the real one.
                    terms["bidfloor"] = to_cpm(ceil(round(to_micros(float(floor)) * self.price_scale, 3)))
                if self.currency and (terms is imp or floor):
                    terms["bidfloorcur"] = self.currency
        return msgspec.json.encode(request)
