"""Bandit policies, for the arena and for choosing creatives."""
