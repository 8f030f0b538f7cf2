"""The requests of a load test. They are made beforehand and used in turn, so that sending costs little."""

import secrets
from collections.abc import Iterable

from exchange.lot import Lot

ID_START = b'{"id":"'


class Traffic:
    """With `fresh_ids`, every request's id gets a prefix of its own. Bodies must then start with the id."""

    def __init__(self, lots: Iterable[Lot], *, fresh_ids: bool, synthetic: bool = False) -> None:
        self.lots = list(lots)
        self.synthetic = synthetic
        self._fresh_ids = fresh_ids
        self.start_afresh()

    def start_afresh(self) -> None:
        """Numbers restart in each warm-up, step and run, but a bidder must not see an id twice."""
        self._prefix = b"%b%b-%%d-" % (ID_START, secrets.token_hex(3).encode())

    def lot(self, number: int) -> Lot:
        lot = self.lots[number % len(self.lots)]
        body = self._prefix % number + lot.body[len(ID_START) :] if self._fresh_ids else lot.body
        return Lot(
            number,
            lot.time_ms,
            lot.request_id,
            body,
            lot.floor_micros,
            lot.outside_micros,
            lot.click_threshold,
        )
