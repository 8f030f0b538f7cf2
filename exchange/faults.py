"""Faults that the exchange commits on purpose with its notices, to test a bidder's books."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from exchange.openrtb.errors import InputError

Share = Annotated[float, Meta(ge=0, le=1)]


class Faults(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Each is the share of notices that it strikes."""

    # The attempt is not made, and is retried like one that failed.
    drop: Share = 0.0
    # A second copy follows the first.
    repeat: Share = 0.0
    # The notice waits for up to `delay_ms`.
    delay: Share = 0.0
    # The notice changes places with the seat's next one.
    reorder: Share = 0.0
    # The notice is never sent.
    lose: Share = 0.0
    delay_ms: Annotated[float, Meta(gt=0, le=5000)] = 50.0

    def __bool__(self) -> bool:
        return bool(self.drop or self.repeat or self.delay or self.reorder or self.lose)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads "drop=0.05,repeat=0.05"."""
        try:
            pairs = (part.partition("=") for part in text.split(","))
            return msgspec.convert({name.strip(): float(value) for name, _, value in pairs}, cls)
        except ValueError as error:
            raise InputError(
                f"--faults {text}: {error}; write it like drop=0.05,delay=0.05, "
                f"with any of {', '.join(cls.__struct_fields__)}"
            ) from None
