"""The marks that tell a model or a reviewer which object is meant."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ocsod.schemas.geometry import Mask, Pixels

RED = (255, 0, 0)
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)


class _Shape(NamedTuple):
    """A mask cut down to its box and a margin, since most objects are a small part of their photo."""

    inside: Pixels
    place: tuple[slice, slice]


def shrunk_size(width: int, height: int, side: int) -> tuple[int, int]:
    scale = min(1, side / max(height, width))
    return max(1, round(width * scale)), max(1, round(height * scale))


def shrunk(pixels: Pixels, side: int) -> Pixels:
    """The photo with its longer side at most `side`."""
    height, width = pixels.shape[:2]
    if (size := shrunk_size(width, height, side)) == (width, height):
        return pixels
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def outlined(pixels: Pixels, mask: Mask) -> Pixels:
    """A copy with a red line just outside the mask, so that none of a small object is hidden.

    The line has a white edge, without which it would vanish on anything red.
    """
    canvas = pixels.copy()
    width = max(2, round(max(canvas.shape) / 250))
    shape = _shape(mask, canvas, width + 1)
    _outline(canvas, shape, WHITE, width + 1)
    _outline(canvas, shape, RED, width)
    return canvas


def numbered(pixels: Pixels, candidates: Sequence[Sequence[Mask]]) -> Pixels:
    """A copy with each candidate's number, from 1, on each of its instances.

    All get the same thin white line: a colour would make one of them salient.
    """
    canvas = pixels.copy()
    labels = []
    for number, instances in enumerate(candidates, 1):
        for mask in instances:
            shape = _shape(mask, canvas, 1)
            _outline(canvas, shape, WHITE, 1)
            labels.append((cv2.countNonZero(shape.inside), number, shape))
    # Small objects choose first, and a large one's label then keeps off them.
    taken = np.zeros(canvas.shape[:2], np.uint8)
    for _, number, (inside, (rows, columns)) in sorted(labels, key=lambda label: label[:2]):
        free = inside & ~taken[rows, columns]
        x, y = _deepest_point(free if free.any() else inside)
        _label(canvas, str(number), (columns.start + x, rows.start + y))
        taken[rows, columns] |= inside
    return canvas


def fitted(mask: Mask, canvas: Pixels) -> Pixels:
    """The mask as 0/255 at the canvas's size. A thin object survives the shrinking."""
    inside = mask.bitmap().view(np.uint8) * np.uint8(255)
    if inside.shape == canvas.shape[:2]:
        return inside
    coverage = cv2.resize(inside, canvas.shape[1::-1], interpolation=cv2.INTER_AREA)
    return np.where(coverage > coverage.max() // 4, np.uint8(255), np.uint8(0))


def _shape(mask: Mask, canvas: Pixels, margin: int) -> _Shape:
    inside = fitted(mask, canvas)
    x, y, width, height = cv2.boundingRect(inside)
    place = slice(max(0, y - margin), y + height + margin), slice(max(0, x - margin), x + width + margin)
    return _Shape(inside[place], place)


def _outline(canvas: Pixels, shape: _Shape, colour: tuple[int, int, int], width: int) -> None:
    # Where the object leaves the frame there is no outside, so the line runs along the frame.
    inside, place = shape
    core = np.zeros_like(inside)
    core[width:-width, width:-width] = inside[width:-width, width:-width]
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1, 2 * width + 1))
    line = np.flatnonzero(cv2.dilate(inside, brush) > core)
    canvas[place][np.divmod(line, inside.shape[1])] = colour


def _deepest_point(inside: Pixels) -> tuple[int, int]:
    x, y, width, height = cv2.boundingRect(inside)
    crop = np.pad(inside[y : y + height, x : x + width], 1)
    _, _, _, (column, row) = cv2.minMaxLoc(cv2.distanceTransform(crop, cv2.DIST_L2, 3))
    return x + column - 1, y + row - 1


def _label(canvas: Pixels, text: str, centre: tuple[int, int]) -> None:
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.5, max(canvas.shape) / 1200)
    (width, height), _ = cv2.getTextSize(text, font, scale, 2)
    x = max(2, min(centre[0] - width // 2, canvas.shape[1] - width - 2))
    y = max(height + 2, min(centre[1] + height // 2, canvas.shape[0] - 3))
    cv2.rectangle(canvas, (x - 2, y - height - 2), (x + width + 1, y + 3), BLACK, cv2.FILLED)
    cv2.putText(canvas, text, (x, y), font, scale, WHITE, 2, cv2.LINE_AA)
