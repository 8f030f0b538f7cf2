"""The listening sockets. The supervisor owns them, so a worker's notices wait for its successor."""

import socket
from contextlib import suppress

from bidder.settings import BidderSettings
from exchange.openrtb.errors import InputError

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); pick another port") from None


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
        return [listen(settings.host, settings.notice_port + n) for n in range(settings.workers)]
    again = {}
    for position, port in enumerate(remembered[: settings.workers]):
        with suppress(InputError):
            again[position] = listen(settings.host, port)
    return [again.get(position) or listen(settings.host, 0) for position in range(settings.workers)]
