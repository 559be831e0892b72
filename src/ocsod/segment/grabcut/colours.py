"""Colour models. Colours are stored channel by channel, 3 x N, so that the loops over them vectorise."""

import math

import numpy as np

from ocsod.schemas.geometry import Pixels
from ocsod.segment.grabcut.kernel import Float32s, Int32s, kernel

GAUSSIANS = 8
GOLDEN = 0.6180339887
SAMPLES = 3000
"""A model is fitted to about this many pixels."""


@kernel
def opponent(pixels: Pixels, chroma: float) -> Float32s:
    """Convert N x 3 RGB to brightness and two colour differences. A shadow changes only the brightness."""
    colours = np.empty((3, len(pixels)), np.float32)
    for i in range(len(pixels)):
        red, green, blue = float(pixels[i, 0]), float(pixels[i, 1]), float(pixels[i, 2])
        colours[0, i] = 0.3 * red + 0.55 * green + 0.15 * blue
        colours[1, i] = chroma * (red - green)
        colours[2, i] = chroma * ((red + green) / 2 - blue)
    return colours


@kernel
def quantise(colours: Float32s, count: int) -> Int32s:
    """Return the nearest of `count` k-means centres to each colour. The seeds are not random."""
    total = colours.shape[1]
    step = 1 + total // SAMPLES
    sample = np.empty((3, total // step), np.float32)
    centres = np.empty((count, 3), np.float32)
    for channel in range(3):
        for i in range(total // step):
            sample[channel, i] = colours[channel, i * step]
        for k in range(count):
            centres[k, channel] = colours[channel, int(k * GOLDEN % 1 * total)]
    for _ in range(4):
        nearest = _nearest(sample, centres)
        sums = np.zeros((count, 4), np.float32)
        for i in range(len(nearest)):
            sums[nearest[i], 3] += 1
            for channel in range(3):
                sums[nearest[i], channel] += sample[channel, i]
        for k in range(count):
            for channel in range(3 if sums[k, 3] else 0):
                centres[k, channel] = sums[k, channel] / sums[k, 3]
    return _nearest(colours, centres)


@kernel
def _nearest(colours: Float32s, centres: Float32s) -> Int32s:
    least = np.full(colours.shape[1], np.inf, np.float32)
    nearest = np.zeros(colours.shape[1], np.int32)
    for k in range(len(centres)):
        a, b, c = centres[k]
        for i in range(len(least)):
            x, y, z = colours[0, i] - a, colours[1, i] - b, colours[2, i] - c
            distance = x * x + y * y + z * z
            nearest[i] = k if distance < least[i] else nearest[i]
            least[i] = distance if distance < least[i] else least[i]
    return nearest


@kernel
def fit_mixture(colours: Float32s, weights: Float32s, members: Int32s, noise: float) -> Float32s:
    """Return a row for each Gaussian: its cost at the mean, its mean, and its six quadratic terms."""
    moments = np.zeros((GAUSSIANS, 10))
    total = 1e-6
    for i in range(0, len(weights), 1 + len(weights) // (2 * SAMPLES)):
        weight = weights[i]
        x, y, z = np.float64(colours[0, i]), np.float64(colours[1, i]), np.float64(colours[2, i])
        for term, value in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
            moments[members[i], term] += weight * value
        total += weight
    mixture = np.empty((GAUSSIANS, 10), np.float32)
    for k in range(GAUSSIANS):
        mass, x, y, z, xx, yy, zz, xy, xz, yz = moments[k]
        mass += 1e-9
        x, y, z = x / mass, y / mass, z / mass
        xx, yy, zz = xx / mass - x * x + noise, yy / mass - y * y + noise, zz / mass - z * z + noise
        xy, xz, yz = xy / mass - x * y, xz / mass - x * z, yz / mass - y * z
        adjugate = (
            (yy * zz - yz * yz) / 2, (xx * zz - xz * xz) / 2, (xx * yy - xy * xy) / 2,
            xz * yz - xy * zz, xy * yz - yy * xz, xy * xz - xx * yz,
        )  # fmt: skip
        determinant = 2 * xx * adjugate[0] + xy * adjugate[3] + xz * adjugate[4]
        mixture[k, 0] = math.log(determinant) / 2 - math.log(mass / total)
        mixture[k, 1], mixture[k, 2], mixture[k, 3] = x, y, z
        for term in range(6):
            mixture[k, 4 + term] = adjugate[term] / determinant
    return mixture


@kernel
def mixture_costs(colours: Float32s, mixture: Float32s) -> tuple[Float32s, Int32s]:
    """Return each colour's negative log likelihood under its likeliest Gaussian, and that Gaussian."""
    least = np.full(colours.shape[1], np.inf, np.float32)
    members = np.zeros(colours.shape[1], np.int32)
    for k in range(len(mixture)):
        base, a, b, c, xx, yy, zz, xy, xz, yz = mixture[k]
        for i in range(len(least)):
            x, y, z = colours[0, i] - a, colours[1, i] - b, colours[2, i] - c
            cost = base + x * (x * xx + y * xy + z * xz) + y * (y * yy + z * yz) + z * z * zz
            members[i] = k if cost < least[i] else members[i]
            least[i] = cost if cost < least[i] else least[i]
    return least, members


@kernel
def tempered(evidence: float) -> float:
    """A Gaussian is overconfident in its tails, so large log odds grow only as their square root."""
    return evidence / math.sqrt(1 + abs(evidence))


@kernel
def squared_distance(colours: Float32s, i: int, j: int) -> float:
    x, y, z = colours[0, i] - colours[0, j], colours[1, i] - colours[1, j], colours[2, i] - colours[2, j]
    return float(x * x + y * y + z * z)
