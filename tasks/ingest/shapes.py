"""From the polygons, run lengths and boxes of named objects to masks in the photo's upright frame.

The masks equal those of pycocotools, pixel for pixel. That library trusts its input: run lengths that do not
add up hang it, and a far-off point exhausts memory. So each shape is checked first.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from pycocotools import mask as rle

from ocsod.core.images.masks import turn_of_labels
from ocsod.core.images.orientation import UPRIGHT, turned
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Bitmap, Box, Mask, run_lengths
from ocsod.schemas.records import Outcome
from ocsod.tasks.ingest.listing import DecodeCache, OpenedPhoto, Region

_WHOLE_RLE = re.compile("[0-o]*[0-O]")
_MAX_OUTLINE = 10_000_000
_LONG_RING = 100
"""A ring with fewer coordinates than this cannot be longer than `_MAX_OUTLINE`."""

_Coordinate = Annotated[float, msgspec.Meta(ge=-50_000, le=50_000)]
_Run = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[_Run]


_SEGMENTATION = msgspec.json.Decoder(list[list[_Coordinate] | _Coordinate] | _Runs | None, strict=False)
_BOX = msgspec.json.Decoder(tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate], strict=False)


class ObjectLabels(msgspec.Struct, frozen=True, gc=False):
    """The named objects of one photo, on a canvas of the size that the annotation file states."""

    width: int
    height: int
    regions: Callable[[], Iterator[Region | Outcome]]

    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        turn = self._turn(opened, cache)
        return replace(opened, regions=self.regions if turn == UPRIGHT else partial(self._turned, turn))

    def _turn(self, opened: OpenedPhoto, cache: DecodeCache) -> int:
        """Find the EXIF orientation that brings the regions into the upright frame."""
        listed, size = opened.listed, (self.width, self.height)
        labels, frame = f"The record of {listed.id}", listed.source.label_frame
        turn = partial(turn_of_labels, opened.photo, opened.orientation, size, labels=labels, frame=frame)
        if opened.orientation == UPRIGHT:
            return turn(None)
        masks = []
        for region in self.regions():
            if isinstance(region, Region) and not region.boxed:
                with suppress(ItemError):  # The filter meets the same error, and reports it.
                    masks.append(region.rasterize())
        if not masks:
            return turn(None)

        def outlines() -> Bitmap:
            # Unlike a union, this keeps the border of an object that lies on another.
            return reduce(np.logical_xor, (mask.bitmap() for mask in set(masks)))

        return cache.result(int, partial(turn, outlines), "turn", frame, opened.photo, listed.id, masks)

    def _turned(self, turn: int) -> Iterator[Region | Outcome]:
        def rasterize(region: Region) -> Mask:
            return Mask.from_bitmap(turned(region.rasterize().bitmap(), turn))

        for each in self.regions():
            yield replace(each, rasterize=partial(rasterize, each)) if isinstance(each, Region) else each


def segmentation_mask(segmentation: msgspec.Raw, width: int, height: int) -> Mask:
    try:
        shape = _SEGMENTATION.decode(segmentation)
    except ValueError as error:
        raise ItemError("bad_shape", f"its segmentation is neither polygons nor RLE: {error}") from None
    if not shape:
        raise ItemError("no_mask", "it has no segmentation. A file of boxes is a `boxes` source.")
    mask = _from_runs(shape, width, height) if isinstance(shape, _Runs) else _from_rings(shape, width, height)
    # An empty mask is a single run, which takes at most seven characters.
    if len(mask.counts) <= 7 and not mask.area:
        raise ItemError("empty_mask", "its segmentation covers no pixel of the photo.")
    return mask


def bbox_mask(bbox: msgspec.Raw, width: int, height: int) -> Mask:
    """Fill the part of the box that lies inside the photo."""
    try:
        x, y, across, down = _BOX.decode(bbox)
    except ValueError as error:
        raise ItemError("bad_shape", f"its bbox is not [x, y, width, height]: {error}") from None
    box = Box(
        max(0, math.floor(x)),
        max(0, math.floor(y)),
        min(width, math.ceil(x + across)),
        min(height, math.ceil(y + down)),
    )
    if min(across, down, box.width, box.height) <= 0:
        raise ItemError("empty_mask", "its bbox covers no pixel of the photo.")
    return Mask.from_boxes([box], width, height)


def _from_rings(shape: list[list[float] | float], width: int, height: int) -> Mask:
    # Some exporters write a single polygon without the list around it.
    rings: list[Sequence[object]] = [ring for ring in shape if isinstance(ring, list)] or [shape]
    # pycocotools would take a ring of two points for a box.
    if not (rings := [ring for ring in rings if len(ring) >= 6]):
        raise ItemError("degenerate_polygon", "its polygon has fewer than three points.")
    if any(len(ring) > _LONG_RING and _length(ring) > _MAX_OUTLINE for ring in rings):
        raise ItemError("bad_shape", f"its outline is over {_MAX_OUTLINE:,} pixels long.")
    pieces = rle.frPyObjects(rings, height, width)
    return Mask.from_rle(pieces[0] if len(pieces) == 1 else rle.merge(pieces))


def _length(ring: Sequence[object]) -> float:
    coordinates = np.array(ring, np.float64)
    return float(np.abs(coordinates[2:] - coordinates[:-2]).sum())


def _from_runs(shape: _Runs, width: int, height: int) -> Mask:
    if shape.size != (height, width):
        raise ItemError(
            "size_mismatch", f"its RLE is {shape.size[1]}x{shape.size[0]}, but the photo is {width}x{height}."
        )
    runs = _expanded(shape.counts) if isinstance(shape.counts, str) else np.array(shape.counts, np.int64)
    if runs.sum() != width * height or runs.min() < 0 or runs.max() > width * height:
        raise ItemError("bad_shape", f"its RLE does not add up to {width}x{height} pixels.")
    return Mask.from_rle(rle.frPyObjects({"size": shape.size, "counts": runs.tolist()}, height, width))


def _expanded(counts: str) -> NDArray[np.int64]:
    if not _WHOLE_RLE.fullmatch(counts):
        raise ItemError("bad_shape", "its RLE is cut off, or holds characters that no RLE has.")
    return run_lengths(counts)
