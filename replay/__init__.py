"""Puts a log or a simulated world through the exchange and the bidder."""
