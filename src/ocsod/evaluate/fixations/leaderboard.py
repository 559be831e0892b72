"""Several models and the baselines on the same photos, each metric averaged over the photos."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ocsod.core.concurrency import Threads
from ocsod.core.images.files import read_photo
from ocsod.core.progress import Progress
from ocsod.evaluate.fixations.maps import MapFolder
from ocsod.evaluate.fixations.models import (
    Model,
    Truth,
    score_baseline,
    score_density,
    score_held_out_subjects,
    score_map,
)
from ocsod.evaluate.scoreboard import Metric, Row, Scoreboard
from ocsod.metrics.bootstrap import Bootstrap
from ocsod.metrics.fixations import bottomup, derived
from ocsod.metrics.fixations.filters import resized
from ocsod.metrics.fixations.gaze import Floats, Gaze, Viewings
from ocsod.metrics.fixations.kde import CentreBias, GoldStandard
from ocsod.metrics.fixations.scores import Scores

METRICS = (
    Metric("ig", "IG", "bits a fixation over the centre bias", digits=4),
    Metric("auc", "AUC", "all pixels as negatives", digits=4),
    Metric("sauc", "sAUC", "the other photos' fixations as negatives", digits=4),
    Metric("nss", "NSS", "mean z-score at the fixations", digits=4),
    Metric("cc", "CC", "Pearson's, with the blurred fixations", digits=4),
    Metric("kldiv", "KLDiv", "in nats, lower is better", lower_is_better=True, digits=4),
    Metric("sim", "SIM", "histogram intersection", digits=4),
)
_BOTTOM_UP = {
    "Image Signature": bottomup.image_signature,
    "Boolean Map Saliency": bottomup.boolean_map_saliency,
}


@dataclass(frozen=True)
class Contest:
    viewings: Viewings
    sigma: float
    """In the pixels of the fixation file."""
    centre_bias: CentreBias | None
    threads: Threads
    progress: Progress

    def entry(self, name: str, maps: MapFolder) -> Model:
        """For densities this reads the folder once already, to learn their mean."""
        if maps.kind == "map":
            return Model(
                name, lambda truth: score_map(maps.saliency(truth.gaze.name, truth.gaze.size), truth)
            )

        def part(gaze: Gaze) -> Floats:
            return derived.MeanDensity.part(maps.log_density(gaze.name, gaze.size))

        def parts() -> Iterator[Floats]:
            for done, each in enumerate(self.threads.map(part, self.viewings.photos), 1):
                self.progress(f"Averaging {name}", done, len(self.viewings))
                yield each

        mean = derived.MeanDensity(parts())

        def score(truth: Truth) -> Scores:
            log_density = maps.log_density(truth.gaze.name, truth.gaze.size)
            return score_density(derived.exponential(log_density), mean.sauc_map(log_density), truth)

        return Model(name, score)

    def baselines(self, gold: GoldStandard | None, photos: Mapping[str, Path]) -> Iterator[Model]:
        """Those that there is enough data for."""
        if self.centre_bias:
            yield Model("Centre bias", lambda truth: score_baseline(truth.baseline, truth))
        if gold:
            yield Model("Gold standard, leave one subject out", partial(score_held_out_subjects, gold))
            yield Model("Gold standard, joint", lambda truth: score_baseline(gold.density(truth.gaze), truth))

        def score_photo(name: str, truth: Truth) -> Scores:
            saliency = _BOTTOM_UP[name](read_photo(photos[truth.gaze.name]))
            return score_map(resized(saliency, truth.gaze.size), truth)

        for name in _BOTTOM_UP if photos else ():
            yield Model(name, partial(score_photo, name))

    def run(self, models: Sequence[Model]) -> list[Row]:
        def score(photo: int) -> list[Scores]:
            truth = Truth.of(self.viewings, photo, self.sigma, self.centre_bias)
            return [model.score(truth) for model in models]

        totals = [Bootstrap() for _ in models]
        last: list[Scores] = []
        for photo, last in enumerate(self.threads.map(score, range(len(self.viewings)))):
            for total, scores in zip(totals, last, strict=True):
                total.add(self.viewings.photos[photo].name, list(scores.values()))
            self.progress("Scoring", photo + 1, len(self.viewings))
        return [
            Row((model.name,), total.count, total.estimates(partial(_named, list(scores))))
            for model, total, scores in zip(models, totals, last, strict=True)
        ]


def leaderboard(title: str, rows: Sequence[Row], sort: str, notes: Sequence[str]) -> Scoreboard:
    """The best by `sort` first, and last the models that lack it."""
    sign = 1 if next(metric for metric in METRICS if metric.key == sort).lower_is_better else -1
    ranked = sorted(rows, key=lambda row: sign * row.scores[sort].value if sort in row.scores else np.inf)
    metrics = [metric for metric in METRICS if any(metric.key in row.scores for row in rows)]
    return Scoreboard(title, ("model",), metrics, ranked, "photos", compared="model", notes=notes)


def _named(keys: Sequence[str], means: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    return dict(zip(keys, means.T, strict=True))
