"""What a seat knows from earlier days. With none, these priors stand."""

from msgspec import Struct


class History(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    avg_ctr: float = 0.0008
    mean_price: float = 70.0
    auctions_per_day: float | None = None
