"""A seat's Prometheus metrics. They are worked out at each scrape, and money comes from the ledgers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from bidder.serving.figures import counts_of, status_of, under
from bidder.serving.supervisor import Supervisor
from bidder.settings import LATENCY_BOUNDS
from bidder.status import Status

PREFIX = "bidlab_bidder_"
# Label values -> the value. None leaves the series out.
Series = Mapping[Any, float | None]
# Name, help, label names and series.
Family = tuple[str, str, list[str], Series]


class BidderCollector:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def collect(self) -> Iterator[Metric]:
        status, counts = status_of(self._supervisor), counts_of(self._supervisor)
        for kind, families in (
            (CounterMetricFamily, _counters(status, counts)),
            (GaugeMetricFamily, _gauges(status)),
        ):
            for name, meaning, labels, series in families:
                family = kind(PREFIX + name, meaning, labels=["seat", *labels])
                for values, value in series.items():
                    if value is not None:
                        family.add_metric([status.seat, *values], value)
                yield family
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        below = accumulate(counts[f"latency/{bucket}"] for bucket in range(len(bounds)))
        latency = HistogramMetricFamily(
            PREFIX + "latency_seconds", "From reading a bid request to writing its answer.", labels=["seat"]
        )
        latency.add_metric([status.seat], list(zip(bounds, below, strict=True)), counts["latency_ns"] / 1e9)
        yield latency


def _counters(status: Status, counts: Counter[str]) -> list[Family]:
    notices = {(kind, outcome): n for kind, each in status.notices.items() for outcome, n in each.items()}
    refusals = under("refusals/", counts)
    refusals["400"] = refusals.get("400", 0) + counts["malformed"]
    return [
        ("requests", "Bid requests received.", [], {(): counts["requests"]}),
        ("bids", "Bids made.", [], {(): status.bids}),
        ("no_bids", "Requests that got no bid.", ["reason"], {(k,): n for k, n in status.no_bids.items()}),
        (
            "refusals",
            "Requests refused as malformed or over a limit.",
            ["status"],
            {(k,): n for k, n in refusals.items()},
        ),
        ("wins", "Wins in the bidder's books.", [], {(): status.wins}),
        ("clicks", "Clicks in the bidder's books.", [], {(): status.clicks}),
        ("spend", "Money spent, by the bidder's books.", [], {(): status.spend}),
        ("expected_clicks", "The sum of pCTR over wins.", [], {(): status.expected_clicks}),
        ("overspend", "Money that late wins took beyond a day's budget.", [], {(): status.overspend}),
        ("notices", "Notices received.", ["kind", "outcome"], notices),
        ("lease_waits", "Times that a log's clock waited for the bank.", [], {(): counts["lease_waits"]}),
        ("worker_restarts", "Workers that died and were replaced.", [], {(): counts["restarts"]}),
    ]


def _gauges(status: Status) -> list[Family]:
    arms = {
        (campaign.name, name): arm for campaign in status.campaigns for name, arm in campaign.arms.items()
    }
    settings: Series = {
        (*key, name): value for key, arm in arms.items() for name, value in arm.settings.items()
    }
    by_campaign = {
        "budget": "Today's budget, in money.",
        "day_spend": "Money spent today, over all hosts.",
        "planned_spend": "Money that pacing meant to have spent by now today.",
        "written_off": "Money leased today to workers that died.",
    }
    return [
        ("holds", "Bids waiting for a notice.", [], {(): status.holds}),
        ("held", "Money reserved for bids waiting for a notice.", [], {(): status.held}),
        ("plan_version", "The version of the plan in force.", [], {(): status.version}),
        ("ready", "1 while the seat bids and reaches its bank.", [], {(): status.trouble is None}),
        (
            "pace",
            "Planned spend over spend, clipped.",
            ["campaign", "arm"],
            {k: a.pace for k, a in arms.items()},
        ),
        ("coefficient", "A setting of an arm's strategy.", ["campaign", "arm", "name"], settings),
        *(
            (name, meaning, ["campaign"], {(each.name,): getattr(each, name) for each in status.campaigns})
            for name, meaning in by_campaign.items()
        ),
    ]
