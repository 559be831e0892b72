"""The seven metrics on one photo, each as the MIT/Tuebingen benchmark defines it."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ocsod.metrics.fixations.gaze import Floats, Ints

Metric = Literal["ig", "auc", "sauc", "nss", "cc", "kldiv", "sim"]
Scores = dict[Metric, float]
"""Without the metrics that are not defined for a model."""

EPSILON = 2.2204e-16
"""The benchmark's, which it took from MATLAB."""


def information_gain(density: Floats, baseline: Floats) -> float:
    """In bits a fixation, from both densities at the fixations. One that was ruled out gets `EPSILON`."""
    return float(np.mean(np.log2(np.where(density > 0, density, EPSILON)) - np.log2(baseline), dtype=float))


def auc(positives: Floats, negatives: Floats) -> float:
    """The chance that a positive exceeds a negative. A tie counts half."""
    # "stable" is a radix sort for an image's levels, but for floats the default is the vectorised one.
    ranked = np.sort(negatives, axis=None, kind="stable" if negatives.itemsize <= 2 else None)
    below = ranked.searchsorted(positives, "left") + ranked.searchsorted(positives, "right")
    return float(below.mean() / (2 * ranked.size))


def nss(z_scores: Floats, fixated: Ints) -> float:
    return float(z_scores.take(fixated).mean(dtype=float))


def cc(z_scores: Floats, empirical_z_scores: Floats) -> float:
    return _mean_product(z_scores, empirical_z_scores)


def kldiv(density: Floats, empirical: Floats) -> float:
    terms = density + EPSILON
    np.divide(empirical, terms, out=terms)
    terms += EPSILON
    return _mean_product(np.log(terms, out=terms), empirical) * terms.size


def sim(density: Floats, empirical: Floats) -> float:
    return float(np.minimum(density, empirical).sum())


def standardised(saliency: Floats) -> Floats:
    """Z-scores, or zeros for a constant map, whose NSS and CC are thus 0."""
    low, high = float(saliency.min()), float(saliency.max())
    if low == high:
        return np.zeros(saliency.shape, np.float32)
    scores = _from_zero_to_one(saliency, low, high)
    scores -= scores.mean()
    scores /= math.sqrt(_mean_product(scores, scores))
    return np.asarray(scores)


def as_density(saliency: Floats) -> Floats:
    """Scaled to sum to 1, and shifted only if it has negative values. A map of zeros is uniform."""
    low, high = min(float(saliency.min()), 0), float(saliency.max())
    density = _from_zero_to_one(saliency, low, high) if high > low else np.ones(saliency.shape, np.float32)
    density /= density.sum()
    return np.asarray(density)


def mean_scores(scores: Iterable[Scores], weights: Iterable[float]) -> Scores:
    listed, weighed = list(scores), list(weights)
    return {
        metric: float(np.average([each[metric] for each in listed], weights=weighed)) for metric in listed[0]
    }


def _from_zero_to_one(saliency: Floats, low: float, high: float) -> Floats:
    """Single precision is twice as fast, and is enough once the map's offset and scale are gone."""
    shifted = np.subtract(saliency, low, dtype=np.result_type(saliency, np.float32))
    return np.divide(shifted, high - low, out=np.empty(saliency.shape, np.float32))


def _mean_product(first: Floats, second: Floats) -> float:
    """Row by row, since one long sum would lose digits in single precision."""
    return float(np.vecdot(first, second).sum(dtype=float) / first.size)
