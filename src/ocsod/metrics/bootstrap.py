"""Means and their 95% intervals, from running sums alone.

In a Poisson bootstrap each resample holds each item Poisson(1) times, so no item has to be kept. An item's
weights follow from its name: all methods meet the same resamples, in whatever order their items come.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
_BATCH = 64

Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None


class Bootstrap:
    """The running mean of one vector of numbers an item."""

    def __init__(self, resamples: int = RESAMPLES) -> None:
        """With no resamples there are no intervals."""
        self.count = 0
        self._resamples = resamples
        self._units: set[str] = set()
        self._batch: list[tuple[str, Floats]] = []
        # The sample itself is row 0, and each row's total weight is column 0.
        self._sums: Floats = np.zeros((1, 1))

    def add(self, unit: str, values: ArrayLike) -> None:
        """Items of one `unit`, such as the pairs of one photo, are resampled together."""
        self.count += 1
        if len(self._units) < 2:
            self._units.add(unit)
        self._batch.append((unit, np.append(1.0, values)))
        if len(self._batch) == _BATCH:
            self._settle()

    def mean(self) -> Floats:
        """Takes one item or more."""
        mean: Floats = self._means()[0]
        return mean

    def estimates(self, statistics: Callable[[Floats], Mapping[str, Floats]]) -> dict[str, Estimate]:
        """`statistics` turns mean vectors, one a row, into named numbers, one a row.

        For the plain means of `keys`, that is `lambda means: dict(zip(keys, means.T))`.
        """
        return {key: self._estimate(values) for key, values in statistics(self._means()).items()}

    def _estimate(self, values: Floats) -> Estimate:
        if len(values) == 1 or len(self._units) == 1:
            return Estimate(float(values[0]))
        low, high = np.percentile(values[1:], (2.5, 97.5)).tolist()
        return Estimate(float(values[0]), (low, high))

    def _means(self) -> Floats:
        self._settle()
        drawn = self._sums[self._sums[:, 0] > 0]
        return np.asarray(drawn[:, 1:] / drawn[:, :1])

    def _settle(self) -> None:
        if self._batch:
            units, values = zip(*self._batch, strict=True)
            self._sums = self._sums + np.array([self._weights(unit) for unit in units]).T @ np.array(values)
            self._batch.clear()

    def _weights(self, unit: str) -> Floats:
        seed = int.from_bytes(hashlib.sha256(unit.encode(errors="surrogatepass")).digest()[:8])
        return np.append(1.0, np.random.default_rng(seed).poisson(size=self._resamples))
