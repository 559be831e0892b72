"""Blurring and resizing densities, and deriving from a density the map that each metric rewards most.

The derived maps are those of Kümmerer, Wallis and Bethge (2018). The benchmark also equalises the maps for
AUC and sAUC, which changes no rank and is therefore left out.

The benchmark is defined by SciPy's Gaussian filter and zoom, and the code here gives the same values. At
these wide sigmas its blur is seven times as fast, and SciPy's zoom and start-up would add a third to a run.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ocsod.metrics.arrays import FloatArray, IndexArray
from ocsod.metrics.fixations import Fixations, Size

LOG_OF_ZERO = -1000.0
"""This is finite, so it can be interpolated and subtracted, yet its exponential is exactly 0."""

_COMMON = Size(500, 500)
"""The size at which the benchmark averages a model's densities."""
_TRUNCATE = 4
"""The kernel is 0 beyond this many sigmas. KLDiv depends on it."""
_BAND = 96
"""How many rows one product blurs. Fewer waste less on the kernel's zeros, and more run faster."""
_NEGLIGIBLE = 1e-25
"""A density below this counts as 0. It would make subnormal numbers, which slow a product a hundredfold."""


def blur_weights(positions: IndexArray, length: int, sigma: float) -> FloatArray:
    """Return a Gaussian around each position, as a row. It is mirrored at both ends, so it sums to 1."""
    offsets, weights = _kernel(sigma)
    folded = np.bincount(offsets % (2 * length), weights, 2 * length).astype(np.float32)
    shifted = sliding_window_view(np.tile(folded, 2), length)
    return np.asarray(shifted[2 * length - positions] + shifted[positions + 1])


def empirical_map(fixations: Fixations, sigma: float) -> FloatArray:
    """Blur the fixations into a map that sums to 1. The time grows with their number, and not with sigma."""
    down = blur_weights(fixations.rows, fixations.size.height, sigma)
    across = blur_weights(fixations.columns, fixations.size.width, sigma)
    return (down.T / len(fixations)) @ across


def blurred(image: FloatArray, sigma_x: float, sigma_y: float, *, mirrored: bool) -> FloatArray:
    """Blur a map that has no negative values. What leaves the map is `mirrored` back, or else lost."""
    image = image.astype(np.float32)
    image[image < _NEGLIGIBLE] = 0
    return _blur_and_transpose(_blur_and_transpose(image, sigma_y, mirrored), sigma_x, mirrored)


def resized(image: FloatArray, size: Size) -> FloatArray:
    """Resize bilinearly, keeping the centres of the corner pixels in place."""
    for axis, length in enumerate(size.shape):
        if (old := image.shape[axis]) != length:
            places = np.linspace(0, old - 1, length)
            before = places.astype(np.intp)
            low = image.take(before, axis).astype(np.float64, copy=False)
            step = image.take(np.minimum(before + 1, old - 1), axis) - low
            step *= np.expand_dims(places - before, 1 - axis)
            image = np.add(low, step, out=step)
    return image


class MeanDensity:
    """A model's own centre bias, which sAUC takes out of its densities."""

    def __init__(self, parts: Iterable[FloatArray]) -> None:
        """Sum the `part` of each photo, one at a time."""
        self._total = np.zeros(_COMMON.shape)
        for part in parts:
            self._total += part

    @staticmethod
    def part(log_density: FloatArray) -> FloatArray:
        return exponential(resized(log_density, _COMMON))

    def sauc_map(self, log_density: FloatArray) -> FloatArray:
        """Return the log of this photo's density over the mean of the other photos', up to a constant."""
        height, width = log_density.shape
        others = self._total - self.part(log_density)
        return log_density - resized(logarithm(others), Size(width, height))


def logarithm(density: FloatArray) -> FloatArray:
    return np.log(density, out=np.full(density.shape, LOG_OF_ZERO), where=density > 0, dtype=float)


def exponential(log_density: FloatArray) -> FloatArray:
    """Return the density, given a logarithm that is right up to a constant."""
    density = log_density - log_density.max()
    np.exp(density, out=density)
    density /= density.sum()
    return np.asarray(density)


def expected_map(density: FloatArray, sigma: float) -> FloatArray:
    """Return the mean empirical map of fixations sampled from the density. It is best for CC and KLDiv."""
    return blurred(density, sigma, sigma, mirrored=False)


def sim_map(density: FloatArray, expected: FloatArray, sigma: float, count: float) -> FloatArray:
    """Return the map with the highest expected SIM against the empirical map of `count` fixations.

    Mass at a pixel counts as often as the empirical map is higher there, so the best map is one and the same
    quantile of the empirical map at every pixel. A pixel's value is a mean of kernels, with known mean and
    variance; it is taken as gamma-distributed, with Wilson and Hilferty's cube for the quantile.
    """
    # The square of a Gaussian kernel is a narrower one, scaled.
    squares = expected_map(density, sigma / math.sqrt(2)) / (4 * math.pi * sigma**2)
    mean = np.maximum(expected, 1e-15)
    spread = np.sqrt(np.maximum(squares / (mean * mean) - 1, 0) / (9 * count))

    def quantile(z: float, step: int) -> FloatArray:
        there = spread[::step, ::step]
        root = np.maximum(1 + there * (z - there), 0)
        return np.asarray(expected[::step, ::step] * root * root * root)

    step = max(int(sigma / 3), 1)
    mass = expected[::step, ::step].sum()
    low, high = -1.0, 4.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if quantile(middle, step).sum() < mass else (low, middle)
    return quantile(high, 1)


def _kernel(sigma: float) -> tuple[IndexArray, FloatArray]:
    radius = int(_TRUNCATE * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return offsets, weights / weights.sum()


def _blur_and_transpose(image: FloatArray, sigma: float, mirrored: bool) -> FloatArray:
    length = len(image)
    offsets, weights = _kernel(sigma)
    radius = offsets[-1]
    shifted = sliding_window_view(np.pad(weights.astype(np.float32), length), length)
    result = np.empty(image.shape[::-1], np.float32)
    for start in range(0, length, _BAND):
        rows = np.arange(start, min(start + _BAND, length))
        matrix = blur_weights(rows, length, sigma) if mirrored else shifted[length + radius - rows]
        reach = slice(max(start - radius, 0), start + _BAND + radius)
        np.matmul(image[reach].T, matrix[:, reach].T, out=result[:, start : start + _BAND])
    return result
