"""Encoding photos and masks as the bytes of image files."""

import cv2
import numpy as np

from ocsod.schemas.geometry import Bitmap, Pixels


def jpeg_bytes(pixels: Pixels, quality: int = 90) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def png_bytes(bitmap: Bitmap) -> bytes:
    """Encode a mask as an 8-bit greyscale PNG of 0 and 255."""
    unfiltered = cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE  # A filter would double a mask's size.
    return cv2.imencode(".png", bitmap.view(np.uint8) * np.uint8(255), unfiltered)[1].tobytes()
