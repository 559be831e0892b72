"""How each kind of model is scored on one photo."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ocsod.metrics.fixations import derived, scores
from ocsod.metrics.fixations.filters import spread
from ocsod.metrics.fixations.gaze import Floats, Gaze, Ints, Viewings
from ocsod.metrics.fixations.kde import CentreBias, GoldStandard
from ocsod.metrics.fixations.scores import Scores


@dataclass(frozen=True)
class Truth:
    """What all models are held against on one photo. Each part is made once, if any model needs it."""

    gaze: Gaze
    elsewhere: Ints
    """The fixations of all other photos: sAUC's negatives."""
    sigma: float
    fixations_a_photo: float
    centre_bias: CentreBias | None

    @classmethod
    def of(cls, viewings: Viewings, photo: int, sigma: float, centre_bias: CentreBias | None) -> "Truth":
        gaze, mean = viewings.photos[photo], viewings.fixations / len(viewings)
        return cls(gaze, viewings.elsewhere(photo), sigma * gaze.zoom, mean, centre_bias)

    @cached_property
    def empirical(self) -> Floats:
        return spread(self.gaze, self.sigma)

    @cached_property
    def empirical_z_scores(self) -> Floats:
        return scores.standardised(self.empirical)

    @cached_property
    def baseline(self) -> Floats:
        assert self.centre_bias
        return self.centre_bias.density(self.elsewhere, self.gaze.size)


class Model(NamedTuple):
    name: str
    score: Callable[[Truth], Scores]


def score_map(saliency: Floats, truth: Truth) -> Scores:
    density, z_scores = scores.as_density(saliency), scores.standardised(saliency)
    return {
        **_ranks(saliency, saliency, truth.gaze, truth),
        "nss": scores.nss(z_scores, truth.gaze.pixels),
        "cc": scores.cc(z_scores, truth.empirical_z_scores),
        "kldiv": scores.kldiv(density, truth.empirical),
        "sim": scores.sim(density, truth.empirical),
    }


def score_density(density: Floats, sauc_map: Floats, truth: Truth) -> Scores:
    baseline = truth.centre_bias.at(truth.gaze, truth.elsewhere) if truth.centre_bias else None
    return _at_fixations(density, sauc_map, baseline, truth.gaze, truth) | _as_distribution(density, truth)


def score_baseline(density: Floats, truth: Truth) -> Scores:
    return _over_centre_bias(density, truth.gaze, truth) | _as_distribution(density, truth)


def score_held_out_subjects(gold: GoldStandard, truth: Truth) -> Scores:
    """Each subject's fixations under the density of all others'. CC, KLDiv and SIM have no such form."""
    gaze, each, weights = truth.gaze, [], []
    for subject in np.unique(gaze.subjects):
        own = gaze.only(gaze.subjects == subject)
        density = gold.density(gaze.only(gaze.subjects != subject))
        each.append(_over_centre_bias(density, own, truth))
        weights.append(len(own))
    return scores.mean_scores(each, weights)


def _as_distribution(density: Floats, truth: Truth) -> Scores:
    expected = derived.expected_map(density, truth.sigma)
    best_for_sim = derived.sim_map(density, expected, truth.sigma, truth.fixations_a_photo)
    return {
        "cc": scores.cc(scores.standardised(expected), truth.empirical_z_scores),
        "kldiv": scores.kldiv(scores.as_density(expected), truth.empirical),
        "sim": scores.sim(scores.as_density(best_for_sim), truth.empirical),
    }


def _over_centre_bias(density: Floats, gaze: Gaze, truth: Truth) -> Scores:
    """For a density made of fixations, whose mean over the other photos is the centre bias itself."""
    return _at_fixations(density, density / truth.baseline, truth.baseline.take(gaze.pixels), gaze, truth)


def _at_fixations(
    density: Floats, sauc_map: Floats, baseline: Floats | None, gaze: Gaze, truth: Truth
) -> Scores:
    found, fixated = _ranks(density, sauc_map, gaze, truth), gaze.pixels
    found["nss"] = scores.nss(scores.standardised(density), fixated)
    if baseline is not None:
        found["ig"] = scores.information_gain(density.take(fixated), baseline)
    return found


def _ranks(auc_map: Floats, sauc_map: Floats, gaze: Gaze, truth: Truth) -> Scores:
    found: Scores = {"auc": scores.auc(auc_map.take(gaze.pixels), auc_map)}
    if len(truth.elsewhere):
        found["sauc"] = scores.auc(sauc_map.take(gaze.pixels), sauc_map.take(truth.elsewhere))
    return found
