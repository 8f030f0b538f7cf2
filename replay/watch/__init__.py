"""Watching a run while it goes: one address for Prometheus, and a live page."""
