"""The flags that describe a bidder given by its URL."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exchange.endpoint import Endpoint


def header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ArgumentTypeError("write a header as 'Name: value'")
    return name.strip(), value.strip()


def add_endpoint_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the bidder").add_argument
    add(
        "-H", "--header", type=header, action="append", metavar="'NAME: VALUE'", help="sent with each request"
    )
    add("--gzip", action="store_true", help="compress requests, and ask for compressed answers")
    add("--currency", type=str.upper, metavar="CODE", help="the currency that it bids in, such as USD")
    add("--price-scale", type=float, metavar="X", help="multiplies every price that it sees")
    add("--notice-host", action="append", metavar="HOST", help="a host or network for its notices")
    add("--connections", type=int, metavar="N", help="the most connections that one process opens to it")
    add("--pipelining", action="store_true", help="send all requests down one connection, without waiting")


def endpoint_from(url: str, args: Namespace) -> Endpoint:
    from exchange.endpoint import Endpoint
    from replay.cli.flag_settings import settings_from

    flags = vars(args) | {"url": url, "headers": dict(args.header or ())}
    return settings_from(flags, Endpoint, notice_hosts="notice_host")
