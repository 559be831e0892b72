"""Where people looked: on one photo, and on all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.intp]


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
        """Up to the rounding of a small copy."""
        return abs(self.width * other.height / (self.height * other.width) - 1) < 0.01


@dataclass(frozen=True)
class Gaze:
    """One photo's fixations, in pixels from its top left corner."""

    name: str
    """The photo's stem."""
    x: Floats
    y: Floats
    subjects: Ints
    """Who made each fixation."""
    size: Size
    zoom: float = 1
    """These pixels for each pixel of the fixation file."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def columns(self) -> Ints:
        return self.x.astype(np.intp)

    @property
    def rows(self) -> Ints:
        return self.y.astype(np.intp)

    @property
    def pixels(self) -> Ints:
        """Indexes into the flattened map."""
        return self.rows * self.size.width + self.columns

    def only(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, x=self.x[chosen], y=self.y[chosen], subjects=self.subjects[chosen])

    def inside(self) -> Self:
        return self.only(
            (self.x >= 0) & (self.x < self.size.width) & (self.y >= 0) & (self.y < self.size.height)
        )


class Viewings:
    """The photos that are scored together. Each has fixations, and all of them lie inside it."""

    def __init__(self, photos: Sequence[Gaze]) -> None:
        self.photos = photos
        counts = [len(gaze) for gaze in photos]
        self.fixations = sum(counts)
        self._starts = np.cumsum([0, *counts])
        self._x = np.concatenate([gaze.x for gaze in photos])
        self._y = np.concatenate([gaze.y for gaze in photos])
        self._widths, self._heights = np.repeat([gaze.size for gaze in photos], counts, axis=0).T
        self._all_on = lru_cache(maxsize=4)(self._rescaled)

    def __len__(self) -> int:
        return len(self.photos)

    def elsewhere(self, photo: int) -> Ints:
        """The pixels of this photo on which the fixations of all other photos fall, scaled to its size."""
        pixels = self._all_on(self.photos[photo].size)
        return np.concatenate([pixels[: self._starts[photo]], pixels[self._starts[photo + 1] :]])

    def each_on(self, size: Size) -> list[Ints]:
        """Each photo's fixated pixels, if all photos had this size."""
        return np.split(self._all_on(size), self._starts[1:-1])

    def _rescaled(self, size: Size) -> Ints:
        columns = (self._x * (size.width / self._widths)).astype(np.intp).clip(max=size.width - 1)
        rows = (self._y * (size.height / self._heights)).astype(np.intp).clip(max=size.height - 1)
        return np.asarray(rows * size.width + columns)
