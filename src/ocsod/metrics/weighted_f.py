"""The weighted F-measure of Margolin, Zelnik-Manor and Tal (CVPR 2014)."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import hypot

import cv2
import numpy as np

from ocsod.metrics.arrays import FloatArray
from ocsod.metrics.mask_histogram import EPS, JointHistogram
from ocsod.schemas.geometry import Bitmap, Pixels

_PIXELS_AT_ONCE = 2048
_REACH = 3
_WINDOW = np.ones((2 * _REACH + 1,) * 2, np.uint8)
_GAUSSIAN = cv2.getGaussianKernel(2 * _REACH + 1, 5)
_HALVING_DISTANCE = 5
_FAR = 24 * _HALVING_DISTANCE
"""Beyond this distance, the discount is too small to change a float32."""

# Of equally near pixels, SciPy's distance transform names the leftmost, and then the topmost.
_NEAREST_FIRST = np.array(
    sorted(
        (step for step in product(range(-4, 5), repeat=2) if 0 < hypot(*step) <= hypot(_REACH, _REACH)),
        key=lambda step: (step[0] ** 2 + step[1] ** 2, step[1], step[0]),
    )
)


@contextmanager
def _without_ipp() -> Iterator[None]:
    """The rounding of Intel's routines depends on an array's address. Each thread has its own setting."""
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(before)


@_without_ipp()
def weighted_f(histogram: JointHistogram, truth: Bitmap) -> float:
    area = histogram.counts[1].sum()
    if not area:
        return 0
    true = area - _missed(histogram.prediction, 1 - histogram.values, truth)
    false = 2 * histogram.counts[0] @ histogram.values - _discount(histogram, truth)
    precision, recall = true / (true + false + EPS), true / area
    return float(2 * precision * recall / (precision + recall + EPS))


def _missed(prediction: Pixels, error_of: FloatArray, truth: Bitmap) -> float:
    """Sum the error on the object. A pixel counts no more than the mean error around it."""
    near = _around(truth, _REACH)
    inside = truth[near].view(np.uint8)
    errors = cv2.LUT(_spread(prediction[near], inside), error_of)
    around = cv2.sepFilter2D(errors, -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_CONSTANT)
    return cv2.norm(np.minimum(errors, around, out=around), cv2.NORM_L1, inside)


def _spread(prediction: Pixels, inside: Pixels) -> Pixels:
    """Give each pixel that the blur reaches from the object the level of the object's nearest pixel."""
    margin = int(_NEAREST_FIRST.max())
    levels, padded, band = (
        cv2.copyMakeBorder(each, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        for each in (prediction, inside, cv2.dilate(inside, _WINDOW) - inside)
    )
    steps = _NEAREST_FIRST @ (levels.shape[1], 1)
    reached = np.flatnonzero(band.view(bool))
    for pixels in np.array_split(reached, len(reached) // _PIXELS_AT_ONCE + 1):
        nearest = padded.take(pixels[:, None] + steps).argmax(axis=1)
        levels.put(pixels, levels.take(pixels + steps[nearest]))
    return np.asarray(levels[margin:-margin, margin:-margin])


def _discount(histogram: JointHistogram, truth: Bitmap) -> float:
    """An error off the object counts twice, minus a discount that falls with distance. Sum the discounts."""
    near = _around(truth, _FAR)
    prediction, truth = histogram.prediction[near], truth[near]
    marked = _around(truth | (prediction >= histogram.values.searchsorted(0, "right").item()), 0)
    outside = (~truth[marked]).view(np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    share = np.exp(np.minimum(distance, _FAR) * np.float32(np.log(0.5) / _HALVING_DISTANCE))
    errors = cv2.LUT(prediction[marked], histogram.values.astype(np.float32))
    return cv2.norm(errors * share, cv2.NORM_L1, outside)


def _around(bitmap: Bitmap, margin: int) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(bitmap.view(np.uint8))
    return slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)
