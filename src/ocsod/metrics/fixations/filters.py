"""SciPy's Gaussian filter and bilinear zoom, which the benchmark is defined by, as matrix arithmetic."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ocsod.metrics.fixations.gaze import Floats, Gaze, Ints, Size

_TRUNCATE = 4
"""Sigmas, beyond which the kernel is 0. KLDiv feels the difference."""
_BAND = 96
"""Rows that one product blurs. Few waste less on the kernel's zeros, many run faster."""
_NEGLIGIBLE = 1e-25
"""Of a density. Anything less would make subnormal numbers, which slow a product a hundredfold."""


def footprints(positions: Ints, length: int, sigma: float) -> Floats:
    """A row for each position: what the blur makes of a 1 there, mirrored at both ends, so it sums to 1."""
    offsets, weights = _kernel(sigma)
    folded = np.bincount(offsets % (2 * length), weights, 2 * length).astype(np.float32)
    shifted = sliding_window_view(np.tile(folded, 2), length)
    return np.asarray(shifted[2 * length - positions] + shifted[positions + 1])


def spread(gaze: Gaze, sigma: float) -> Floats:
    """The fixations' blurred counts, summing to 1. It costs by the fixation, not by the kernel's width."""
    down = footprints(gaze.rows, gaze.size.height, sigma)
    across = footprints(gaze.columns, gaze.size.width, sigma)
    return (down.T / len(gaze)) @ across


def blurred(image: Floats, sigma_x: float, sigma_y: float, *, mirrored: bool) -> Floats:
    """A map of no negative values. What leaves it is `mirrored` back, or else lost."""
    image = image.astype(np.float32)
    image[image < _NEGLIGIBLE] = 0
    return _blur_and_transpose(_blur_and_transpose(image, sigma_y, mirrored), sigma_x, mirrored)


def resized(image: Floats, size: Size) -> Floats:
    """Bilinear, with the centres of the corner pixels kept in place."""
    for axis, length in enumerate(size.shape):
        if (old := image.shape[axis]) != length:
            places = np.linspace(0, old - 1, length)
            before = places.astype(np.intp)
            low = image.take(before, axis).astype(np.float64, copy=False)
            step = image.take(np.minimum(before + 1, old - 1), axis) - low
            step *= np.expand_dims(places - before, 1 - axis)
            image = np.add(low, step, out=step)
    return image


def _kernel(sigma: float) -> tuple[Ints, Floats]:
    radius = int(_TRUNCATE * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return offsets, weights / weights.sum()


def _blur_and_transpose(image: Floats, sigma: float, mirrored: bool) -> Floats:
    length = len(image)
    offsets, weights = _kernel(sigma)
    radius = offsets[-1]
    shifted = sliding_window_view(np.pad(weights.astype(np.float32), length), length)
    result = np.empty(image.shape[::-1], np.float32)
    for start in range(0, length, _BAND):
        rows = np.arange(start, min(start + _BAND, length))
        matrix = footprints(rows, length, sigma) if mirrored else shifted[length + radius - rows]
        reach = slice(max(start - radius, 0), start + _BAND + radius)
        np.matmul(image[reach].T, matrix[:, reach].T, out=result[:, start : start + _BAND])
    return result
