"""The controller on a replayed log: its windows, its warm start and its results."""
