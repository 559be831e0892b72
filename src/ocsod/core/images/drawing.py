"""The marks that tell a model or a reviewer which object is meant.

A mark never covers its object, and it has two colours, so that it shows on any background.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ocsod.schemas.geometry import Bitmap, Box, Mask, Pixels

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
_FAR_SMALLER = 2 / 3
"""Above this scale, a mask is resized whole, since a shift of half a pixel would show."""
_TAG_PLACES = 48
"""How many places around an object are tried for its tag."""


class _Shape(NamedTuple):
    """A mask cut down to its box and a margin, since most objects are a small part of their photo."""

    inside: Pixels
    """It is 1 on the object, and 0 around it."""
    place: Box


def shrunk_size(width: int, height: int, side: int) -> tuple[int, int]:
    scale = min(1, side / max(height, width))
    return max(1, round(width * scale)), max(1, round(height * scale))


def shrunk(pixels: Pixels, side: int) -> Pixels:
    """Return the photo with its longer side at most `side`."""
    return shrunk_to(pixels, shrunk_size(pixels.shape[1], pixels.shape[0], side))


def shrunk_to(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    if size == pixels.shape[1::-1]:
        return pixels
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def fitted(mask: Mask, canvas: Pixels) -> Mask:
    """Return the mask at the canvas's size. A thin object survives the shrinking."""
    height, width = canvas.shape[:2]
    return mask if (mask.width, mask.height) == (width, height) else _scaled(mask, width, height)


@lru_cache(1024)
def _scaled(mask: Mask, width: int, height: int) -> Mask:
    """A large photo's mask is slow to shrink, and several pictures show it.

    So only the part around its box is shrunk. That moves it by at most half of one of the photo's pixels.
    """
    scales = np.array([width / mask.width, height / mask.height] * 2)
    place = Box(0, 0, width, height)
    if scales.max() < _FAR_SMALLER:
        place = Box(*(scales * mask.box).astype(int).tolist()).widened(2).within(place) or place
    window = Box(*np.divide(place, scales).round().astype(int).tolist())
    bitmap = np.zeros((height, width), np.bool_)
    bitmap[place.region] = _resized(mask.bitmap(window), place.width, place.height)
    return Mask.from_bitmap(bitmap)


def outlined(pixels: Pixels, mask: Mask) -> Pixels:
    """Return a copy with a red line, edged with white, around the mask."""
    canvas = pixels.copy()
    _paint_outline(canvas, _shape(mask, canvas, _outline_reach(canvas)))
    return canvas


def outlined_with_close_up(pixels: Pixels, mask: Mask, detail: Pixels | None) -> Pixels:
    """Return the outlined photo in a grey frame, and to its right a close-up from `detail`, if given.

    The frame gives the line room to close around an object that the photo's edge cuts off.
    """
    height, width = pixels.shape[:2]
    border = _outline_reach(pixels) + 1
    side = 0 if detail is None else min(height, _CLOSE_UP_SIDE)
    sides = border, border, border, 2 * border + side if side else border
    canvas = np.asarray(cv2.copyMakeBorder(pixels, *sides, cv2.BORDER_CONSTANT, value=GREY), np.uint8)
    shown = fitted(mask, pixels)
    window = shown.box.widened(border)
    shape = _Shape(shown.bitmap(window).view(np.uint8), window.moved(border, border))
    _paint_outline(canvas[:, : width + 2 * border], shape)
    if detail is not None:
        canvas[border : border + side, -border - side : -border] = close_up(detail, mask, side)
    return canvas


def contoured(pixels: Pixels, mask: Mask) -> Pixels:
    """Return a copy with a closed red line right on the mask's edge. Fine-tuned agents learn this look."""
    canvas = pixels.copy()
    width = _line_width(canvas)
    inside, place = _shape(mask, canvas, width + 1)
    for colour, reach in (WHITE, width + 1), (RED, width):
        # Where the object leaves the frame there is no outside, so the line runs along the frame.
        core = np.zeros_like(inside)
        core[reach:-reach, reach:-reach] = inside[reach:-reach, reach:-reach]
        _paint(canvas, place, _grown(inside, reach) > core, colour)
    return canvas


def is_small(mask: Mask) -> bool:
    """Return whether the object is small, and compact enough for a close-up to enlarge it."""
    return mask.area_ratio < SMALL_AREA and _close_up_extent(mask) < 0.75 * min(mask.width, mask.height)


def side_for_close_up(mask: Mask) -> int:
    """Return the longer side that the photo needs, so that its close-up for a model loses no detail."""
    return math.ceil(max(mask.width, mask.height) * _CLOSE_UP_SIDE / max(1, _close_up_extent(mask)))


def close_up(pixels: Pixels, mask: Mask, side: int) -> Pixels:
    """Return an outlined square of `side` pixels around the object. The larger `pixels` is, the sharper."""
    height, width = pixels.shape[:2]
    scale, box = width / mask.width, mask.box
    extent = min(round(max(scale * _close_up_extent(mask), side / _MOST_ENLARGEMENT)), height, width)
    left = min(max(round(scale * (box.x0 + box.x1) / 2 - extent / 2), 0), width - extent)
    top = min(max(round(scale * (box.y0 + box.y1) / 2 - extent / 2), 0), height - extent)
    window = Box(left, top, left + extent, top + extent)
    interpolation = cv2.INTER_CUBIC if extent < side else cv2.INTER_AREA
    canvas: Pixels = np.asarray(cv2.resize(pixels[window.region], (side, side), interpolation=interpolation))
    inside = _resized(fitted(mask, pixels).bitmap(window), side, side)
    _paint_outline(canvas, _Shape(inside.view(np.uint8), Box(0, 0, side, side)))
    return canvas


def numbered(pixels: Pixels, candidates: Sequence[Sequence[Mask]]) -> Pixels:
    """Return a copy with a thin line around each instance, and its candidate's number, from 1, beside it.

    All lines are black and white, because a colour would make one object salient.
    """
    canvas = pixels.copy()
    shapes = [
        (number, _shape(mask, canvas, 3))
        for number, instances in enumerate(candidates, 1)
        for mask in instances
    ]
    shapes.sort(key=lambda each: cv2.countNonZero(each[1].inside))
    # Covering a pixel costs the share of an object that it hides.
    cost = np.zeros(canvas.shape[:2], np.float32)
    for _, (inside, place) in shapes:
        free = cost[place.region] == 0  # The line of a larger object keeps off the smaller ones.
        for colour, reach in (BLACK, 2), (WHITE, 1):
            _paint(canvas, place, (_grown(inside, reach) > inside) & free, colour)
        cost[place.region] += inside * np.float32(1 / max(1, cv2.countNonZero(inside)))
    for number, shape in shapes:
        _paint_tag(canvas, str(number), shape, cost)
    return canvas


def _line_width(canvas: Pixels) -> int:
    return max(2, round(max(canvas.shape[:2]) / 250))


def _close_up_extent(mask: Mask) -> float:
    box = mask.box
    return _CLOSE_UP_MARGIN * max(box.width, box.height)


def _outline_reach(canvas: Pixels) -> int:
    return _GAP + _line_width(canvas) + 2


def _resized(bitmap: Bitmap, width: int, height: int) -> Bitmap:
    interpolation = cv2.INTER_AREA if height <= len(bitmap) else cv2.INTER_LINEAR
    coverage = cv2.resize(bitmap.view(np.uint8) * np.uint8(255), (width, height), interpolation=interpolation)
    return np.asarray(coverage > coverage.max() // 4)


def _shape(mask: Mask, canvas: Pixels, margin: int) -> _Shape:
    shown = fitted(mask, canvas)
    whole = Box(0, 0, shown.width, shown.height)
    place = shown.box.widened(margin).within(whole) or whole
    return _Shape(shown.bitmap(place).view(np.uint8), place)


@cache
def _brush(reach: int) -> Pixels:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1)))


def _grown(inside: Pixels, reach: int) -> Pixels:
    return np.asarray(cv2.dilate(inside, _brush(reach)))


def _paint(canvas: Pixels, place: Box, chosen: Bitmap, colour: Colour) -> None:
    """NumPy finds the chosen pixels of a flat array several times as fast as those of an image."""
    canvas[place.region][np.divmod(np.flatnonzero(chosen), place.width)] = colour


def _paint_outline(canvas: Pixels, shape: _Shape) -> None:
    clear = _grown(shape.inside, _GAP)
    edge = _grown(clear, 1)
    line = _grown(edge, _line_width(canvas))
    _paint(canvas, shape.place, _grown(line, 1) > clear, WHITE)
    _paint(canvas, shape.place, line > edge, RED)


def _paint_tag(canvas: Pixels, text: str, shape: _Shape, cost: NDArray[np.float32]) -> None:
    """Paint the tag where it touches the object's line and hides the least, and add it to `cost`."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.45, max(canvas.shape) / 1400)
    (width, height), _ = cv2.getTextSize(text, font, scale, 1)
    width, height = min(width + 5, cost.shape[1]), min(height + 6, cost.shape[0])
    corners = _corners_beside(shape, width, height, canvas)
    hidden = sliding_window_view(cost, (height, width))[corners[:, 1], corners[:, 0]].sum(axis=(1, 2))
    tag = Box(0, 0, width, height).moved(*corners[hidden.argmin()].tolist())
    cost[tag.region] += 1
    cv2.rectangle(canvas, (tag.x0, tag.y0), (tag.x1 - 1, tag.y1 - 1), BLACK, cv2.FILLED)
    cv2.rectangle(canvas, (tag.x0, tag.y0), (tag.x1 - 1, tag.y1 - 1), WHITE)
    cv2.putText(canvas, text, (tag.x0 + 3, tag.y1 - 4), font, scale, WHITE, 1, cv2.LINE_AA)


def _corners_beside(shape: _Shape, width: int, height: int, canvas: Pixels) -> NDArray[np.intp]:
    """Return the top left corners of tags that touch the shape from outside, as far as there is room."""
    padded = cv2.copyMakeBorder(shape.inside, height, height, width, width, cv2.BORDER_CONSTANT)
    centres = cv2.dilate(padded, np.ones((height + 4, width + 4), np.uint8))
    contours, _ = cv2.findContours(centres, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    around = max(contours, key=len, default=np.zeros((1, 1, 2), int))[:, 0]
    corners = around[:: max(1, len(around) // _TAG_PLACES)] + np.array(
        [shape.place.x0 - width - width // 2, shape.place.y0 - height - height // 2]
    )
    return np.asarray(corners.clip(0, (canvas.shape[1] - width, canvas.shape[0] - height)))
