"""Open-loop load: requests leave on a schedule, whatever the bidder does."""
