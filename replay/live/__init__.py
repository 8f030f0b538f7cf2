"""A replay over HTTP, against bidder processes."""
