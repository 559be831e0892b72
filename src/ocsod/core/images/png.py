"""The chunks of a PNG file, and a fast decoder for the masks that a release holds."""

import struct
from collections.abc import Iterator

import numpy as np
from zlib_ng import zlib_ng

from ocsod.schemas.geometry import Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PLAIN_GREY = bytes([8, 0, 0, 0, 0])
"""The end of the header of an 8-bit greyscale image that is not interlaced."""


def chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's type and data, up to the chunk that ends the image."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND" and start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start + 8 : start + 8 + length]
        start += length + 12


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib_ng.crc32(kind + data))


def decode_unfiltered(content: bytes) -> Pixels | None:
    """Decode a PNG that `png_bytes` wrote, ten times as fast as Pillow. Return None for any other file."""
    if not content.startswith(SIGNATURE) or content[24:29] != PLAIN_GREY:
        return None
    width, height = struct.unpack_from(">II", content, 16)
    compressed = b"".join(data for kind, data in chunks(content) if kind == b"IDAT")
    try:
        stored = zlib_ng.decompressobj().decompress(compressed, height * (width + 1))
        rows = np.frombuffer(stored, np.uint8).reshape(height, width + 1)
    except (zlib_ng.error, ValueError, OverflowError):  # type: ignore[misc]
        return None
    # Each row starts with the number of its filter, and 0 means none.
    return None if rows[:, 0].any() else rows[:, 1:]
