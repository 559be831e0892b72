"""Encoding photos and masks as the bytes of image files."""

import struct

import cv2
import numpy as np
from zlib_ng import zlib_ng

from ocsod.core.images import png
from ocsod.schemas.geometry import Bitmap, Pixels


def jpeg_bytes(pixels: Pixels, quality: int = 90) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def png_bytes(bitmap: Bitmap) -> bytes:
    """Encode a mask as an 8-bit greyscale PNG of 0 and 255."""
    height, width = bitmap.shape
    rows = np.zeros((height, width + 1), np.uint8)  # A row's first byte names its filter, and 0 means none.
    np.multiply(bitmap.view(np.uint8), np.uint8(255), out=rows[:, 1:])
    # A mask is all runs, and zlib-ng packs those four times as fast as OpenCV's encoder does.
    packer = zlib_ng.compressobj(strategy=zlib_ng.Z_RLE)
    header, data = (
        struct.pack(">II", width, height) + png.PLAIN_GREY,
        packer.compress(rows.data) + packer.flush(),
    )
    return png.SIGNATURE + png.chunk(b"IHDR", header) + png.chunk(b"IDAT", data) + png.chunk(b"IEND", b"")
