"""Compressed bodies, with a bound on what they unpack to."""

import zlib


class BodyTooLarge(ValueError):
    pass


def gunzip(body: bytes, limit: int) -> bytes:
    """Raises BodyTooLarge past `limit` bytes, and zlib.error for anything but whole gzip data."""
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    plain = stream.decompress(body, limit + 1)
    if len(plain) > limit:
        raise BodyTooLarge(f"the body unpacks to more than {limit} bytes")
    if not stream.eof:
        raise zlib.error("the gzip data ends early")
    return plain
