"""Random draws that depend only on a seed and an auction's number, so that every driver draws the same.

Products stay under 63 bits, which makes Python's integers and compiled ones agree.
"""

from zlib import crc32


def stream_of(seed: int, purpose: str) -> int:
    """The key of one independent sequence of draws, such as a seat's bids or the exchange's ties."""
    return crc32(f"{seed}/{purpose}".encode())


def draw(stream: int, number: int) -> float:
    """Uniform on [0, 1)."""
    bits = (number ^ number >> 32) & 0xFFFFFFFF
    bits = (bits ^ bits >> 16) * 0x21F0AAAD + stream & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * 0x735A2D97 & 0xFFFFFFFF
    bits = (bits ^ bits >> 15 ^ stream) * 0x21F0AAAD & 0xFFFFFFFF
    return (bits ^ bits >> 16) / 0x100000000
