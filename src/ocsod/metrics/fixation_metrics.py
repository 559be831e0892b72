"""The seven metrics of the MIT/Tuebingen benchmark on one photo, and the map that each gets from a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from ocsod.metrics.arrays import FloatArray, IndexArray
from ocsod.metrics.baselines import CentreBias, GoldStandard
from ocsod.metrics.densities import empirical_map, expected_map, sim_map
from ocsod.metrics.fixations import Fixations, FixationSet, PixelCounts

PhotoScores = dict[str, float]
"""By the metric's key. A metric that is not defined for a model is left out."""

EPSILON = 2.2204e-16
"""The benchmark took this value from MATLAB."""


@dataclass(frozen=True)
class FixationTruth:
    """What all models are compared with on one photo. Each part is computed once, if any model needs it."""

    fixations: Fixations
    shuffled: PixelCounts
    """The fixations of all other photos, which are sAUC's negatives."""
    sigma: float
    mean_fixation_count: float
    centre_bias: CentreBias | None

    @classmethod
    def of(cls, photos: FixationSet, photo: int, sigma: float, centre_bias: CentreBias | None) -> Self:
        fixations, mean = photos.photos[photo], photos.fixation_count / len(photos)
        return cls(fixations, photos.shuffled(photo), sigma * fixations.zoom, mean, centre_bias)

    @cached_property
    def empirical(self) -> FloatArray:
        return empirical_map(self.fixations, self.sigma)

    @cached_property
    def empirical_z_scores(self) -> FloatArray:
        return standardised(self.empirical)

    @cached_property
    def baseline(self) -> FloatArray:
        assert self.centre_bias
        return self.centre_bias.density(self.shuffled, self.fixations.size)


def score_map(saliency: FloatArray, truth: FixationTruth) -> PhotoScores:
    density, z_scores = as_density(saliency), standardised(saliency)
    return {
        **_ranks(saliency, saliency, truth.fixations, truth),
        "nss": nss(z_scores, truth.fixations.pixels),
        "cc": cc(z_scores, truth.empirical_z_scores),
        "kldiv": kldiv(density, truth.empirical),
        "sim": sim(density, truth.empirical),
    }


def score_density(density: FloatArray, sauc_map: FloatArray, truth: FixationTruth) -> PhotoScores:
    baseline = truth.centre_bias.at(truth.fixations, truth.shuffled) if truth.centre_bias else None
    return _at_fixations(density, sauc_map, baseline, truth.fixations, truth) | _as_distribution(
        density, truth
    )


def score_baseline(density: FloatArray, truth: FixationTruth) -> PhotoScores:
    return _over_centre_bias(density, truth.fixations, truth) | _as_distribution(density, truth)


def score_held_out_subjects(gold: GoldStandard, truth: FixationTruth) -> PhotoScores:
    """Score each subject's fixations under the other subjects' density. This gives no CC, KLDiv or SIM."""
    fixations, each, weights = truth.fixations, [], []
    for subject in np.unique(fixations.subjects):
        own = fixations.only(fixations.subjects == subject)
        density = gold.density(fixations.only(fixations.subjects != subject))
        each.append(_over_centre_bias(density, own, truth))
        weights.append(len(own))
    return _mean_scores(each, weights)


def _as_distribution(density: FloatArray, truth: FixationTruth) -> PhotoScores:
    expected = expected_map(density, truth.sigma)
    best_for_sim = sim_map(density, expected, truth.sigma, truth.mean_fixation_count)
    return {
        "cc": cc(standardised(expected), truth.empirical_z_scores),
        "kldiv": kldiv(as_density(expected), truth.empirical),
        "sim": sim(as_density(best_for_sim), truth.empirical),
    }


def _over_centre_bias(density: FloatArray, fixations: Fixations, truth: FixationTruth) -> PhotoScores:
    """Score a density made of fixations, whose mean over the other photos is the centre bias itself."""
    return _at_fixations(
        density, density / truth.baseline, truth.baseline.take(fixations.pixels), fixations, truth
    )


def _at_fixations(
    density: FloatArray,
    sauc_map: FloatArray,
    baseline: FloatArray | None,
    fixations: Fixations,
    truth: FixationTruth,
) -> PhotoScores:
    found, fixated = _ranks(density, sauc_map, fixations, truth), fixations.pixels
    found["nss"] = nss(standardised(density), fixated)
    if baseline is not None:
        found["ig"] = information_gain(density.take(fixated), baseline)
    return found


def _ranks(
    auc_map: FloatArray, sauc_map: FloatArray, fixations: Fixations, truth: FixationTruth
) -> PhotoScores:
    found: PhotoScores = {"auc": auc(auc_map.take(fixations.pixels), auc_map)}
    if (shuffled := truth.shuffled).total:
        found["sauc"] = auc(sauc_map.take(fixations.pixels), sauc_map.take(shuffled.pixels), shuffled.counts)
    return found


def information_gain(density: FloatArray, baseline: FloatArray) -> float:
    """Return the bits for each fixation, from both densities there. A density of 0 counts as `EPSILON`."""
    return float(np.mean(np.log2(np.where(density > 0, density, EPSILON)) - np.log2(baseline), dtype=float))


def auc(positives: FloatArray, negatives: FloatArray, counts: IndexArray | None = None) -> float:
    """Return the chance that a positive exceeds a negative. A tie counts half.

    `counts` says how many times each negative occurs. The default is once.
    """
    # "stable" is a radix sort for an image's levels, but for floats the default is the vectorised one.
    kind: Literal["stable"] | None = "stable" if negatives.itemsize <= 2 else None
    ranked = np.sort(negatives, axis=None, kind=kind)
    places = np.append(ranked.searchsorted(positives, "left"), ranked.searchsorted(positives, "right"))
    if counts is None:
        return float(places.mean() / ranked.size)
    below = np.append(0, counts[negatives.argsort(kind=kind)].cumsum())
    return float(below[places].mean() / below[-1])


def nss(z_scores: FloatArray, fixated: IndexArray) -> float:
    return float(z_scores.take(fixated).mean(dtype=float))


def cc(z_scores: FloatArray, empirical_z_scores: FloatArray) -> float:
    return _mean_product(z_scores, empirical_z_scores)


def kldiv(density: FloatArray, empirical: FloatArray) -> float:
    terms = density + EPSILON
    np.divide(empirical, terms, out=terms)
    terms += EPSILON
    return _mean_product(np.log(terms, out=terms), empirical) * terms.size


def sim(density: FloatArray, empirical: FloatArray) -> float:
    return float(np.minimum(density, empirical).sum())


def standardised(saliency: FloatArray) -> FloatArray:
    """Return z-scores, or zeros for a constant map, whose NSS and CC are thus 0."""
    low, high = float(saliency.min()), float(saliency.max())
    if low == high:
        return np.zeros(saliency.shape, np.float32)
    scores = _from_zero_to_one(saliency, low, high)
    scores -= scores.mean()
    scores /= math.sqrt(_mean_product(scores, scores))
    return np.asarray(scores)


def as_density(saliency: FloatArray) -> FloatArray:
    """Scale a map to sum to 1, shifting it only if it has negative values. A map of zeros is uniform."""
    low, high = min(float(saliency.min()), 0), float(saliency.max())
    density = _from_zero_to_one(saliency, low, high) if high > low else np.ones(saliency.shape, np.float32)
    density /= density.sum()
    return np.asarray(density)


def _mean_scores(scores: Sequence[PhotoScores], weights: Sequence[float]) -> PhotoScores:
    return {key: float(np.average([each[key] for each in scores], weights=weights)) for key in scores[0]}


def _from_zero_to_one(saliency: FloatArray, low: float, high: float) -> FloatArray:
    """Single precision is twice as fast, and is enough once the map's offset and scale are gone."""
    shifted = np.subtract(saliency, low, dtype=np.result_type(saliency, np.float32))
    return np.divide(shifted, high - low, out=np.empty(saliency.shape, np.float32))


def _mean_product(first: FloatArray, second: FloatArray) -> float:
    """Sum row by row, since one long sum would lose digits in single precision."""
    return float(np.vecdot(first, second).sum(dtype=float) / first.size)
