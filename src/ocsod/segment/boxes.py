"""Finding the boxes of a mask, and measuring how a mask fits its box."""

import heapq
from collections.abc import Iterable

import cv2
import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Mask, Pixels

SPECK = 0.002
"""A piece with less than this share of the largest piece's area is a stray mark, and gets no box."""

MAX_BOXES = 1000
"""The most boxes that one photo may have."""
MAX_COORDINATE = 1_000_000
MAX_FRACTION = 1.5
"""A box in fractions of its photo may reach past the edge, but not beyond this."""


def boxes_from_mask(bitmap: Bitmap) -> tuple[Box, ...]:
    """Return a tight box for each connected piece of the mask. Objects that overlap share one box."""
    outlines, _ = cv2.findContours(bitmap.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    # An outline runs through the middle of its pixels, so its area lacks half of each one.
    pieces = [(cv2.contourArea(line) + len(line) / 2, cv2.boundingRect(line)) for line in outlines]
    pieces = heapq.nlargest(MAX_BOXES, pieces)
    boxes: list[Box] = []
    for area, (x, y, width, height) in pieces:
        box = Box(x, y, x + width, y + height)
        # A piece within a larger piece's box is part of the same object, which something partly hides.
        if area >= SPECK * pieces[0][0] and not any(hull([kept, box]) == kept for kept in boxes):
            boxes.append(box)
    return tuple(sorted(boxes))


def hull(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that holds all the boxes."""
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Box(min(x0), min(y0), max(x1), max(y1))


def rounded(x0: float, y0: float, x1: float, y1: float) -> Box:
    """Round the corners to whole pixels. The box stays at least one pixel wide and high."""
    left, top = round(x0), round(y0)
    return Box(left, top, max(round(x1), left + 1), max(round(y1), top + 1))


def clipped(box: Box, width: int, height: int) -> Box | None:
    """Return the part of the box that lies in the photo, or None if no part does."""
    return box.within(Box(0, 0, width, height))


def filled(boxes: Iterable[Box], shape: tuple[int, ...]) -> Bitmap:
    """Return the filled boxes as a bitmap, for an image of this shape."""
    return Mask.from_boxes(boxes, shape[1], shape[0]).bitmap()


def resized(bitmap: Bitmap, shape: tuple[int, ...]) -> Bitmap:
    """Resize the mask, and keep its edge smooth."""
    return np.greater(cv2.resize(bitmap.view(np.uint8) * np.uint8(255), shape[1::-1]), 127)


def span(inside: Bitmap) -> float:
    """Return the share of a box that the mask's own box covers. It is 1 for a tight box."""
    _, _, width, height = cv2.boundingRect(inside.view(np.uint8))
    return width * height / inside.size


def border_contact(inside: Bitmap) -> float:
    """Return the share of a box's four sides that the mask runs along."""
    return float(np.mean([side.mean() for side in (inside[0], inside[-1], inside[:, 0], inside[:, -1])]))


def shared_colour(pixels: Pixels, one: Bitmap, other: Bitmap) -> float:
    """Return the Bhattacharyya coefficient of the colour histograms under two masks."""
    first, second = (
        cv2.calcHist([pixels], [0, 1, 2], mask.view(np.uint8), [8] * 3, [0, 256] * 3) for mask in (one, other)
    )
    return float(np.sqrt(first / (first.sum() + 1) * second / (second.sum() + 1)).sum())
