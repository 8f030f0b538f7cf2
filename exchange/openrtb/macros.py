"""The substitution macros of notice URLs. A value that is not known becomes an empty string."""

import time
from base64 import urlsafe_b64encode
from collections.abc import Callable

from exchange.openrtb.money import MICROS_PER_CPM
from exchange.openrtb.offer import Offer


def _cpm(micros: int | None, scale: float) -> str:
    """Exact, in the seat's money, with no exponent and no trailing zeros."""
    if micros is None:
        return ""
    whole, fraction = divmod(micros if scale == 1.0 else round(micros * scale), MICROS_PER_CPM)
    return f"{whole}.{fraction:06d}".rstrip("0") if fraction else str(whole)


def _bid_ratio(offer: Offer) -> str:
    if offer.paid_micros is None or not offer.price_micros:
        return ""
    return _cpm(round(MICROS_PER_CPM * offer.paid_micros / offer.price_micros), 1.0)


_VALUES: dict[str, Callable[[Offer], str | None]] = {
    "AUCTION_ID": lambda offer: offer.request.id,
    "AUCTION_BID_ID": lambda offer: offer.response.bidid,
    "AUCTION_IMP_ID": lambda offer: offer.bid.impid,
    "AUCTION_SEAT_ID": lambda offer: offer.seatbid.seat,
    "AUCTION_AD_ID": lambda offer: offer.bid.adid,
    "AUCTION_PRICE": lambda offer: _cpm(
        offer.disclosed_micros if offer.loss else offer.paid_micros, offer.scale
    ),
    "AUCTION_CURRENCY": lambda offer: offer.response.cur or "USD",
    "AUCTION_MBR": _bid_ratio,
    "AUCTION_LOSS": lambda offer: str(offer.loss),
    "AUCTION_MIN_TO_WIN": lambda offer: _cpm(offer.least_micros, offer.scale),
    "AUCTION_MULTIPLIER": lambda offer: "" if offer.loss else "1",
    "AUCTION_IMP_TS": lambda offer: "" if offer.loss else str(time.time_ns() // 1_000_000),
    "AUCTION_DISCOUNT_PCT": lambda offer: "" if offer.loss else "0",
    "AUCTION_DISCOUNT_CPM": lambda offer: "" if offer.loss else "0",
}


def _in_base64(value: Callable[[Offer], str | None]) -> Callable[[Offer], str]:
    return lambda offer: urlsafe_b64encode((value(offer) or "").encode()).decode()


_VALUES |= {f"{name}:B64": _in_base64(value) for name, value in _VALUES.items()}


def expand(text: str, offer: Offer) -> str:
    """Macros that OpenRTB does not define stay as they are."""
    expanded, *parts = text.split("${")
    for part in parts:
        name, closed, rest = part.partition("}")
        value = _VALUES.get(name)
        expanded += (value(offer) or "") + rest if value and closed else "${" + part
    return expanded
