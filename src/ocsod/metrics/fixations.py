"""Where people looked: the fixations on one photo, and on a set of photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ocsod.metrics.arrays import FloatArray, IndexArray

_ENOUGH_FIXATIONS = 750
"""With this many, some fixations come near each edge of a photo."""
_UNEVEN_MARGIN = 0.15
"""By what share of a side the margin without fixations may be wider at the far end than at the near end."""


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    def has_aspect_of(self, other: "Size") -> bool:
        """Compare the aspect ratios, allowing for the rounding of a small copy."""
        return abs(self.width * other.height / (self.height * other.width) - 1) < 0.01


@dataclass(frozen=True)
class Fixations:
    """One photo's fixations, in pixels from its top left corner."""

    name: str
    """The photo's stem."""
    x: FloatArray
    y: FloatArray
    subjects: IndexArray
    """Who made each fixation."""
    size: Size
    zoom: float = 1
    """How many of these pixels one pixel of the fixation file covers."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def columns(self) -> IndexArray:
        return self.x.astype(np.intp)

    @property
    def rows(self) -> IndexArray:
        return self.y.astype(np.intp)

    @property
    def pixels(self) -> IndexArray:
        """The fixations as indexes into the flattened map."""
        return self.rows * self.size.width + self.columns

    def only(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, x=self.x[chosen], y=self.y[chosen], subjects=self.subjects[chosen])

    def inside(self) -> Self:
        return self.only(
            (self.x >= 0) & (self.x < self.size.width) & (self.y >= 0) & (self.y < self.size.height)
        )


class PixelCounts(NamedTuple):
    """Many fixations, counted by pixel. However many there are, they take no more memory than a map."""

    pixels: IndexArray
    """Distinct indexes into the flattened map, in rising order."""
    counts: IndexArray

    @classmethod
    def of(cls, pixels: IndexArray) -> Self:
        return cls(*np.unique(pixels, return_counts=True))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def without(self, pixels: IndexArray) -> Self:
        """Take away some of the fixations that were counted."""
        taken = np.bincount(self.pixels.searchsorted(pixels), minlength=len(self.pixels))
        return self._replace(counts=self.counts - taken)

    def shares(self, size: Size) -> FloatArray:
        """Return a map of each pixel's share of the fixations."""
        shares = np.zeros(size.shape)
        shares.put(self.pixels, self.counts / self.total)
        return shares


class FixationSet:
    """The photos that are scored together. Each has fixations, and all of them lie inside it."""

    def __init__(self, photos: Sequence[Fixations]) -> None:
        self.photos = photos
        counts = list(map(len, photos))
        self.fixation_count = sum(counts)
        self._starts = np.cumsum([0, *counts])
        self._x = np.concatenate([each.x for each in photos])
        self._y = np.concatenate([each.y for each in photos])
        self._widths, self._heights = np.repeat([each.size for each in photos], counts, axis=0).T
        self._counted_on = lru_cache(maxsize=4)(lambda size: PixelCounts.of(self._rescaled(size)))

    def __len__(self) -> int:
        return len(self.photos)

    def shuffled(self, photo: int) -> PixelCounts:
        """Return the fixations of all other photos, scaled to this photo's size."""
        own = self.photos[photo]
        return self._counted_on(own.size).without(own.pixels)

    def each_on(self, size: Size) -> list[IndexArray]:
        """Return each photo's fixated pixels, as if all photos had this size."""
        return np.split(self._rescaled(size), self._starts[1:-1])

    def _rescaled(self, size: Size) -> IndexArray:
        columns = (self._x * (size.width / self._widths)).astype(np.intp).clip(max=size.width - 1)
        rows = (self._y * (size.height / self._heights)).astype(np.intp).clip(max=size.height - 1)
        return np.asarray(rows * size.width + columns)


def are_fractions(positions: FloatArray) -> bool:
    """Tell whether positions are shares of the photo's sides, and not pixels."""
    return bool(np.any((positions > 0) & (positions < 1)) and not np.any(abs(positions) > 2))


def size_mismatch(photos: Sequence[Fixations], *, strict: bool, centred: bool = False) -> str:
    """Say what shows that the fixations belong to photos of another size, or return "" if nothing does.

    Without `strict`, only a gross sign counts. `centred` means that the photos were centred on a display.
    """
    shares = np.concatenate([np.column_stack([each.x, each.y]) / each.size for each in photos])
    shares = shares[np.isfinite(shares).all(axis=1)]
    count = len(shares)
    beyond, before = int((shares >= 1).any(axis=1).sum()), int((shares < 0).any(axis=1).sum())
    # Stray fixations fall on all sides alike. A wrong size shows on the right and at the bottom alone,
    # except that it shows on both sides of a centred photo.
    excess = beyond + before if centred else beyond - before
    if beyond + before > count / 2 or (strict and excess > 0.01 * count + 2 * math.sqrt(count)):
        return f"{(beyond + before) / count:.0%} of the fixations lie outside"
    if strict and count >= _ENOUGH_FIXATIONS:
        near, far = shares.min(axis=0).clip(min=0), shares.max(axis=0)
        if (1 - far - near).max() > _UNEVEN_MARGIN:
            return f"the fixations reach only {far[0]:.0%} of the width and {far[1]:.0%} of the height"
    return ""
