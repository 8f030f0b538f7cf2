"""The auctions of a replay in one process, on the bidder's and the exchange's own functions."""
