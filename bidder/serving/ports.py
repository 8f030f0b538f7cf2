"""The listening sockets. The supervisor owns them, so a worker's notices wait for its successor."""

import socket
from contextlib import suppress

from bidder.settings import BidderSettings
from exchange.openrtb.errors import InputError

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}


def bind(host: str, port: int) -> socket.socket:
    """The first worker that is ready starts the listening, so an open port means a seat that bids."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, OverflowError, TypeError) as error:
        listener.close()
        raise InputError(f"cannot listen on {host}:{port} ({error}); pick another address or port") from None
    return listener


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def origin(host: str, port: int) -> str:
    host = _WILDCARDS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def notice_listeners(settings: BidderSettings, remembered: list[int]) -> list[socket.socket]:
    """With several workers, a port for each: as given, as before the restart, or else a free one."""
    if settings.workers == 1:
        return []
    if settings.notice_port:
        return [bind(settings.host, settings.notice_port + n) for n in range(settings.workers)]
    again = {}
    for position, port in enumerate(remembered[: settings.workers]):
        with suppress(InputError):
            again[position] = bind(settings.host, port)
    return [again.get(position) or bind(settings.host, 0) for position in range(settings.workers)]
