"""Gathering this process's metrics and those of its bidders into one set of families."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import aiohttp
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

# Shorter than any sensible scrape time-out, so that one stalled bidder does not hide the others.
BIDDER_TIMEOUT = aiohttp.ClientTimeout(total=3)


@dataclass(frozen=True)
class Gathered:
    """Has the `collect` method that Prometheus's encoders call."""

    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def gather(
    registry: CollectorRegistry, admin_urls: Sequence[str], session: aiohttp.ClientSession
) -> Gathered:
    """Replicas share a seat, so the label `bidder` gives each series its position in `admin_urls`."""
    answers = await asyncio.gather(*(_families_of(url, session) for url in admin_urls))
    merged = {family.name: family for family in registry.collect()}
    up = GaugeMetricFamily(
        "bidlab_watch_bidder_up", "Whether the bidder gave its metrics.", labels=["bidder"]
    )
    for position, families in enumerate(answers):
        up.add_metric([str(position)], families is not None)
        for family in families or ():
            target = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            for sample in family.samples:
                target.add_sample(sample.name, sample.labels | {"bidder": str(position)}, sample.value)
    return Gathered([*merged.values(), up])


async def _families_of(admin_url: str, session: aiohttp.ClientSession) -> list[Metric] | None:
    try:
        url = f"{admin_url.rstrip('/')}/metrics"
        async with session.get(url, timeout=BIDDER_TIMEOUT, raise_for_status=True) as response:
            return list(text_string_to_metric_families(await response.text()))
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None
