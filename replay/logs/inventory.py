"""What the synthetic market has for sale: slots on domains, seen from devices in cities.

The shares are rounded from iPinYou's advertiser 1458, and every name is made up. The inventory is the same
for all seeds, so a model trained on one synthetic log means something on another.

An `appeal` is a term of the log of the true CTR. A slot's `dearness` is a term of its price's normal score.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

SLOTS = 12_000
DOMAINS = 5_000
CITIES = 360
REGIONS = 35
TAG_SETS = 4_096
# Slots this popular are dealt their traits with care, since one of them can upset a share.
HEAD_SLOTS = 150

# (exchange, floor): share of traffic
FLOORS = {
    **{(1, 0): 0.332, (2, 5): 0.225, (2, 4): 0.017, (2, 59): 0.014, (2, 148): 0.012, (2, 162): 0.012},
    **{(2, 133): 0.011, (3, 70): 0.146, (3, 50): 0.098, (3, 80): 0.063, (3, 20): 0.049, (3, 31): 0.021},
}
# (width, height, appeal): share
SIZES = {
    **{(1000, 90, -0.25): 0.28, (336, 280, 0.3): 0.21, (728, 90, -0.15): 0.21, (160, 600, -0.1): 0.11},
    **{(300, 250, 0.35): 0.07, (250, 250, 0.15): 0.05, (468, 60, -0.3): 0.04, (960, 90, 0.0): 0.03},
}
# (visibility, appeal): share
VISIBILITIES = {(0, 0.0): 0.49, (2, -0.2): 0.41, (1, 0.55): 0.095, (255, 0.0): 0.005}

WEBKIT = "AppleWebKit/537.1 (KHTML, like Gecko)"
# (user agent, appeal): share
DEVICES = {
    ("Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 5.1; Trident/4.0; .NET CLR 2.0.{})", 0.0): 0.33,
    ("Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1; SV1; .NET CLR 3.5.{})", 0.1): 0.13,
    ("Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; WOW64; Trident/5.0; KB{})", -0.1): 0.15,
    (f"Mozilla/5.0 (Windows NT 6.1) {WEBKIT} Chrome/21.0.{{}}.89 Safari/537.1", -0.15): 0.33,
    ("Mozilla/5.0 (Windows NT 6.1; rv:21.0) Gecko/20100101 Firefox/21.0.{}", -0.4): 0.02,
    (f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_8_3) {WEBKIT} Version/6.0.{{}} Safari/537.1", -0.3): 0.01,
    (f"Mozilla/5.0 (Linux; U; Android 4.0.4; zh-cn; Build/{{}}) {WEBKIT} Mobile Safari/537.1", 1.5): 0.018,
    (f"Mozilla/5.0 (iPad; CPU OS 6_1 like Mac OS X) {WEBKIT} Mobile/10B{{}} Safari/537.1", 1.2): 0.012,
}
BUILDS_PER_DEVICE = 400


@dataclass(frozen=True)
class Inventory:
    """Each table has a row per choice, with its `share` of traffic."""

    slots: pl.DataFrame
    devices: pl.DataFrame
    places: pl.DataFrame
    tags: pl.Series


@cache
def inventory() -> Inventory:
    rng = np.random.default_rng(1458)
    return Inventory(_slots(rng), _devices(), _places(rng), _tags(rng))


def random_hex(rng: np.random.Generator, count: int, digits: int) -> pl.Series:
    lines = rng.bytes(count * digits // 2).hex("\n", digits // 2)
    return pl.read_csv(lines.encode(), has_header=False, infer_schema=False).to_series()


def _long_tail(count: int, exponent: float, offset: float) -> NDArray[np.float64]:
    weights = (np.arange(count, dtype=np.float64) + offset) ** -exponent
    return weights / float(weights.sum())


def _deal(rng: np.random.Generator, traffic: NDArray[np.float64], shares: Mapping[Any, float]) -> Any:
    """A trait for each slot, such that the traits get their shares of traffic. One array per part of it."""
    left = np.array(list(shares.values()))
    picks = np.empty(len(traffic), dtype=np.int64)
    for slot in range(HEAD_SLOTS):
        room = np.where(left >= min(traffic[slot], left.max()), left, 0.0)
        picks[slot] = rng.choice(len(left), p=room / room.sum())
        left[picks[slot]] -= traffic[slot]
    picks[HEAD_SLOTS:] = rng.choice(len(left), len(traffic) - HEAD_SLOTS, p=left / left.sum())
    return np.array(list(shares))[picks].T


def _standardised(values: NDArray[np.float64], share: NDArray[np.float64]) -> Any:
    centred = values - share @ values
    return centred / np.sqrt(share @ centred**2)


def _slots(rng: np.random.Generator) -> pl.DataFrame:
    share = _long_tail(SLOTS, 1.27, 2.6)
    domain = rng.choice(DOMAINS, SLOTS, p=_long_tail(DOMAINS, 0.8, 1.0))
    exchange, floor = _deal(rng, share, FLOORS)
    width, height, size_appeal = _deal(rng, share, SIZES)
    visibility, visibility_appeal = _deal(rng, share, VISIBILITIES)
    own_appeal = _standardised(rng.normal(size=DOMAINS)[domain] + rng.normal(size=SLOTS), share)
    appeal = 0.79 * own_appeal + size_appeal + visibility_appeal + 0.002 * floor
    return pl.DataFrame(
        {
            "share": share,
            "appeal": appeal,
            "dearness": _standardised(0.6 * appeal + rng.normal(size=SLOTS), share),
            "floor": floor,
            "slot": "slot_" + random_hex(rng, SLOTS, 12),
            "domain": random_hex(rng, DOMAINS, 18).gather(domain),
            "exchange": exchange,
            "format": (exchange == 1).astype(np.int64),
            "visibility": visibility.astype(np.int64),
            "width": width.astype(np.int32),
            "height": height.astype(np.int32),
        }
    ).with_columns(
        pl.col("exchange", "format", "visibility").cast(pl.String),
        # Some publishers sell anonymously.
        domain=pl.when(pl.int_range(SLOTS) % 11 != 10).then("domain"),
    )


def _devices() -> pl.DataFrame:
    builds = _long_tail(BUILDS_PER_DEVICE, 1.3, 1.0)
    rows = [
        (share * build_share, appeal, pattern.format(1180 + build))
        for (pattern, appeal), share in DEVICES.items()
        for build, build_share in enumerate(builds.tolist())
    ]
    return pl.DataFrame(rows, schema=["share", "appeal", "user_agent"], orient="row")


def _places(rng: np.random.Generator) -> pl.DataFrame:
    region = np.sort(rng.choice(REGIONS, CITIES, p=_long_tail(REGIONS, 0.8, 3.0)))
    return pl.DataFrame(
        {
            "share": rng.permutation(_long_tail(CITIES, 0.8, 4.0)),
            "appeal": rng.normal(0, 0.15, REGIONS)[region],
            "region": region + 1,
            "city": np.arange(CITIES) + REGIONS + 1,
        }
    ).with_columns(pl.col("region", "city").cast(pl.String))


def _tags(rng: np.random.Generator) -> pl.Series:
    """Unlike iPinYou's, these say nothing about clicks."""
    tags = rng.integers(10_000, 10_070, (TAG_SETS, 24)).tolist()
    counts = (rng.geometric(0.16, TAG_SETS) - 1).tolist()
    sets = (dict.fromkeys(map(str, row[:count])) for row, count in zip(tags, counts, strict=True))
    return pl.Series([",".join(one) or None for one in sets])
