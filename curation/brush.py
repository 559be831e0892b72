"""Masks as Label Studio's brush layers, which have the size of the shrunken photo, and back."""

from functools import lru_cache

import cv2
import numpy as np

from ocsod.core.images.drawing import shrunk_size
from ocsod.schemas.geometry import Bitmap, Mask

SIDE = 1280
"""A longer photo is shrunk to this for the screen."""

_HEADER = f"{8 - 1:05b}" + f"{16 - 1:04b}" * 4
"""Values have 8 bits, and each of the four kinds of run length has 16."""
_LONGEST_RUN = 1 << 16


def frame(mask: Mask) -> tuple[int, int]:
    """The width and height of the photo on the screen."""
    return shrunk_size(mask.width, mask.height, SIDE)


def layer(mask: Mask) -> bytes:
    """The run-length code of the RGBA layer that the brush starts from.

    The SDK's `mask2rle` builds it as a string of bits, at ten times the cost.
    """
    flat = _on_screen(mask).ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    starts = np.union1d(4 * edges, np.arange(0, 4 * flat.size, _LONGEST_RUN))
    lengths = np.diff(starts, append=4 * flat.size)
    runs = 1 << 26 | (lengths - 1) << 8 | flat[starts // 4] * 255
    header = np.array(list(f"{4 * flat.size:032b}{_HEADER}"), np.uint8)
    bits = np.unpackbits(runs.astype(">u4").view(np.uint8)).reshape(-1, 32)[:, -27:]
    return np.packbits(np.concatenate([header, bits.ravel()])).tobytes()


@lru_cache(maxsize=16)  # A target's pairs come together, mostly with the same untouched layer.
def corrected(mask: Mask, layers: tuple[bytes, ...]) -> Mask | None:
    """The mask with a reviewer's strokes applied, or None if they changed nothing or left nothing.

    Away from the strokes it keeps every pixel of the original. Raises ValueError on a damaged layer.
    """
    before = _on_screen(mask)
    after = np.zeros_like(before)
    for code in layers:
        after |= _decoded(code, before.shape)
    changed = before != after
    if not (changed.any() and after.any()):
        return None
    if before.shape == (mask.height, mask.width):
        return Mask.from_bitmap(after)
    # A screen pixel that the object only grazes looks full, so a stroke beside it would leave a seam.
    near = cv2.dilate(changed.view(np.uint8), np.ones((3, 3), np.uint8))
    size = mask.width, mask.height
    touched = cv2.resize(near, size, interpolation=cv2.INTER_NEAREST_EXACT).astype(bool)
    painted = cv2.resize(after.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_LINEAR) > 127
    return Mask.from_bitmap(np.where(touched, painted, mask.bitmap()))


def _on_screen(mask: Mask) -> Bitmap:
    """Every screen pixel that holds any of the mask, so that all of it can be seen and erased."""
    bitmap = mask.bitmap()
    if frame(mask) == (mask.width, mask.height):
        return bitmap
    return cv2.resize(bitmap.view(np.uint8) * np.uint8(255), frame(mask), interpolation=cv2.INTER_AREA) > 0


def _decoded(code: bytes, shape: tuple[int, ...]) -> Bitmap:
    """Browsers encode even an untouched layer afresh, so each answer comes through here.

    The SDK's `decode_rle` would make that the slowest part of a sync.
    """
    height, width = shape
    size = 4 * height * width
    if int.from_bytes(code[:4]) != size:
        raise ValueError(f"the brush layer is not {width} x {height}")
    bits = f"{int.from_bytes(code):0{8 * len(code)}b}"
    values: list[int] = []
    ends: list[int] = []
    try:
        word = int(bits[32:37], 2) + 1
        widths = {f"{kind:02b}": int(bits[37 + 4 * kind : 41 + 4 * kind], 2) + 1 for kind in range(4)}
        at, end = 53, 0
        while end < size:
            repeats, start = bits[at] == "1", at + 3
            at = start + widths[bits[at + 1 : start]]
            length = int(bits[start:at], 2) + 1
            for step in (length,) if repeats else (1,) * length:
                values.append(int(bits[at : at + word], 2))
                ends.append(end := end + step)
                at += word
    except (IndexError, KeyError, ValueError):
        raise ValueError("the brush layer is cut off") from None
    # Of every four values, the last is a pixel's opacity.
    pixels = np.diff(np.minimum(ends, size) // 4, prepend=0)
    return np.repeat(np.array(values) > 127, pixels).reshape(shape)
