"""MAE, S, F and E, from the counts of each grey level on and off the object.

Each follows PySODMetrics, and also follows its rounding where a score depends on that.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ocsod.metrics.arrays import FloatArray
from ocsod.schemas.geometry import Bitmap, Pixels

EPS = float(np.spacing(1))
LEVELS = 256
BETA_SQUARED = 0.3

_GREYS = np.arange(LEVELS) / 255


class Curves(NamedTuple):
    """One value for each threshold from 0 to 255, and then one for the adaptive threshold."""

    precision: FloatArray
    recall: FloatArray
    f: FloatArray
    e: FloatArray


class JointHistogram:
    """The counts of a prediction and its truth, in the four quadrants around the object's centroid."""

    def __init__(self, prediction: Pixels, truth: Bitmap) -> None:
        self.prediction = prediction
        self._quadrants = _quadrants(truth)
        self._parts = np.array([_count(prediction[part], truth[part]) for part in self._quadrants], float)
        self.counts: FloatArray = self._parts.sum(axis=0)
        """How many pixels have each grey level. Row 0 counts the background, and row 1 the object."""
        present = np.flatnonzero(self.counts.any(axis=0))
        self.peak = int(present[-1])
        low, high = _GREYS[present[0]], _GREYS[self.peak]
        self.values: FloatArray = ((_GREYS - low) / (high - low)).clip(0, 1) if low < high else _GREYS
        """What each grey level stands for, once the map is stretched to run from 0 to 1."""
        self._outside, self._inside = self.counts.sum(axis=1).tolist()
        self._mean = float(self.counts.sum(axis=0) @ self.values) / prediction.size

    def mae(self) -> float:
        off, on = self.counts
        return float(off @ self.values + on @ (1 - self.values)) / self.prediction.size

    def s_measure(self) -> float:
        if not self._inside:
            return 1 - self._mean
        if not self._outside:
            return self._mean
        off, on = self.counts
        objects = _object_score(on, self.values) + _object_score(off, 1 - self.values)
        regions = sum(map(self._region_score, self._quadrants, self._parts))
        return max(0.0, (objects + regions) / 2 / self.prediction.size)

    def curves(self) -> Curves:
        at_least = np.zeros((2, LEVELS + 1))
        at_least[:, :-1] = self.counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        firsts = np.append(
            (self.values * 255).astype(np.uint8).searchsorted(np.arange(LEVELS)),
            self.values.searchsorted(self._adaptive_threshold()),
        )
        false, true = at_least[:, firsts]
        precision, recall = true / np.maximum(true + false, 1), true / max(self._inside, 1)
        f = (1 + BETA_SQUARED) * precision * recall / np.where(true, BETA_SQUARED * precision + recall, 1)
        return Curves(precision, recall, f, self._alignment(true, false) / max(self.prediction.size - 1, 1))

    def _adaptive_threshold(self) -> float:
        threshold = 2 * self._mean
        if threshold and np.abs(self.values - threshold).min() < 1e-12:
            # A level lies on the threshold, and the order of the sum decides its side.
            threshold = 2 * float(self.values[self.prediction].mean())
        return min(threshold, 1)

    def _alignment(self, true: FloatArray, false: FloatArray) -> FloatArray:
        """Return the E-measure's sum over pixels. A binary map has only four kinds of pixel."""
        size, chosen = self.prediction.size, true + false
        if not self._inside:
            return size - chosen
        if not self._outside:
            return chosen
        pixels = np.array([[self._outside - false, self._inside - true], [false, true]])
        predicted = np.array([0, 1])[:, None, None] - chosen / size
        actual = np.array([0, 1])[:, None] - self._inside / size
        alignment = 2 * predicted * actual / (predicted**2 + actual**2 + EPS)
        return np.asarray((pixels * (alignment + 1) ** 2).sum(axis=(0, 1)) / 4)

    def _region_score(self, quadrant: tuple[slice, slice], counts: FloatArray) -> float:
        """Return a quadrant's structural similarity, times its area."""
        levels = counts.sum(axis=0)
        size = float(levels.sum())
        if not size:
            return 0
        x, y = float(levels @ self.values) / size, float(counts[1].sum()) / size
        if 0 < x < 1 and y in (0, 1) and levels.max() == size:
            # A flat grey scores 1 here if its mean comes out exact, and 0 if the sum rounds.
            x = float(self.values[self.prediction][quadrant].mean())
        deviations, freedom = self.values - x, size - 1 + EPS
        variances = (float(levels @ deviations**2) + size * y * (1 - y)) / freedom
        covariance = float((counts[1] * (1 - y) - counts[0] * y) @ deviations) / freedom
        alpha, beta = 4 * x * y * covariance, (x * x + y * y) * variances
        return size * (alpha / (beta + EPS) if beta else 1)


def _quadrants(truth: Bitmap) -> list[tuple[slice, slice]]:
    moments = cv2.moments(truth.view(np.uint8))
    row, column = (round(moments[axis] / max(moments["m00"], 1)) + 1 for axis in ("m01", "m10"))
    return [
        (rows, columns)
        for rows in (slice(row), slice(row, None))
        for columns in (slice(column), slice(column, None))
    ]


def _count(prediction: Pixels, truth: Bitmap) -> cv2.typing.MatLike:
    if not truth.size:
        return np.zeros((2, LEVELS))
    return cv2.calcHist([truth.view(np.uint8), prediction], [0, 1], None, [2, LEVELS], [0, 2, 0, LEVELS])


def _object_score(counts: FloatArray, values: FloatArray) -> float:
    """Return how high and even `values` are over an area, times that area."""
    size = float(counts.sum())
    mean = float(counts @ values) / size
    deviation = float(np.sqrt(counts @ (values - mean) ** 2 / max(size - 1, 1)))
    return size * 2 * mean / (mean * mean + 1 + deviation + EPS)
