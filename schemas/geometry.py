"""Boxes and masks. Both are always in the upright frame: the photo after its EXIF rotation."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle

from ocsod.schemas.hashing import digest

Pixels = NDArray[np.uint8]
"""An RGB image, height x width x 3."""

Bitmap = NDArray[np.bool_]
"""A decoded mask, height x width."""

LabelFrame = Literal["auto", "upright", "stored"]
"""Whether a source's labels were drawn after the photos' EXIF rotation, or on their stored pixels."""


class Box(NamedTuple):
    """Pixel columns `x0:x1` of rows `y0:y1`."""

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    @property
    def region(self) -> tuple[slice, slice]:
        """The box as an index into an image."""
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def within(self, other: "Box") -> "Box | None":
        """Return the part of this box that lies in the other, or None if no part does."""
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        x1, y1 = min(self.x1, other.x1), min(self.y1, other.y1)
        return Box(x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None

    def moved(self, right: int, down: int) -> "Box":
        return Box(self.x0 + right, self.y0 + down, self.x1 + right, self.y1 + down)

    def widened(self, margin: int) -> "Box":
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)


def covered_area(boxes: Collection[Box]) -> int:
    """Return the number of pixels that lie in at least one of the boxes."""
    downwards, area = sorted(boxes, key=lambda box: box.y0), 0
    for left, right in pairwise(sorted({x for box in boxes for x in (box.x0, box.x1)})):
        bottom = downwards[0].y0
        for x0, y0, x1, y1 in downwards:
            if x0 <= left < x1 and y1 > bottom:
                area += (right - left) * (y1 - max(y0, bottom))
                bottom = y1
    return area


def boxes_iou(one: Collection[Box], other: Collection[Box]) -> float:
    """Return the IoU of the pixels that two sets of boxes cover."""
    union = covered_area([*one, *other])
    return (covered_area(one) + covered_area(other) - union) / union if union else 0.0


class Mask(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A binary mask as COCO's compressed RLE: small, hashable, and measured without being decoded."""

    height: int
    width: int
    counts: str

    @classmethod
    def from_rle(cls, encoded: dict[str, Any]) -> Self:
        height, width = encoded["size"]
        return cls(int(height), int(width), encoded["counts"].decode("ascii"))

    @classmethod
    def from_bitmap(cls, bitmap: Bitmap) -> Self:
        levels = np.asarray(bitmap, np.bool_).view(np.uint8)
        return cls.from_rle(rle.encode(levels if levels.flags.f_contiguous else _transposed(levels).T))

    @classmethod
    def from_boxes(cls, boxes: Iterable[Iterable[int]], width: int, height: int) -> Self:
        """Fill the boxes, clipped to the photo. No bitmap is made, so a large photo costs little."""
        # pycocotools cannot merge an empty list, so an empty box comes first.
        corners = np.array([(0, 0, 0, 0), *boxes], np.float64).clip(0, [width, height] * 2)
        corners[:, 2:] = (corners[:, 2:] - corners[:, :2]).clip(0)
        return cls.from_rle(rle.merge(rle.frPyObjects(corners, height, width)))

    @classmethod
    def union(cls, masks: Iterable["Mask"]) -> Self:
        return cls.from_rle(rle.merge([mask.as_rle for mask in masks]))

    @property
    def as_rle(self) -> dict[str, Any]:
        return {"size": [self.height, self.width], "counts": self.counts}

    def bitmap(self, window: Box | None = None) -> Bitmap:
        """Decode the whole mask, or the part in a window, which may reach past the photo's edges.

        Only the columns of the mask's box are decoded, so a small object costs little.
        """
        window = window or Box(0, 0, self.width, self.height)
        levels = np.zeros((window.height, window.width), np.uint8)
        if shared := self.box.within(window):
            x0, y0, x1, y1 = shared
            edges = np.concatenate(([0], run_lengths(self.counts).cumsum()))
            edges = np.minimum(np.maximum(edges, x0 * self.height), x1 * self.height)
            inside = np.zeros(edges.size - 1, np.uint8)
            inside[1::2] = 1
            columns = inside.repeat(edges[1:] - edges[:-1]).reshape(x1 - x0, self.height)
            levels[shared.moved(-window.x0, -window.y0).region] = _transposed(columns[:, y0:y1])
        return levels.view(np.bool_)

    @property
    def digest(self) -> str:
        return digest(self)

    @property
    def area(self) -> int:
        return int(rle.area(self.as_rle))

    @property
    def area_ratio(self) -> float:
        return self.area / (self.height * self.width)

    @property
    def box(self) -> Box:
        return _box_of(self)

    def shared_area(self, other: "Mask") -> int:
        return int(rle.area(rle.merge([self.as_rle, other.as_rle], intersect=True)))

    def iou(self, other: "Mask") -> float:
        return float(rle.iou([self.as_rle], [other.as_rle], [False])[0, 0])


@lru_cache(1024)
def _box_of(mask: Mask) -> Box:
    """Finding a box reads all the runs, and the work on one photo asks for the same boxes many times."""
    x, y, width, height = map(int, rle.toBbox(mask.as_rle))
    return Box(x, y, x + width, y + height)


def _transposed(levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """RLE runs down the columns. OpenCV transposes a large bitmap many times as fast as NumPy does."""
    import cv2  # Reading a config needs this module, and must stay quick.

    return np.asarray(cv2.transpose(levels))


def run_lengths(counts: str) -> NDArray[np.int64]:
    """Compressed RLE holds each run minus the run two before it, in signed groups of five bits."""
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord("0")
    last = (codes & 32) == 0
    bounds = np.concatenate(([0], last.nonzero()[0] + 1))
    starts = bounds[:-1]
    place = np.arange(codes.size) - starts.repeat(bounds[1:] - starts)
    digits = (codes & 31) - 32 * (last & ((codes & 16) != 0))
    runs: NDArray[np.int64] = np.add.reduceat(digits << (5 * place), starts)
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
