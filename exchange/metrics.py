"""The exchange's books as Prometheus series. Nothing is counted twice: a scrape reads the books."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from exchange.auction import Exchange
from exchange.books import LATENCY_BOUNDS_SECONDS
from exchange.openrtb.money import to_money

_BOUNDS = [*map(str, LATENCY_BOUNDS_SECONDS), "+Inf"]


def _counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"bidlab_exchange_{name}", description, labels=["seat", *labels])


class ExchangeCollector(Collector):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def collect(self) -> Iterator[Metric]:
        answers = _counter("answers", "Answers to bid requests.", "outcome")
        invalid = _counter("invalid", "Broken rules.", "rule")
        wins = _counter("wins", "Impressions won.")
        clicks = _counter("clicks", "Clicks on the impressions won.")
        spend = _counter("spend", "Money billed.")
        notices = _counter("notices", "Notices, and what happened to them.", "kind", "outcome")
        latency = HistogramMetricFamily(
            "bidlab_exchange_latency_seconds", "Time from request to answer.", labels=["seat"]
        )
        for seat, books in self._exchange.books.items():
            for outcome, count in books.answers.items():
                answers.add_metric([seat, outcome], count)
            # Copied, since the auctions may add a rule while another thread scrapes.
            for rule, count in dict(books.invalid).items():
                invalid.add_metric([seat, rule], count)
            wins.add_metric([seat], books.wins)
            clicks.add_metric([seat], books.clicks)
            spend.add_metric([seat], to_money(books.spend_nanos))
            for outcome, kinds in books.notices.items():
                for kind, count in kinds.items():
                    notices.add_metric([seat, kind, outcome], count)
            buckets = list(zip(_BOUNDS, accumulate(books.latency_counts), strict=True))
            latency.add_metric([seat], buckets, books.latency_seconds)
        yield CounterMetricFamily("bidlab_exchange_auctions", "Auctions closed.", self._exchange.auctions)
        yield from (answers, invalid, wins, clicks, spend, notices, latency)
