"""Why the bidder passed. A name labels the metric, and its value is the response's `nbr`."""

from enum import IntEnum


class NoBid(IntEnum):
    technical_error = 1
    blocked_site = 7
    # The load is shed with a bare 204, since reading the request's id is most of the work.
    overloaded = 15
    # OpenRTB has no codes for the rest, and leaves 500 and up to the parties.
    price = 500
    budget = 501
    lease = 502
    targeting = 503
    no_banner = 504
    no_creative = 505
    currency = 506
    private_auction = 507
    seat_blocked = 508
    draining = 509
    too_many_holds = 510
