"""The one error for bad input, on both sides of the auction."""


class InputError(ValueError):
    """A user or a peer supplied something wrong. The message is one line: the place, value and remedy."""
