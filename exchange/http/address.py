"""URLs, and the request heads that lead to them."""

import re
from collections.abc import Mapping
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from exchange.openrtb.errors import InputError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_.:-]+")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"


def split_url(url: str) -> tuple[Origin, str]:
    """The origin, and the path with its query, escaped so that it fits on a request line."""
    try:
        parts = urlsplit(url)
        origin = Origin(
            parts.scheme,
            (parts.hostname or "").encode("idna").decode(),
            parts.port or _DEFAULT_PORTS[parts.scheme],
        )
    except (ValueError, KeyError):
        origin = None
    if origin is None or origin.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(origin.host):
        raise InputError(f"{public_url(url)!r} is not an HTTP URL; write it like http://127.0.0.1:8080/bid")
    if parts.username is not None:
        raise InputError(f"the URL of {origin.host} holds a password; send an Authorization header instead")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return origin, quote(target, safe=punctuation)


def public_url(url: str) -> str:
    """Without the user, password and query, which may hold secrets. A plain path stays as it is."""
    scheme, separator, rest = url.partition("://")
    return scheme + separator + re.sub("^.*@", "", re.split("[?#]", re.sub("^[^/]*@", "", rest))[0])


def header_lines(origin: Origin, headers: Mapping[str, str]) -> bytes:
    """Host and the given headers, a line each. Of two with one name, the later counts."""
    lines = {}
    for name, value in {"Host": origin.authority, **headers}.items():
        if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise InputError(f"the header {name!r} is not valid; write it on one line, as 'Name: value'")
        lines[name.lower()] = f"{name}: {value}\r\n"
    return "".join(lines.values()).encode()


def post_template(url: str, headers: Mapping[str, str]) -> bytes:
    """`template % (len(body), body)` is a whole request."""
    origin, target = split_url(url)
    head = b"POST %b HTTP/1.1\r\n%b" % (target.encode(), header_lines(origin, headers))
    return head.replace(b"%", b"%%") + b"Content-Length: %d\r\n\r\n%b"
