from bidder.launch import start_bidder
from bidder.settings import BidderSettings


def test_our_own_bidder_breaks_no_rule_of_either_strength(bidlab):
    with start_bidder(BidderSettings(port=0, admin_port=0)) as bidder:
        result = bidlab.json("check", bidder.bid_url, "--tmax", 2000, "--strict")
    assert (result["passed"], result["failures"]) == (True, [])
    assert result["bids"] > 50
