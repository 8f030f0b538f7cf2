"""What the exchange sells. Logs, the generator and the arena supply lots."""

from msgspec import Struct


class Lot(Struct, gc=False):
    """One auction. Bidders see `body` and nothing else."""

    number: int
    time_ms: int
    request_id: str
    body: bytes
    floor_micros: int
    # The best bid from outside the seats: in a log, the price that was paid.
    outside_micros: int
    # A win is clicked when its creative's appeal, 1 unless set, is above this.
    # So a logged click is 0, and no click is infinity.
    click_threshold: float
