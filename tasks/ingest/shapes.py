"""Turning the polygons, run lengths and boxes of named objects into masks in the photo's upright frame.

The masks equal those of pycocotools, pixel for pixel. That library trusts its input: run lengths that do not
add up hang it, and a far-off point exhausts memory. So each shape is checked first.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from pycocotools import mask as rle

from ocsod.core.images.masks import turn_of_labels
from ocsod.core.images.orientation import UPRIGHT, swaps_sides, turned
from ocsod.schemas.config.sources import FourCorners
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Bitmap, Box, Mask, run_lengths
from ocsod.schemas.records import Outcome, Photo
from ocsod.segment.boxes import clipped
from ocsod.tasks.ingest.frames import BoxFrames
from ocsod.tasks.ingest.listing import DecodeCache, OpenedPhoto, Region

MAX_POINT = 50_000
"""A polygon's points may lie this far from the photo's corner."""

_WHOLE_RLE = re.compile("[0-o]*[0-O]")
_MAX_OUTLINE = 10_000_000
_LONG_RING = 100
"""A ring with fewer coordinates than this cannot be longer than `_MAX_OUTLINE`."""

_EXACT = 1e-3
"""A parallelogram is exact if no corner is further from its place than this share of the shape's size."""

_Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_POINT, le=MAX_POINT)]
_Run = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[_Run]


_SEGMENTATION = msgspec.json.Decoder(list[list[_Coordinate] | _Coordinate] | _Runs | None, strict=False)
_FEW_POINTS = msgspec.json.Decoder(tuple[Annotated[list[float], msgspec.Meta(max_length=10)]], strict=False)
_BOX = msgspec.json.Decoder(tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate], strict=False)


class ObjectLabels(msgspec.Struct, frozen=True, gc=False):
    """The named objects of one photo, on a canvas of the size that the annotation file states."""

    width: int
    height: int
    regions: Callable[[], Iterator[Region | Outcome]]

    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        turn = self._turn(opened, cache)
        return replace(opened, regions=partial(turned_regions, self.regions, turn))

    def _turn(self, opened: OpenedPhoto, cache: DecodeCache) -> int:
        """Find the EXIF orientation that brings the regions into the upright frame."""
        listed, size = opened.listed, (self.width, self.height)
        labels, frame = f"The record of {listed.id}", listed.source.label_frame
        turn = partial(turn_of_labels, opened.photo, opened.orientation, size, labels=labels, frame=frame)
        if opened.orientation == UPRIGHT:
            return turn(None)
        masks: list[Mask] = []
        boxes: list[Box] = []
        for region in self.regions():
            if isinstance(region, Region):
                with suppress(ItemError):  # The filter meets the same error, and reports it.
                    mask = region.rasterize()
                    boxes.append(mask.box)
                    masks += () if region.boxed else (mask,)
        if not masks:
            by_size = turn(None)
            size_decides = swaps_sides(opened.orientation) and self.width != self.height
            if size_decides or not boxes or listed.source.kind == "egoobjects":
                return by_size
            frames = BoxFrames(_KnownBoxes(tuple(boxes)), (), frame)
            return (
                opened.orientation if frames.are_stored(opened.photo, opened.orientation, cache) else UPRIGHT
            )

        def outlines() -> Bitmap:
            # Unlike a union, this keeps the border of an object that lies on another.
            return reduce(np.logical_xor, (mask.bitmap() for mask in set(masks)))

        return cache.result(int, partial(turn, outlines), "turn", frame, opened.photo, listed.id, masks)


class _KnownBoxes(msgspec.Struct):
    """The boxes of one photo, whose size is the same in both frames."""

    known: tuple[Box, ...]

    def boxes(self, photo: Photo) -> tuple[Box, ...]:
        return self.known

    def sizes(self, photo: Path) -> set[tuple[float, float] | None]:
        return set()


def turned_regions(
    regions: Callable[[], Iterable[Region | Outcome]], turn: int
) -> Iterator[Region | Outcome]:
    def rasterize(region: Region) -> Mask:
        return Mask.from_bitmap(turned(region.rasterize().bitmap(), turn))

    for each in regions():
        if turn == UPRIGHT or isinstance(each, Outcome):
            yield each
        else:
            yield replace(each, rasterize=partial(rasterize, each))


def has_shape(segmentation: msgspec.Raw) -> bool:
    """Tools write null, [] or [[]] for an object that has only a box."""
    return not re.fullmatch(rb'null|[\s\[\]{},"]*', segmentation)


def parallelogram_error(ring: Sequence[float]) -> float | None:
    """Return how far the polygon is from a parallelogram, or None if it does not have four corners."""
    if len(ring) != 8 and (len(ring) != 10 or ring[:2] != ring[8:]):  # The first corner may come twice.
        return None
    return max(abs(a + c - b - d) for a, b, c, d in (ring[0:8:2], ring[1:8:2]))


def is_box_polygon(ring: Sequence[float], four_corners: FourCorners) -> bool:
    """Converters write a box, upright or rotated, as an exact parallelogram. People seldom draw one."""
    if four_corners == "mask" or (error := parallelogram_error(ring)) is None:
        return False
    size = max(max(axis) - min(axis) for axis in (ring[::2], ring[1::2]))
    return four_corners == "box" or error <= _EXACT * size


def is_box_segmentation(segmentation: msgspec.Raw, four_corners: FourCorners) -> bool:
    try:
        [ring] = _FEW_POINTS.decode(segmentation)
    except ValueError:
        return False
    return is_box_polygon(ring, four_corners)


def segmentation_mask(segmentation: msgspec.Raw, width: int, height: int) -> Mask:
    try:
        shape = _SEGMENTATION.decode(segmentation)
    except ValueError as error:
        raise ItemError("bad_shape", f"its segmentation is neither polygons nor RLE: {error}") from None
    if not shape:
        raise ItemError("no_mask", "it has no segmentation. A `coco` source would use its box.")
    mask = (
        _from_runs(shape, width, height) if isinstance(shape, _Runs) else polygon_mask(shape, width, height)
    )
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
    if min(across, down) <= 0:
        raise ItemError("empty_mask", "its bbox covers no pixel of the photo.")
    box = Box(math.floor(x), math.floor(y), math.ceil(x + across), math.ceil(y + down))
    return filled_box(box, width, height)


def filled_box(box: Box, width: int, height: int) -> Mask:
    if not clipped(box, width, height):
        raise ItemError("empty_mask", "its bbox covers no pixel of the photo.")
    return Mask.from_boxes([box], width, height)


def polygon_mask(shape: Sequence[list[float] | float], width: int, height: int) -> Mask:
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
