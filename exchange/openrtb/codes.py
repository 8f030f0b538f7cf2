"""OpenRTB's code lists: auction types, why a bidder did not bid, and why a bid lost."""

from enum import IntEnum

# The values of `at`. The last is for deals only. They are plain numbers, since every bid compares them.
FIRST_PRICE, SECOND_PRICE, FIXED_PRICE = 1, 2, 3
# The language of a creative that has none.
NO_WORDS = "xx"


class NoBid(IntEnum):
    """The response's `nbr`. Codes from 500 up are a party's own."""

    UNKNOWN_ERROR = 0
    TECHNICAL_ERROR = 1
    INVALID_REQUEST = 2
    KNOWN_CRAWLER = 3
    SUSPECTED_NON_HUMAN = 4
    DATA_CENTRE_IP = 5
    UNSUPPORTED_DEVICE = 6
    BLOCKED_PUBLISHER = 7
    UNMATCHED_USER = 8
    DAILY_USER_CAP = 9
    DAILY_DOMAIN_CAP = 10
    ADS_TXT_UNAVAILABLE = 11
    ADS_TXT_VIOLATION = 12
    ADS_CERT_UNAVAILABLE = 13
    ADS_CERT_VIOLATION = 14
    TOO_LITTLE_TIME = 15
    INCOMPLETE_SUPPLY_CHAIN = 16
    BLOCKED_SUPPLY_CHAIN_NODE = 17


class Loss(IntEnum):
    """The values of ${AUCTION_LOSS} that this exchange has grounds to send."""

    WON = 0
    EXPIRED = 2
    INVALID_RESPONSE = 3
    INVALID_DEAL = 4
    INVALID_AUCTION_ID = 5
    INVALID_ADVERTISER_DOMAIN = 6
    NO_MARKUP = 7
    NO_CREATIVE_ID = 8
    NO_PRICE = 9
    BELOW_FLOOR = 100
    BELOW_DEAL_FLOOR = 101
    OUTBID = 102
    LOST_TO_DEAL = 103
    SEAT_BLOCKED = 104
    SIZE = 203
    FORMAT = 204
    ADVERTISER = 205
    NOT_SECURE = 207
    LANGUAGE = 208
    CATEGORY = 209
    ATTRIBUTE = 210
    AD_TYPE = 211
    NOT_ALLOWED_IN_DEAL = 213
    APP_BUNDLE = 215
    # Our own: the bid was the best, but another in its all-or-nothing group lost.
    GROUP_INCOMPLETE = 500
    # Our own: the exchange keeps this seat's budget, and the bid is above what is left.
    OVER_BUDGET = 501
