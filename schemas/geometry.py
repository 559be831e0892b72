"""Boxes and masks. Both are always in the upright frame: the photo after its EXIF rotation."""

from collections.abc import Iterable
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
        """The filled boxes, clipped to the photo. No bitmap is made, so a large photo costs little."""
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

    def bitmap(self) -> Bitmap:
        """Only the box's columns are decoded, so a small object costs little."""
        x0, y0, x1, y1 = self.box
        edges = np.concatenate(([0], run_lengths(self.counts).cumsum()))
        edges = np.minimum(np.maximum(edges, x0 * self.height), x1 * self.height)
        inside = np.zeros(edges.size - 1, np.uint8)
        inside[1::2] = 1
        columns = inside.repeat(edges[1:] - edges[:-1]).reshape(x1 - x0, self.height)
        levels = np.zeros((self.height, self.width), np.uint8)
        if columns.size:
            levels[y0:y1, x0:x1] = _transposed(columns[:, y0:y1])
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
        x, y, width, height = map(int, rle.toBbox(self.as_rle))
        return Box(x, y, x + width, y + height)

    def shared_area(self, other: "Mask") -> int:
        return int(rle.area(rle.merge([self.as_rle, other.as_rle], intersect=True)))

    def iou(self, other: "Mask") -> float:
        return float(rle.iou([self.as_rle], [other.as_rle], [False])[0, 0])


def _transposed(levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """RLE runs down the columns. OpenCV transposes a large bitmap many times as fast as NumPy does."""
    import cv2  # Reading a config needs this module, and must stay quick.

    return np.asarray(cv2.transpose(levels))


def run_lengths(counts: str) -> NDArray[np.int64]:
    """Compressed RLE holds each run as signed groups of five bits, less the run two before it."""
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
