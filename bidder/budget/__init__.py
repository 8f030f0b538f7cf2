"""The ledger, pacing and the bank."""
