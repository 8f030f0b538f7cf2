"""What a seat knows from earlier days. With none, these priors stand."""

from typing import Annotated, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from exchange.openrtb.clock import HOURS
from exchange.openrtb.money import MAX_CPM

# iPinYou's prices are whole numbers up to this CPM.
TOP_PRICE = 300

Count = Annotated[int, Meta(ge=0, le=10**15)]
ByHour = Annotated[tuple[Count, ...], Meta(min_length=HOURS, max_length=HOURS)]


class History(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    avg_ctr: Annotated[float, Meta(ge=1e-9, le=1)] = 0.0008
    mean_price: Annotated[float, Meta(ge=1e-6, le=MAX_CPM)] = 70.0
    # Mean bid over mean price paid.
    ratio: Annotated[float, Meta(gt=0, le=1e12)] = 1.5
    # How many impressions the averages rest on. With none, the average CTR follows the pCTRs seen.
    impressions: Count = 0
    # The traffic forecast, which a seat corrects as the day goes unless it is exact.
    auctions_per_day: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    traffic_is_exact: bool = False
    # Traffic in each UTC hour, on any scale. Without it, traffic and planned spend are even over the day.
    hourly: ByHour | None = None
    # What a buyer with one price per click spends in each hour. `dual` saves money for the richer ones.
    hourly_spend: ByHour | None = None
    # Impressions at each whole price from 0.
    price_counts: Annotated[tuple[Count, ...], Meta(max_length=TOP_PRICE + 1)] = ()

    def beside_model(self, avg_ctr: float) -> Self:
        """With no earlier clicks to go by, a model's own average is a better start than the prior."""
        return self if self.impressions else replace(self, avg_ctr=avg_ctr)
