"""From a density, the map that each metric rewards most (Kümmerer, Wallis and Bethge, 2018).

The benchmark also equalises the maps for AUC and sAUC, which changes no rank, and so is left out.
"""

import math
from collections.abc import Iterable

import numpy as np

from ocsod.metrics.fixations.filters import blurred, resized
from ocsod.metrics.fixations.gaze import Floats, Size

_COMMON = Size(500, 500)
"""The size at which the benchmark averages a model's densities."""
LOG_OF_ZERO = -1000.0
"""Finite, so that it can be interpolated and subtracted, yet its exponential is exactly 0."""


class MeanDensity:
    """A model's own centre bias, which sAUC takes out of its densities."""

    def __init__(self, parts: Iterable[Floats]) -> None:
        """Takes the `part` of each photo, one at a time."""
        self._total = np.zeros(_COMMON.shape)
        for part in parts:
            self._total += part

    @staticmethod
    def part(log_density: Floats) -> Floats:
        return exponential(resized(log_density, _COMMON))

    def sauc_map(self, log_density: Floats) -> Floats:
        """The log of this photo's density over the mean of the other photos', up to a constant."""
        height, width = log_density.shape
        others = self._total - self.part(log_density)
        return log_density - resized(logarithm(others), Size(width, height))


def logarithm(density: Floats) -> Floats:
    return np.log(density, out=np.full(density.shape, LOG_OF_ZERO), where=density > 0, dtype=float)


def exponential(log_density: Floats) -> Floats:
    """The density, of a logarithm that is right up to a constant."""
    density = log_density - log_density.max()
    np.exp(density, out=density)
    density /= density.sum()
    return np.asarray(density)


def expected_map(density: Floats, sigma: float) -> Floats:
    """The mean empirical map of fixations drawn from the density: the best for CC and KLDiv."""
    return blurred(density, sigma, sigma, mirrored=False)


def sim_map(density: Floats, expected: Floats, sigma: float, fixations: float) -> Floats:
    """The map with the highest expected SIM against the empirical map of that many fixations.

    Mass at a pixel counts as often as the empirical map is higher there, so the best map is one and the same
    quantile of the empirical map at every pixel. A pixel's value is a mean of kernels, with known mean and
    variance; it is taken as gamma-distributed, with Wilson and Hilferty's cube for the quantile.
    """
    # The square of a Gaussian kernel is a narrower one, scaled.
    squares = expected_map(density, sigma / math.sqrt(2)) / (4 * math.pi * sigma**2)
    mean = np.maximum(expected, 1e-15)
    spread = np.sqrt(np.maximum(squares / (mean * mean) - 1, 0) / (9 * fixations))

    def quantile(z: float, step: int) -> Floats:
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
