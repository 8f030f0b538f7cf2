"""A bid on its way through an auction."""

from msgspec import Struct

from exchange.openrtb.request import BidRequest
from exchange.openrtb.response import Bid, BidResponse, SeatBid
from exchange.openrtb.rules import Breach


class Offer(Struct, gc=False):
    request: BidRequest
    response: BidResponse
    seatbid: SeatBid
    bid: Bid

    # Set by `judge`. `at` is the auction type that applies: the deal's, or else the request's.
    breach: Breach | None = None
    price_micros: int = 0
    floor_micros: int = 0
    at: int | None = None

    # Set by the exchange, which converts the prices above to its own money: the seat's, over `scale`.
    seat: int = 0
    scale: float = 1.0

    # Set by the auction. A loser has no price, and a barred bid no least bid that would have won.
    loss: int = 0
    paid_micros: int | None = None
    # The winner's price, where losers may know it.
    disclosed_micros: int | None = None
    least_micros: int | None = None
