"""Bringing labels into the upright frame, whichever frame they were drawn in.

Some labelling tools obey a photo's EXIF orientation and some ignore it, and no file says which.
"""

import cv2
import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Pixels

UPRIGHT = 1
"""The EXIF orientation that turns nothing. 2 to 4 mirror or invert; 5 to 8 also swap width and height."""
SAME_PLACE = 0.9
"""The frame does not matter if the labels of the two frames have this IoU."""

_REVERSES_ROWS = 3, 4, 7, 8
_REVERSES_COLUMNS = 2, 3, 6, 7
_CLEARLY_BETTER = 1.1
_COMPARED_SIDE = 256


def swaps_sides(orientation: int) -> bool:
    return orientation >= 5


def turned(stored: Bitmap, orientation: int) -> Bitmap:
    """Turn a mask of the stored pixels in the way that a viewer turns the photo."""
    bitmap = stored.T if swaps_sides(orientation) else stored
    rows = -1 if orientation in _REVERSES_ROWS else 1
    columns = -1 if orientation in _REVERSES_COLUMNS else 1
    return np.ascontiguousarray(bitmap[::rows, ::columns])


def turned_box(stored: Box, orientation: int, width: int, height: int) -> Box:
    """Turn a box on the stored pixels. `width` and `height` are those of the upright photo."""
    x0, y0, x1, y1 = (stored.y0, stored.x0, stored.y1, stored.x1) if swaps_sides(orientation) else stored
    if orientation in _REVERSES_ROWS:
        y0, y1 = height - y1, height - y0
    if orientation in _REVERSES_COLUMNS:
        x0, x1 = width - x1, width - x0
    return Box(x0, y0, x1, y1)


def fits_better_turned(bitmap: Bitmap, upright: Pixels, orientation: int) -> bool | None:
    """Whether turning puts the mask's border on stronger edges of the photo. None means unclear."""
    size = _COMPARED_SIDE, _COMPARED_SIDE
    brush = np.ones((3, 3), np.uint8)
    small = cv2.resize(upright, size, interpolation=cv2.INTER_AREA)
    edges = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, brush).max(axis=2)

    def edge_strength(mask: Bitmap) -> float:
        inside = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return cv2.mean(edges, cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, brush))[0]

    other = turned(bitmap, orientation)
    strengths = edge_strength(bitmap), edge_strength(other)
    if max(strengths) > _CLEARLY_BETTER * min(strengths):
        return strengths[1] > strengths[0]
    same_place = np.count_nonzero(bitmap & other) >= SAME_PLACE * np.count_nonzero(bitmap | other)
    return False if same_place else None
