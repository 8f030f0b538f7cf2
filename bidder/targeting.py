"""Which requests a campaign is aimed at."""

import re

from bidder.ctr.fields import hour_of
from bidder.no_bids import NoBid
from bidder.plan import Targeting
from exchange.openrtb.errors import InputError
from exchange.openrtb.request import BidRequest

# Exchanges and users alike write a URL, or a pattern for subdomains, where a domain belongs.
_HOST = re.compile(r"\s*(?:(?:\w+:)?//)?[*.]*([^\s:/?#]{0,253})")


class Aim:
    def __init__(self, targeting: Targeting) -> None:
        self._targeting = targeting
        self._domains = set(map(_host, targeting.domains))
        self._blocked = set(map(_host, targeting.blocked_domains))

    def miss(self, request: BidRequest, local_ms: int) -> NoBid | None:
        """Why the campaign may not bid on this request, if it may not."""
        aim = self._targeting
        places = _places(request) if self._domains or self._blocked else []
        if not self._blocked.isdisjoint(places):
            return NoBid.blocked_site
        region = request.device and request.device.geo and request.device.geo.region
        missed = (
            (self._domains and self._domains.isdisjoint(places))
            or (aim.regions and str(region) not in aim.regions)
            or (aim.exchanges and str(request.ext and request.ext.ad_exchange) not in aim.exchanges)
            or (aim.hours and hour_of(local_ms) not in aim.hours)
        )
        return NoBid.targeting if missed else None


def check_domain(entry: str) -> None:
    host = _host(entry)
    if not host or "*" in host or not entry.lower().rstrip("./ ").endswith(host):
        raise InputError(f"targeting has {entry!r}; give a domain alone, which covers its subdomains")


def _host(text: str) -> str:
    found = _HOST.match(text)
    return found[1].lower().rstrip(".") if found else ""


def _places(request: BidRequest) -> list[str]:
    """Each name of the site or app, and the domains that it is under."""
    site, app = request.site or request.dooh, request.app
    names = (site.domain, site.page) if site else (app.bundle, app.domain) if app else ()
    hosts = [_host(str(name)).split(".") for name in names if name]
    return [".".join(labels[first:]) for labels in hosts for first in range(len(labels))]
