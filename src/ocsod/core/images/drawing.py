"""The marks that tell a model or a reviewer which object is meant.

A mark never covers its object, and it has two colours, so that it shows on any background.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ocsod.schemas.geometry import Box, Mask, Pixels

Colour = tuple[int, int, int]

RED = (255, 0, 0)
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
GREY = (128, 128, 128)

SMALL_AREA = 0.01
"""An object that covers less of its photo is hard to judge without a close-up."""

_CLOSE_UP_MARGIN = 2.0
"""The side of a close-up, as a multiple of the object's longer side."""
_CLOSE_UP_SIDE = 384
_MOST_ENLARGEMENT = 6
_GAP = 2
"""Pixels between a mask and its line, which keep the line off what a rough mask leaves out."""
_TAG_PLACES = 48
"""How many places around an object are tried for its tag."""


class _Shape(NamedTuple):
    """A mask cut down to its box and a margin, since most objects are a small part of their photo."""

    inside: Pixels
    place: tuple[slice, slice]


def shrunk_size(width: int, height: int, side: int) -> tuple[int, int]:
    scale = min(1, side / max(height, width))
    return max(1, round(width * scale)), max(1, round(height * scale))


def shrunk(pixels: Pixels, side: int) -> Pixels:
    """Return the photo with its longer side at most `side`."""
    height, width = pixels.shape[:2]
    if (size := shrunk_size(width, height, side)) == (width, height):
        return pixels
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def fitted(mask: Mask, canvas: Pixels) -> Pixels:
    """Return the mask as 0 and 255 at the canvas's size. A thin object survives the shrinking."""
    height, width = canvas.shape[:2]
    if mask.width >= 2 * width and mask.height >= 2 * height:
        mask = _shrunk_mask(mask, width, height)
    return _resized(_levels(mask), canvas)


@lru_cache(1024)
def _shrunk_mask(mask: Mask, width: int, height: int) -> Mask:
    """A large photo's mask is slow to shrink, and several pictures show it.

    All is empty below the mask and to its right, so that part is left out.
    """
    across, down = width / mask.width, height / mask.height
    corner = _levels(mask)[: mask.box.y1 + math.ceil(3 / down), : mask.box.x1 + math.ceil(3 / across)]
    part = np.asarray(cv2.resize(corner, None, fx=across, fy=down, interpolation=cv2.INTER_AREA), np.uint8)
    coverage = np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])))
    return Mask.from_bitmap(_covered(coverage) > 0)


def _levels(mask: Mask) -> Pixels:
    inside, box = mask.bitmap().view(np.uint8), mask.box
    inside[box.y0 : box.y1, box.x0 : box.x1] *= 255
    return inside


def outlined(pixels: Pixels, mask: Mask) -> Pixels:
    """Return a copy with a red line, edged with white, around the mask."""
    canvas = pixels.copy()
    _paint_outline(canvas, fitted(mask, canvas))
    return canvas


def outlined_with_close_up(pixels: Pixels, mask: Mask, detail: Pixels | None) -> Pixels:
    """Return the outlined photo in a grey frame, and to its right a close-up from `detail`, if given.

    The frame gives the line room to close around an object that the photo's edge cuts off.
    """
    height, width = pixels.shape[:2]
    border = _line_width(pixels) + _GAP + 3
    side = 0 if detail is None else min(height, _CLOSE_UP_SIDE)
    sides = border, border, border, 2 * border + side if side else border
    canvas = np.asarray(cv2.copyMakeBorder(pixels, *sides, cv2.BORDER_CONSTANT, value=GREY), np.uint8)
    _paint_outline(canvas[:, : width + 2 * border], np.pad(fitted(mask, pixels), border))
    if detail is not None:
        canvas[border : border + side, -border - side : -border] = close_up(detail, mask, side)
    return canvas


def contoured(pixels: Pixels, mask: Mask) -> Pixels:
    """Return a copy with a closed red line right on the mask's edge. Fine-tuned agents learn this look."""
    canvas = pixels.copy()
    width = _line_width(canvas)
    inside, place = _shape(fitted(mask, canvas), width + 1)
    for colour, reach in (WHITE, width + 1), (RED, width):
        # Where the object leaves the frame there is no outside, so the line runs along the frame.
        core = np.zeros_like(inside)
        core[reach:-reach, reach:-reach] = inside[reach:-reach, reach:-reach]
        canvas[place][_grown(inside, reach) > core] = colour
    return canvas


def is_small(mask: Mask) -> bool:
    """Return whether the object is small, and compact enough for a close-up to enlarge it."""
    return mask.area_ratio < SMALL_AREA and _close_up_extent(mask) < 0.75 * min(mask.width, mask.height)


def close_up(pixels: Pixels, mask: Mask, side: int) -> Pixels:
    """Return an outlined square of `side` pixels around the object. The larger `pixels` is, the sharper."""
    height, width = pixels.shape[:2]
    scale, box = width / mask.width, mask.box
    extent = min(round(max(scale * _close_up_extent(mask), side / _MOST_ENLARGEMENT)), height, width)
    left = min(max(round(scale * (box.x0 + box.x1) / 2 - extent / 2), 0), width - extent)
    top = min(max(round(scale * (box.y0 + box.y1) / 2 - extent / 2), 0), height - extent)
    window = slice(top, top + extent), slice(left, left + extent)
    interpolation = cv2.INTER_CUBIC if extent < side else cv2.INTER_AREA
    canvas = np.asarray(cv2.resize(pixels[window], (side, side), interpolation=interpolation), np.uint8)
    _paint_outline(canvas, _resized(fitted(mask, pixels)[window], canvas))
    return canvas


def numbered(pixels: Pixels, candidates: Sequence[Sequence[Mask]]) -> Pixels:
    """Return a copy with a thin line around each instance, and its candidate's number, from 1, beside it.

    All lines are black and white, because a colour would make one object salient.
    """
    canvas = pixels.copy()
    shapes = [
        (number, _shape(fitted(mask, canvas), 3))
        for number, instances in enumerate(candidates, 1)
        for mask in instances
    ]
    shapes.sort(key=lambda each: cv2.countNonZero(each[1].inside))
    # Covering a pixel costs the share of an object that it hides.
    cost = np.zeros(canvas.shape[:2], np.float32)
    for _, (inside, place) in shapes:
        free = cost[place] == 0  # The line of a larger object keeps off the smaller ones.
        for colour, reach in (BLACK, 2), (WHITE, 1):
            canvas[place][(_grown(inside, reach) > inside) & free] = colour
        cost[place] += (inside > 0) / max(1, cv2.countNonZero(inside))
    for number, shape in shapes:
        _paint_tag(canvas, str(number), shape, cost)
    return canvas


def _line_width(canvas: Pixels) -> int:
    return max(2, round(max(canvas.shape[:2]) / 250))


def _close_up_extent(mask: Mask) -> float:
    box = mask.box
    return _CLOSE_UP_MARGIN * max(box.width, box.height)


def _resized(inside: Pixels, canvas: Pixels) -> Pixels:
    if inside.shape == canvas.shape[:2]:
        return inside
    interpolation = cv2.INTER_AREA if len(canvas) <= len(inside) else cv2.INTER_LINEAR
    return _covered(np.asarray(cv2.resize(inside, canvas.shape[1::-1], interpolation=interpolation)))


def _covered(coverage: Pixels) -> Pixels:
    return np.where(coverage > coverage.max() // 4, np.uint8(255), np.uint8(0))


def _shape(inside: Pixels, margin: int) -> _Shape:
    x, y, width, height = cv2.boundingRect(inside)
    place = slice(max(0, y - margin), y + height + margin), slice(max(0, x - margin), x + width + margin)
    return _Shape(inside[place], place)


def _grown(inside: Pixels, reach: int) -> Pixels:
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    return np.asarray(cv2.dilate(inside, brush))


def _paint_outline(canvas: Pixels, whole: Pixels) -> None:
    width = _line_width(canvas)
    inside, place = _shape(whole, _GAP + width + 2)
    clear = _grown(inside, _GAP)
    edge = _grown(clear, 1)
    line = _grown(edge, width)
    canvas[place][_grown(line, 1) > clear] = WHITE
    canvas[place][line > edge] = RED


def _paint_tag(canvas: Pixels, text: str, shape: _Shape, cost: np.typing.NDArray[np.float32]) -> None:
    """Paint the tag where it touches the object's line and hides the least, and add it to `cost`."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.45, max(canvas.shape) / 1400)
    (width, height), _ = cv2.getTextSize(text, font, scale, 1)
    places = _places_beside(shape, width + 5, height + 6, canvas)
    tag = min(places, key=lambda box: float(cost[box.y0 : box.y1, box.x0 : box.x1].sum()))
    cost[tag.y0 : tag.y1, tag.x0 : tag.x1] += 1
    cv2.rectangle(canvas, (tag.x0, tag.y0), (tag.x1 - 1, tag.y1 - 1), BLACK, cv2.FILLED)
    cv2.rectangle(canvas, (tag.x0, tag.y0), (tag.x1 - 1, tag.y1 - 1), WHITE)
    cv2.putText(canvas, text, (tag.x0 + 3, tag.y1 - 4), font, scale, WHITE, 1, cv2.LINE_AA)


def _places_beside(shape: _Shape, width: int, height: int, canvas: Pixels) -> list[Box]:
    """Return boxes of this size that touch the shape from outside, as far as the canvas has room."""
    inside, (rows, columns) = shape
    padded = np.pad(inside, ((height, height), (width, width)))
    centres = cv2.dilate(padded, np.ones((height + 4, width + 4), np.uint8))
    contours, _ = cv2.findContours(centres, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    around = max(contours, key=len, default=np.zeros((1, 1, 2), int))[:, 0]
    corners = around[:: max(1, len(around) // _TAG_PLACES)] + np.array(
        [columns.start - width - width // 2, rows.start - height - height // 2]
    )
    corners = np.minimum(corners, (canvas.shape[1] - width, canvas.shape[0] - height)).clip(0)
    return [Box(x, y, x + width, y + height) for x, y in corners.tolist()]
