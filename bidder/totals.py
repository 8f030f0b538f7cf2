"""A seat's results, as its own books have them."""

from msgspec import Struct


class ArmTotals(Struct, kw_only=True):
    """What one arm did under one version of the plan on one day, counting outcomes however late."""

    # Days since 1970-01-01, in the campaign's time zone.
    day: int
    campaign: str
    arm: str
    version: int
    # The name of the window that was open, if any.
    window: str = ""
    auctions: int = 0
    bids: int = 0
    wins: int = 0
    clicks: int = 0
    spend_nanos: int = 0
    # The sum of pCTR over wins.
    expected_clicks: float = 0.0
    # Sums of squares over wins, of pCTR and of cost in money, for standard errors.
    pctr_squares: float = 0.0
    cost_squares: float = 0.0
