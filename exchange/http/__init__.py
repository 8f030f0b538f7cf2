"""The HTTP client and server of the auction path."""
