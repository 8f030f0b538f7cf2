"""Notice URLs: how a bid's are signed, and what happens when one is called.

    /win/LABEL/HOLD+SIGNATURE?price=...
    /loss/LABEL/HOLD+SIGNATURE?code=...
    /click/LABEL/HOLD+SIGNATURE

LABEL names the batch, and HOLD packs the bid's number, price and pCTR. Each kind has its own signature, so a
browser that is handed the click URL cannot settle or release the hold.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from binascii import hexlify, unhexlify
from hashlib import blake2b
from hmac import compare_digest
from math import ceil
from struct import Struct
from urllib.parse import unquote_to_bytes

from msgspec import msgpack

from bidder.budget.holds import Batch, Label
from bidder.budget.ledger import BOOKED, Ledger, Outcome
from exchange.openrtb.money import MAX_CPM, MICROS_PER_CPM

KINDS = ("win", "loss", "click")
_WIN, _LOSS, _CLICK = range(3)
_KIND_OF_PATH = {kind.encode(): position for position, kind in enumerate(KINDS)}
_HOLD = Struct("<qqd")
_HOLD_DIGITS = 2 * _HOLD.size
# One digest, in hex, is cut into an 80-bit signature for each kind.
_DIGEST_BYTES = 30
_split_signatures = Struct("20s20s20s").unpack
_decode_label = msgpack.Decoder(Label).decode
_BAD_PRICE = Outcome.BAD_PRICE
_NO_PRICE = (b"", b"${AUCTION_PRICE}")


class Signer:
    """Signs the holds of one batch."""

    __slots__ = ("_hasher", "batch", "label")

    def __init__(self, batch: Batch, label: bytes, hasher: blake2b) -> None:
        self.batch = batch
        self.label = label
        self._hasher = hasher

    def sign(self, number: int, price_micros: int, pctr: float) -> tuple[bytes, tuple[bytes, ...]]:
        """The hold, and its signatures for a win, a loss and a click."""
        hold = hexlify(_HOLD.pack(number, price_micros, pctr))
        hasher = self._hasher.copy()
        hasher.update(hold)
        return hold, _split_signatures(hexlify(hasher.digest()))


class Notices:
    def __init__(self, ledger: Ledger, key: bytes) -> None:
        self._ledger = ledger
        self._key = key
        self._live: dict[bytes, tuple[Batch, blake2b]] = {}
        self.counts = [dict.fromkeys(Outcome, 0) for _ in KINDS]

    def signer(self, batch: Batch) -> Signer:
        label = _encode_label(batch)
        self._live[label] = batch, self._hasher(label)
        return Signer(batch, label, self._live[label][1])

    def forget(self, batch: Batch) -> None:
        self._live.pop(_encode_label(batch), None)

    def receive(self, url: bytes) -> Outcome | None:
        """None if the URL is not a notice's."""
        path, _, query = url.partition(b"?")
        parts = path.split(b"/")
        kind = _KIND_OF_PATH.get(parts[1]) if len(parts) > 1 else None
        if kind is None:
            return None
        outcome = self._book(kind, parts[2], parts[3], query) if len(parts) == 4 else Outcome.FORGED
        self.counts[kind][outcome] += 1
        return outcome

    def _book(self, kind: int, label: bytes, signed: bytes, query: bytes) -> Outcome:
        hold, signature = signed[:_HOLD_DIGITS], signed[_HOLD_DIGITS:]
        live = self._live.get(label)
        hasher = self._hasher(label) if live is None else live[1].copy()
        hasher.update(hold)
        if not compare_digest(signature, _split_signatures(hexlify(hasher.digest()))[kind]):
            return Outcome.FORGED
        ledger = self._ledger
        batch = live[0] if live else ledger.past_batch(_decode_label(urlsafe_b64decode(label + b"==")))
        number, bid_micros, pctr = _HOLD.unpack(unhexlify(hold))
        if kind == _LOSS:
            # Some exchanges tell the winner too, with the code for "won". Its hold waits for the bill.
            return BOOKED if b"code=0" in query.split(b"&") else ledger.release(batch, number, bid_micros)
        if kind == _CLICK:
            return ledger.click(batch, number)

        try:
            cpm = float(query.removeprefix(b"price="))
        except ValueError:
            outcome = self._settle_oddly_priced(batch, number, bid_micros, pctr, query)
        else:
            outcome = self._settle(batch, number, bid_micros, pctr, cpm)
        if outcome is _BAD_PRICE:
            ledger.dispute(batch, number, bid_micros)
        return outcome

    def _settle(self, batch: Batch, number: int, bid_micros: int, pctr: float, cpm: float) -> Outcome:
        if not 0 <= cpm <= MAX_CPM * MICROS_PER_CPM:
            return _BAD_PRICE
        cost, rate = round(cpm * MICROS_PER_CPM), batch.label.rate
        if cost > (bid_micros if rate == 1 else price_on_wire(bid_micros, rate)):
            return _BAD_PRICE
        if rate != 1:
            cost = min(round(cost * rate), bid_micros)
        return self._ledger.settle(batch, number, bid_micros, cost, pctr)

    def _settle_oddly_priced(self, batch: Batch, number: int, bid: int, pctr: float, query: bytes) -> Outcome:
        """Exchanges escape the price, add parameters of their own, or leave the macro unfilled."""
        prices = (part[6:] for part in query.split(b"&") if part.startswith(b"price="))
        if (price := next(map(unquote_to_bytes, prices), None)) is None:
            return _BAD_PRICE
        if price in _NO_PRICE:
            outcome = self._ledger.settle(batch, number, bid, bid, pctr)
            return Outcome.UNPRICED if outcome is BOOKED else outcome
        try:
            cpm = float(price)
        except ValueError:
            return _BAD_PRICE
        return self._settle(batch, number, bid, pctr, cpm)

    def _hasher(self, label: bytes) -> blake2b:
        # BLAKE2 has no length extension, so a key in front makes a MAC, at half the cost of its keyed mode.
        return blake2b(blake2b(label, key=self._key, digest_size=32).digest(), digest_size=_DIGEST_BYTES)


def price_on_wire(price_micros: int, rate: float) -> int:
    """A price in a currency of which one unit is worth `rate`, rounded up to still meet its floor."""
    return ceil(price_micros / rate)


def _encode_label(batch: Batch) -> bytes:
    return urlsafe_b64encode(msgpack.encode(batch.label)).rstrip(b"=")
