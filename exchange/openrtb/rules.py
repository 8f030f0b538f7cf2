"""The rules that an answer can break. The auction, `bidlab load` and `bidlab check` share them."""

from typing import NamedTuple

from exchange.openrtb.codes import Loss


class Rule(NamedTuple):
    name: str
    # Of the OpenRTB 2.6 specification.
    section: str
    loss: Loss = Loss.INVALID_RESPONSE
    # A broken "must" voids the bid. A broken "should" is only reported by `bidlab check`.
    must: bool = True


class Breach(NamedTuple):
    rule: Rule
    message: str


HTTP = Rule("http", "2.1")
ANSWER_SIZE = Rule("answer-size", "2.1")
JSON = Rule("json", "2.3")
FIELD_TYPE = Rule("field-type", "4.2")
RESPONSE_ID = Rule("response-id", "4.2.1", Loss.INVALID_AUCTION_ID)
CURRENCY = Rule("currency", "3.2.1")
BID_ID = Rule("bid-id", "4.2.3")
IMP_ID = Rule("imp-id", "4.2.3")
PRICE = Rule("price", "4.2.3", Loss.NO_PRICE)
FLOOR = Rule("floor", "3.2.4", Loss.BELOW_FLOOR)
SEAT = Rule("blocked-seat", "3.2.1", Loss.SEAT_BLOCKED)
PRIVATE_AUCTION = Rule("private-auction", "3.2.11", Loss.INVALID_DEAL)
DEAL_ID = Rule("deal-id", "4.2.3", Loss.INVALID_DEAL)
DEAL_FLOOR = Rule("deal-floor", "3.2.12", Loss.BELOW_DEAL_FLOOR)
DEAL_SEAT = Rule("deal-seat", "3.2.12", Loss.SEAT_BLOCKED)
DEAL_ADVERTISER = Rule("deal-advertiser", "3.2.12", Loss.NOT_ALLOWED_IN_DEAL)
MEDIA_TYPE = Rule("media-type", "3.2.4", Loss.FORMAT)
SIZE = Rule("size", "3.2.6", Loss.SIZE)
SECURE = Rule("secure", "3.2.4", Loss.NOT_SECURE)
ADVERTISER = Rule("blocked-advertiser", "3.2.1", Loss.ADVERTISER)
CATEGORY = Rule("blocked-category", "3.2.1", Loss.CATEGORY)
APP = Rule("blocked-app", "3.2.1", Loss.APP_BUNDLE)
LANGUAGE = Rule("language", "3.2.1", Loss.LANGUAGE)
ATTRIBUTE = Rule("blocked-attribute", "3.2.6", Loss.ATTRIBUTE)
BANNER_TYPE = Rule("blocked-banner-type", "3.2.6", Loss.AD_TYPE)

MARKUP = Rule("markup", "4.3", Loss.NO_MARKUP, must=False)
CREATIVE_ID = Rule("creative-id", "4.2.3", Loss.NO_CREATIVE_ID, must=False)
ADVERTISER_DOMAIN = Rule("advertiser-domain", "4.2.3", Loss.INVALID_ADVERTISER_DOMAIN, must=False)
