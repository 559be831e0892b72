"""The pictures of the report and the browser. A page lays a mask over its photo as an SVG path.

So a photo is stored once for all its pairs, and a mask stays sharp when it is enlarged, and can be hidden.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ocsod.core.images.drawing import fitted, shrunk_size
from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release, Row, RowGroup
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.schemas.records import Photo, Split
from ocsod.schemas.release import PAIRS, PSEUDO_LABEL_COLUMNS, PSEUDO_LABELS

_LABEL_COLUMNS = [name for name in PSEUDO_LABEL_COLUMNS if name != "image"]


class Overlay(NamedTuple):
    """What a page lays over a photo, on a canvas of `width` by `height`."""

    width: int
    height: int
    outline: str = ""
    """The data of an SVG path."""
    boxes: tuple[Box, ...] = ()


def overlay(mask: Mask, side: int, boxes: Iterable[Iterable[int]] = ()) -> Overlay:
    """The canvas is the photo with its longer side at most `side`. `boxes` are in the mask's pixels."""
    width, height = shrunk_size(mask.width, mask.height, side)
    scaled = tuple(Box(*(round(edge * width / mask.width) for edge in box)) for box in boxes)
    return Overlay(width, height, _outline(mask, width, height), scaled)


@lru_cache(256)
def _outline(mask: Mask, width: int, height: int) -> str:
    inside = fitted(mask, np.empty((height, width), np.uint8)).bitmap().view(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    loops = []
    for contour in contours:
        start, *steps = np.diff(contour[:, 0], axis=0, prepend=[[0, 0]]).tolist()
        lines = "".join(f"l{x} {y}" if x and y else f"h{x}" if x else f"v{y}" for x, y in steps)
        loops.append(f"M{start[0]}.5 {start[1]}.5{lines}z")
    return "".join(loops)


class Pictures:
    """Finds the photos of a build, and the pseudo-labels of its release."""

    def __init__(self, release: Release) -> None:
        self._release = release

    def photo(self, id: str, source: Photo | None, side: int) -> Pixels | None:
        """Read the photo from its source, or from the release if that has moved."""
        with suppress(ItemError):
            if source:
                return read_photo(source, side)
        with suppress(ItemError, OcsodError):
            if group := self._labelled.get(id) or self._paired.get(id):
                return read_photo(_row(group, id, ["image_id", "image"])["image"], side)
        return None

    def pseudo_labelled(self) -> list[str]:
        """Return the ids of the photos that have a pseudo-label. Ids are hashes, so their order is random."""
        return sorted(self._labelled)

    def pseudo_label(self, photo: str, side: int) -> tuple[Row, Overlay] | None:
        with suppress(ItemError, OcsodError):
            if group := self._labelled.get(photo):
                row = _row(group, photo, _LABEL_COLUMNS)
                return row, overlay(Mask.from_bitmap(read_mask(row["mask"])), side, row["boxes"])
        return None

    @cached_property
    def splits(self) -> dict[str, str]:
        """The split of each photo that has a pseudo-label."""
        listed = self._release.listed.get(PSEUDO_LABELS, {})
        return {id: split for split in listed for id in self._groups_by_photo(PSEUDO_LABELS, split)}

    @cached_property
    def _labelled(self) -> dict[str, RowGroup]:
        return self._groups_by_photo(PSEUDO_LABELS)

    @cached_property
    def _paired(self) -> dict[str, RowGroup]:
        return self._groups_by_photo(PAIRS)

    def _groups_by_photo(self, config: str, split: Split | None = None) -> dict[str, RowGroup]:
        try:
            groups = self._release.groups(config, split)
            return {row["image_id"]: group for group in groups for row in group.read(["image_id"])}
        except OcsodError:
            return {}  # A damaged shard costs a page its pictures, and the next build writes it again.


def _row(group: RowGroup, photo: str, columns: list[str]) -> Row:
    return next(row for row in group.read(columns) if row["image_id"] == photo)
