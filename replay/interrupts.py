"""Ctrl-C as a request to finish early, with the results so far."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, current_thread, main_thread

INTERRUPTED_STATUS = 130


@contextmanager
def first_interrupt_sets(stop: Event) -> Iterator[None]:
    """A second one interrupts as usual."""

    def on_interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stop.set()

    if current_thread() is not main_thread():
        yield
        return
    usual = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
