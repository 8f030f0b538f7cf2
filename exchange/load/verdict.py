"""Turns a tally into figures, and holds them to the user's thresholds."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from exchange import books
from exchange.faults import Share
from exchange.load.tally import Histogram, Tally
from exchange.openrtb.money import to_money

# The generator is the limit when its p99 lag is over this part of the deadline, and over what timers cause.
LAG_SHARE_OF_TMAX = 0.2
TIMER_LAG_MS = 3.0


class Thresholds(Struct, frozen=True, kw_only=True):
    """Shares are of the requests offered, or of the notices."""

    max_p99: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    max_late: Share | None = None
    max_errors: Share | None = None
    max_invalid: Share | None = None
    # Late, invalid and errors together.
    max_missed: Share | None = None
    min_bid_rate: Share | None = None
    max_undelivered: Share | None = None


def figures(tally: Tally, seconds: float, tmax_ms: float) -> dict[str, Any]:
    requests, totals, notices = Counter(tally.requests), Counter(tally.totals), Counter(tally.notices)
    offered = sum(requests[outcome] for outcome in books.OUTCOMES)
    unsent = requests[books.SKIPPED]
    lag_ms = Histogram(tally.lag).percentiles_ms()
    return {
        "tmax_ms": tmax_ms,
        "seconds": seconds,
        "offered": offered,
        "answered": requests["answered"],
        "bids": requests[books.BID],
        "no_bids": requests[books.NO_BID],
        "invalid": requests[books.INVALID],
        "partly_invalid": totals["partly_invalid"],
        "late": requests[books.LATE] + unsent,
        "errors": requests[books.HTTP_ERROR] + requests[books.CONNECTION_ERROR],
        "http_errors": requests[books.HTTP_ERROR],
        "connection_errors": requests[books.CONNECTION_ERROR],
        "unsent": unsent,
        "resent": totals["resent"],
        "wins": totals["wins"],
        "clicks": totals["clicks"],
        "spend": to_money(totals["spend_nanos"]),
        "offered_rate": offered / seconds,
        "sent_rate": (offered - unsent) / max(seconds, tally.last_sent_s),
        "generator_limited": unsent > 0
        or (lag_ms["p99"] or 0) > max(TIMER_LAG_MS, LAG_SHARE_OF_TMAX * tmax_ms),
        "latency_ms": Histogram(tally.latency).percentiles_ms(),
        "lag_ms": lag_ms,
        "invalid_by_rule": tally.invalid,
        "examples": tally.examples,
        "notices": {
            outcome: {kind: notices[f"{outcome} {kind}"] for kind in books.NOTICE_KINDS}
            for outcome in books.NOTICE_OUTCOMES
        },
    }


def missed_share(result: dict[str, Any]) -> float:
    missed = result["late"] + result["invalid"] + result["partly_invalid"] + result["errors"]
    return float(missed) / max(1, int(result["offered"]))


def failures(result: dict[str, Any], thresholds: Thresholds) -> Iterator[str]:
    if not result["bids"] + result["no_bids"]:
        yield "no request got a valid answer in time"
        return
    if thresholds.max_p99 is not None and (p99 := result["latency_ms"]["p99"]) > thresholds.max_p99:
        yield f"p99 is {p99:.2f} ms, above --max-p99 {thresholds.max_p99:g}"
    shares = {name: result[name] / result["offered"] for name in ("late", "errors", "invalid", "bids")}
    shares["invalid"] += result["partly_invalid"] / result["offered"]
    shares["missed"] = missed_share(result)
    for name in ("late", "errors", "invalid", "missed"):
        limit = getattr(thresholds, f"max_{name}")
        if limit is not None and shares[name] > limit:
            yield f"{name}: {shares[name]:.2%} of requests, above --max-{name} {limit:.2%}"
    if thresholds.min_bid_rate is not None and shares["bids"] < thresholds.min_bid_rate:
        yield f"bids: {shares['bids']:.2%} of requests, below --min-bid-rate {thresholds.min_bid_rate:.2%}"
    delivered, *failed = (sum(result["notices"][end].values()) for end in ("delivered", "lost", "blocked"))
    undelivered = sum(failed) / max(delivered + sum(failed), 1)
    if (limit := thresholds.max_undelivered) is not None and undelivered > limit:
        yield f"undelivered: {undelivered:.2%} of notices, above --max-undelivered {limit:.2%}"


def warnings(result: dict[str, Any]) -> Iterator[str]:
    if result["generator_limited"]:
        yield (
            f"The generator, not the bidder, was the limit: its p99 lag was {result['lag_ms']['p99']:.1f} ms,"
            " and latency includes that. Add --processes or --shard, or lower the rate."
        )
    if result["no_bids"] and not result["bids"]:
        yield "The bidder never bid. If it wants other traffic, see --currency, --price-scale and --requests."
    if result["resent"]:
        yield f"{result['resent']:,} requests were sent again after the bidder closed a reused connection."
    if "currency" in result["invalid_by_rule"]:
        yield "Some bids were in a currency that the requests do not allow. --currency names the bidder's."
