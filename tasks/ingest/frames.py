"""Whether the boxes of a photo with an EXIF rotation are on its upright pixels or on its stored ones.

Some labelling tools obey the rotation and some ignore it. A stated photo size may show which. Otherwise the
photos show it, because a box in the right place holds other colours and more edges than its surroundings.
One tool nearly always wrote the whole file, so the evidence of many photos is pooled.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from threading import Lock
from typing import Protocol

import cv2
import numpy as np
from msgspec.structs import replace

from ocsod.core.files import stamp
from ocsod.core.images.files import preview_photo, probe_photo, read_orientation
from ocsod.core.images.orientation import SAME_PLACE, UPRIGHT, swaps_sides, turned_box
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, LabelFrame, Mask, Pixels
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Photo
from ocsod.segment.boxes import clipped, filled, rounded, shared_colour
from ocsod.tasks.ingest.listing import DecodeCache

POOLED_PHOTOS = 48
MIN_PROBABILITY = 0.98
"""A photo is skipped unless one frame has this probability."""
MAX_LOG_ODDS = 8.0
"""The largest weight of one photo's evidence. A stated size has this weight."""
_STORED_SHARES = np.array([0, 1, 0.5])
_PRIORS = np.array([0.57, 0.38, 0.05])
"""The boxes of a file are all upright, all on the stored pixels, or mixed. These are the prior chances."""
_SIDE = 256
_COMPARED_BOXES = 8


class BoxReader(Protocol):
    def boxes(self, photo: Photo) -> tuple[Box, ...]:
        """Return the photo's boxes as the file gives them, on a canvas of the photo's size."""

    def sizes(self, photo: Path) -> set[tuple[float, float] | None]:
        """Return the sizes that the file states for the photo."""


class BoxFrames:
    """The frame of each photo that one file or folder has boxes for. Many threads may share one."""

    def __init__(self, index: BoxReader, photos: Sequence[Path], frame: LabelFrame) -> None:
        self._index, self._photos, self._frame = index, photos, frame
        self._pooled: dict[Path, float] | None = None
        self._lock = Lock()

    def are_stored(self, photo: Photo, orientation: int, cache: DecodeCache) -> bool:
        """Whether the photo's boxes must be turned. Raise `ItemError` if that stays in doubt."""
        if orientation == UPRIGHT:
            return False
        if (stated := self._stated_as_stored(photo, orientation)) is not None:
            return stated
        if self._frame != "auto":
            return self._frame == "stored"
        own = self._log_odds(photo, orientation, cache)
        others = [odds for path, odds in self._pool(cache).items() if path != Path(photo.path)]
        chance = _chance_of_stored(own, others)
        in_doubt = 1 - MIN_PROBABILITY < chance < MIN_PROBABILITY
        if in_doubt and not self._same_in_both_frames(photo, orientation):
            raise ItemError(
                "ambiguous_rotation",
                f"{photo.path} has an EXIF rotation, and its boxes fit it with and without the rotation. "
                "Set the source's `label_frame`, or pseudolabel's --label-frame, to upright or stored.",
            )
        return chance > 0.5

    def _stated_as_stored(self, photo: Photo, orientation: int) -> bool | None:
        """Return the frame that the file's photo size shows, or None if it shows neither."""
        sizes = self._index.sizes(Path(photo.path))
        upright, stored = ({(each.width, each.height)} for each in (photo, as_stored(photo, orientation)))
        return sizes == stored if upright != stored and sizes in (upright, stored) else None

    def upright_boxes(self, photo: Photo, orientation: int) -> tuple[Box, ...]:
        """Turn the photo's boxes by this orientation."""
        boxes = self._index.boxes(as_stored(photo, orientation))
        return tuple(sorted(turned_box(box, orientation, photo.width, photo.height) for box in boxes))

    def _same_in_both_frames(self, photo: Photo, orientation: int) -> bool:
        both = self._index.boxes(photo), self.upright_boxes(photo, orientation)
        one, other = (Mask.from_boxes(boxes, photo.width, photo.height) for boxes in both)
        return one.iou(other) >= SAME_PLACE

    def _log_odds(self, photo: Photo, orientation: int, cache: DecodeCache) -> float:
        """Return the log odds of the stored frame, from this photo alone."""
        if (stated := self._stated_as_stored(photo, orientation)) is not None:
            return MAX_LOG_ODDS if stated else -MAX_LOG_ODDS
        both = self._index.boxes(photo), self.upright_boxes(photo, orientation)
        return cache.result(float, partial(_compare, photo, *both), "box frames", photo.id, both)

    def _pool(self, cache: DecodeCache) -> dict[Path, float]:
        """The sample is of the whole file, so that a build's limit cannot change a photo's boxes."""
        with self._lock:
            if self._pooled is None:
                self._pooled = dict(islice(self._evidence(cache), POOLED_PHOTOS))
            return self._pooled

    def _evidence(self, cache: DecodeCache) -> Iterator[tuple[Path, float]]:
        for path in sorted(self._photos, key=lambda path: stable_random(ascii(path.name))):
            with suppress(ItemError):  # The fault is reported when the photo itself is opened.
                if (orientation := read_orientation(path)) != UPRIGHT:
                    photo = cache.result(Photo, partial(probe_photo, path), "id and size", stamp(path))
                    yield path, self._log_odds(photo, orientation, cache)


def as_stored(photo: Photo, orientation: int) -> Photo:
    return replace(photo, width=photo.height, height=photo.width) if swaps_sides(orientation) else photo


def _chance_of_stored(own: float, others: Sequence[float]) -> float:
    """Apply Bayes' rule to the log odds of one photo, and of other photos in the same file."""
    likelihoods = 1 - _STORED_SHARES + _STORED_SHARES * np.exp([own, *others])[:, None]
    weights = _PRIORS * likelihoods.prod(axis=0)
    return float(weights @ (_STORED_SHARES * np.exp(own) / likelihoods[0]) / weights.sum())


def _compare(photo: Photo, upright: Sequence[Box], turned: Sequence[Box]) -> float:
    """Return the log odds that the turned boxes are the right ones."""
    image = preview_photo(photo.path).image
    image.thumbnail((_SIDE, _SIDE))
    pixels = np.asarray(image)
    edges = np.asarray(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2))
    scale = np.array([image.width / photo.width, image.height / photo.height] * 2)

    def fit(boxes: Sequence[Box]) -> float:
        largest = sorted(boxes, key=lambda box: -box.width * box.height)[:_COMPARED_BOXES]
        return fmean(_objectness(pixels, edges, rounded(*(scale * box).tolist())) for box in largest)

    return min(max(fit(turned) - fit(upright), -MAX_LOG_ODDS), MAX_LOG_ODDS)


def _objectness(pixels: Pixels, edges: Pixels, box: Box) -> float:
    """Score how likely the box is to hold an object. The first two weights were fitted on DUTS-TR."""
    height, width = edges.shape
    if not (inside := clipped(box, width, height)):
        return -100
    dx, dy = max(1, inside.width // 4), max(1, inside.height // 4)
    within = filled([inside], edges.shape)
    around = filled([Box(inside.x0 - dx, inside.y0 - dy, inside.x1 + dx, inside.y1 + dy)], edges.shape)
    shared = shared_colour(pixels, within, around & ~within)
    outside = 1 - inside.width * inside.height / (box.width * box.height)
    return float(8.3 * np.log(1.01 - shared) + 4.5 * np.log(edges[inside.region].mean() + 1) - 40 * outside)
