"""Means and their 95% intervals, from running sums alone.

In a Poisson bootstrap, each resample holds each item a Poisson(1) number of times, so no item has to be kept.
An item's weights follow from its name. All methods therefore get the same resamples, in whatever order their
items come.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ocsod.metrics.arrays import FloatArray

RESAMPLES = 1000
_BATCH = 64
_MANY_PHOTOS = 100
"""From this many on, the plain percentiles of the resamples make a 95% interval."""


class Statistic(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None


class Resampled(NamedTuple):
    """A score on the sample itself, followed by its value on each resample."""

    values: FloatArray
    photos: int

    def statistic(self) -> Statistic:
        if len(self.values) == 1 or self.photos == 1:
            return Statistic(float(self.values[0]))
        tail = _tail(self.photos)
        low, high = np.quantile(self.values[1:], (tail, 1 - tail)).tolist()
        return Statistic(float(self.values[0]), (low, high))

    def minus(self, other: "Resampled") -> "Resampled":
        """Both must be of the same photos. Their resamples are then the same, so the difference is paired."""
        return Resampled(self.values - other.values, self.photos)


def statistics_of(scores: Mapping[str, Resampled]) -> dict[str, Statistic]:
    return {key: score.statistic() for key, score in scores.items()}


class Bootstrap:
    """The running mean of vectors of numbers. With no `resamples`, it gives no intervals."""

    def __init__(self, resamples: int = RESAMPLES) -> None:
        self.count = 0
        self._resamples = resamples
        self._photos: set[str] = set()
        self._batch: list[tuple[str, FloatArray]] = []
        # Row 0 is the sample itself, and column 0 is each row's total weight.
        self._sums: FloatArray = np.zeros((1, 1))

    def add(self, photo: str, values: ArrayLike) -> None:
        """Add one item. The items of one photo are resampled together."""
        self.count += 1
        if len(self._photos) < _MANY_PHOTOS:
            self._photos.add(photo)
        self._batch.append((photo, np.append(1.0, values)))
        if len(self._batch) >= _BATCH:
            self._flush()

    def merge(self, other: Self) -> None:
        """Add all items of `other`, which must have as many resamples."""
        other._flush()
        self.count += other.count
        self._photos |= other._photos
        self._sums = self._sums + other._sums

    def means(self, keys: Sequence[str]) -> dict[str, Statistic]:
        """Return the mean of each place in the vectors, under its key."""
        return statistics_of(self.resampled(lambda means: dict(zip(keys, means.T, strict=True))))

    def ratios(self, keys: Sequence[str]) -> dict[str, Resampled]:
        """Divide the sum of each place in the vectors by that of the last place, which has no key."""
        return self.resampled(lambda means: dict(zip(keys, means.T[:-1] / means.T[-1], strict=True)))

    def resampled(self, compute: Callable[[FloatArray], Mapping[str, FloatArray]]) -> dict[str, Resampled]:
        """`compute` gets each resample's mean vector as a row. It returns, by key, a number for each row."""
        self._flush()
        sums = self._sums[self._sums[:, 0] > 0]
        scores = compute(sums[:, 1:] / sums[:, :1])
        return {key: Resampled(values, len(self._photos)) for key, values in scores.items()}

    def _flush(self) -> None:
        if self._batch:
            photos, values = zip(*self._batch, strict=True)
            self._sums = self._sums + np.array(list(map(self._weights, photos))).T @ np.array(values)
            self._batch.clear()

    def _weights(self, photo: str) -> FloatArray:
        seed = int.from_bytes(hashlib.sha256(photo.encode(errors="surrogatepass")).digest()[:8])
        return np.append(1.0, np.random.default_rng(seed).poisson(size=self._resamples))


def _tail(photos: int) -> float:
    """Return the share of the resamples that lies beyond each end of the interval.

    Resamples of a few photos vary too little, so the interval widens as Student's t does.
    """
    if photos >= _MANY_PHOTOS:
        return 0.025
    from scipy.special import ndtr, stdtrit  # SciPy is slow to import, and a large set does without it.

    return float(ndtr(math.sqrt(photos / (photos - 1)) * stdtrit(photos - 1, 0.025)))
