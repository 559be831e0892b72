"""Apply a reviewer's brush strokes to a mask. The strokes have the size of the photo on the screen."""

from collections.abc import Iterable

import cv2
import numpy as np

from ocsod.core.images.drawing import shrunk_size
from ocsod.schemas.geometry import Bitmap, Mask
from ocsod.schemas.review import Repair

SIDE = 1280
"""A photo with a longer side is shrunk to this for the screen."""

Stroke = tuple[bytes, bool]
"""A layer in Label Studio's run-length code, and whether it adds to the mask or removes from it."""


def repaired(before: Repair, strokes: Iterable[Stroke], *, from_nothing: bool = False) -> Repair:
    """Apply the strokes in order. Away from them, the mask keeps every pixel.

    With `from_nothing`, the strokes are the whole mask. A damaged layer raises ValueError.
    """
    mask = before.mask
    shown = _on_screen(mask)
    after = np.zeros_like(shown) if from_nothing else shown.copy()
    for code, adds in strokes:
        after[_decoded(code, shown.shape)] = adds
    changed = shown != after
    if not changed.any():
        return before
    if shown.shape != (mask.height, mask.width):
        # A screen pixel that the object only grazes looks full, so a stroke beside it would leave a seam.
        near = cv2.dilate(changed.view(np.uint8), np.ones((3, 3), np.uint8))
        size = mask.width, mask.height
        touched = cv2.resize(near, size, interpolation=cv2.INTER_NEAREST_EXACT).astype(bool)
        painted = cv2.resize(after.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_LINEAR) > 127
        after = np.where(touched, painted, mask.bitmap())
    return Repair(Mask.from_bitmap(after), instances_in(after, before.instances))


def instances_in(bitmap: Bitmap, before: tuple[Mask, ...]) -> tuple[Mask, ...]:
    """Each added pixel joins the nearest instance. A patch that touches none is a new instance."""
    if not before:
        return ()
    kept = [inside for each in before if (inside := each.bitmap() & bitmap).any()]
    added = bitmap & ~np.any([np.zeros_like(bitmap), *kept], axis=0)
    count, patches = cv2.connectedComponents(bitmap.view(np.uint8))
    detached = sorted(set(range(1, count)) - set(np.unique(patches[~added]).tolist()))
    attached = added & ~np.isin(patches, detached)
    if attached.any():
        distances = [cv2.distanceTransform((~each).view(np.uint8), cv2.DIST_L2, 3)[attached] for each in kept]
        nearest = np.argmin(distances, axis=0)
        for number, inside in enumerate(kept):
            inside[attached] = nearest == number
    instances = [*kept, *(patches == patch for patch in detached)]
    return tuple(map(Mask.from_bitmap, instances)) if len(instances) > 1 else ()


def _on_screen(mask: Mask) -> Bitmap:
    """Return every screen pixel that holds any of the mask, so that all of it can be removed."""
    bitmap, size = mask.bitmap(), shrunk_size(mask.width, mask.height, SIDE)
    if size == (mask.width, mask.height):
        return bitmap
    return cv2.resize(bitmap.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0


def _decoded(code: bytes, shape: tuple[int, ...]) -> Bitmap:
    """Decode a layer. With the SDK's `decode_rle`, this would be the slowest part of a sync."""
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
