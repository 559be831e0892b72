"""The seven metrics on one photo, each as the MIT/Tuebingen benchmark defines it."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from tasks.metrics.fixations.gaze import Floats, Ints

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


def nss(saliency: Floats, fixated: Ints) -> float:
    return float(standardised(saliency).take(fixated).mean(dtype=float))


def cc(saliency: Floats, empirical: Floats) -> float:
    """0 if either map is constant."""
    return float(np.mean(standardised(saliency) * standardised(empirical)))


def kldiv(density: Floats, empirical: Floats) -> float:
    terms = empirical / (density + EPSILON)
    terms += EPSILON
    np.log(terms, out=terms)
    terms *= empirical
    return float(terms.sum())


def sim(density: Floats, empirical: Floats) -> float:
    return float(np.minimum(density, empirical).sum())


def standardised(saliency: Floats) -> Floats:
    """Z-scores, or zeros for a constant map."""
    low, high = float(saliency.min()), float(saliency.max())
    if low == high:
        return np.zeros(saliency.shape, np.float32)
    scores = _from_zero_to_one(saliency, low, high)
    scores -= scores.mean()
    scores /= np.sqrt(np.square(scores).mean())
    return scores


def as_density(saliency: Floats) -> Floats:
    """Scaled to sum to 1, and shifted only if it has negative values. A map of zeros is uniform."""
    low, high = min(float(saliency.min()), 0), float(saliency.max())
    density = _from_zero_to_one(saliency, low, high) if high > low else np.ones(saliency.shape, np.float32)
    density /= density.sum()
    return density


def mean_scores(scores: Iterable[Scores], weights: Iterable[float]) -> Scores:
    listed, weighed = list(scores), list(weights)
    return {
        metric: float(np.average([each[metric] for each in listed], weights=weighed)) for metric in listed[0]
    }


def _from_zero_to_one(saliency: Floats, low: float, high: float) -> Floats:
    """Single precision is twice as fast, and is enough once the map's offset and scale are gone."""
    shifted = np.subtract(saliency, low, dtype=np.result_type(saliency, np.float32))
    return np.divide(shifted, high - low, out=np.empty(saliency.shape, np.float32))
