"""The scores of the MIT/Tuebingen benchmark for models and baselines, averaged over a set of photos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from ocsod.core.concurrency import Threads
from ocsod.core.progress import Progress, silent
from ocsod.metrics.arrays import ArrayError, FloatArray, as_batch, as_numbers, is_array, require_same_count
from ocsod.metrics.baselines import CentreBias
from ocsod.metrics.bootstrap import RESAMPLES, Bootstrap, Statistic
from ocsod.metrics.densities import MeanDensity, exponential
from ocsod.metrics.fixation_metrics import FixationTruth, PhotoScores, score_density, score_map
from ocsod.metrics.fixations import Fixations, FixationSet, Size, are_fractions, size_mismatch
from ocsod.metrics.saliency_maps import MapKind, SaliencyMaps

PhotoScorer = Callable[[FixationTruth], PhotoScores]
"""Scores one model on one photo."""

DEFAULT_SIGMA = 24.0
SIGMA_RANGE = 0.5, 1000


@dataclass(frozen=True)
class FixationBenchmark:
    """Scores any number of models on the same photos."""

    photos: FixationSet
    sigma: float
    """The blur of the fixations, in the pixels that they were recorded in."""
    centre_bias: CentreBias | None
    threads: Threads = field(default_factory=partial(Threads, 1))
    progress: Progress = silent

    def __post_init__(self) -> None:
        # Once glibc has freed a block this large, it reuses smaller ones, and no map pays for fresh pages.
        np.empty(31 << 20, np.uint8)

    def scorer(self, maps: SaliencyMaps, name: str = "") -> PhotoScorer:
        """Prepare a model's maps for scoring. This reads all densities once, to learn their mean."""
        if maps.kind == "map":
            return lambda truth: score_map(maps.saliency(truth.fixations.name, truth.fixations.size), truth)

        def part(photo: Fixations) -> FloatArray:
            return MeanDensity.part(maps.log_density(photo.name, photo.size))

        def parts() -> Iterator[FloatArray]:
            for done, each in enumerate(self.threads.map(part, self.photos.photos), 1):
                self.progress(f"Averaging {name}", done, len(self.photos))
                yield each

        mean = MeanDensity(parts())

        def score(truth: FixationTruth) -> PhotoScores:
            log_density = maps.log_density(truth.fixations.name, truth.fixations.size)
            return score_density(exponential(log_density), mean.sauc_map(log_density), truth)

        return score

    def run(self, scorers: Sequence[PhotoScorer], resamples: int = RESAMPLES) -> list[dict[str, Statistic]]:
        """Return each model's mean scores over the photos."""

        def score(photo: int) -> list[PhotoScores]:
            truth = FixationTruth.of(self.photos, photo, self.sigma, self.centre_bias)
            return [scorer(truth) for scorer in scorers]

        totals = [Bootstrap(resamples) for _ in scorers]
        last: list[PhotoScores] = []
        for photo, last in enumerate(self.threads.map(score, range(len(self.photos)))):
            for total, scores in zip(totals, last, strict=True):
                total.add(self.photos.photos[photo].name, list(scores.values()))
            self.progress("Scoring", photo + 1, len(self.photos))
        return [total.means(list(scores)) for total, scores in zip(totals, last, strict=True)]


def score_fixations(
    saliency_map: object,
    fixations: object,
    *,
    sigma: float = DEFAULT_SIGMA,
    size: tuple[int, int] | None = None,
    kind: MapKind | None = None,
) -> dict[str, float]:
    """Score a map against fixations, and return the keys of `ocsod evaluate fixations --json`.

    `saliency_map` is a NumPy array, a PIL image or a torch tensor. `fixations` holds one row of x and y for
    each fixation, or is a binary image of the fixated pixels. With a batch or a list of each, the result is
    the mean over the photos, and it also has sAUC, and IG for densities.

    The positions are in the map's own pixels, unless `size` gives the photo's width and height. `sigma` blurs
    the fixations, in their pixels. `kind` says what the maps are; the default is found from their sums.
    """
    if not SIGMA_RANGE[0] <= sigma <= SIGMA_RANGE[1]:
        raise ArrayError(f"sigma is in pixels, from {SIGMA_RANGE[0]} to {SIGMA_RANGE[1]}, not {sigma:g}.")
    if kind not in (None, *get_args(MapKind)):
        raise ArrayError(f"kind is map, density or log-density, not {kind!r}.")
    if size is not None and (np.shape(size) != (2,) or min(size) < 1):
        raise ArrayError(f"size is a width and a height in pixels, such as (800, 600), not {size!r}.")
    arrays = {f"Map {number}": each for number, each in enumerate(as_batch(saliency_map, "saliency map"))}
    tables = _fixation_arrays(fixations)
    require_same_count(len(arrays), "saliency maps", len(tables), "sets of fixations")
    given = [
        _fixations(name, table, Size(*map(int, array.shape[::-1] if size is None else size)))
        for (name, array), table in zip(arrays.items(), tables, strict=True)
    ]
    sizes_known = size is not None or all(table.shape[1] != 2 for table in tables)
    if given and (sign := size_mismatch(given, strict=not sizes_known)):
        raise ArrayError(
            f"The fixations do not fit {given[0].size} pixels: {sign}. Give each as x and then y, and give "
            "the photo's size as size=(width, height) if the map has another."
        )
    if not (seen := [inside for each in given if len(inside := each.inside())]):
        raise ArrayError("There is no fixation to score.")

    photos = FixationSet(seen)
    maps = SaliencyMaps(lambda name: (name, arrays[name]), seen[0].name, kind, "kind=")
    centre_bias = CentreBias.fit(photos) if maps.kind != "map" and len(photos) > 1 else None
    benchmark = FixationBenchmark(photos, sigma, centre_bias)
    (scores,) = benchmark.run([benchmark.scorer(maps)], resamples=0)
    return {key: statistic.value for key, statistic in scores.items()}


def _fixation_arrays(fixations: object) -> list[NDArray[Any]]:
    """Split the argument into one array for each photo."""
    if isinstance(fixations, list | tuple) and fixations and all(map(_is_one_photo, fixations)):
        return [array for each in fixations for array in _fixation_arrays(each)]
    array = as_numbers(fixations, "list of fixations")
    if array.ndim < 2 and array.size:
        raise ArrayError(f"The fixations have the shape {array.shape}. Give rows of x and y, as [[x, y]].")
    return as_batch(array, "fixation map") if array.size else [np.empty((0, 2))]


def _is_one_photo(value: object) -> bool:
    """Tell a photo's fixations from a single row of x and y."""
    return is_array(value) or (isinstance(value, list | tuple) and all(hasattr(v, "__len__") for v in value))


def _fixations(name: str, array: NDArray[Any], size: Size) -> Fixations:
    if array.shape[1] == 2:
        x, y = positions = array.astype(float).T
        if are_fractions(positions):
            raise ArrayError("The fixations are fractions. Give pixels from the photo's top left corner.")
    elif np.isin(array, (0, array.max())).all() and 2 * np.count_nonzero(array) <= array.size:
        y, x = np.array(array.nonzero(), float)
        size = Size(array.shape[1], array.shape[0])
    else:
        raise ArrayError(
            f"The fixations have the shape {array.shape}, and are not a binary image. Give rows of x and y, "
            "or an image that is 0 except at the fixated pixels."
        )
    return Fixations(name, x, y, np.zeros(len(x), np.intp), size)
