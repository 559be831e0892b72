"""Scoring folders of maps against a fixation file, into a leaderboard."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocsod.core.concurrency import Threads, cores
from ocsod.core.images.files import read_photo
from ocsod.core.names import StemFolder, folded
from ocsod.core.progress import Progress, silent
from ocsod.core.text import listed
from ocsod.evaluate.fixations import frames
from ocsod.evaluate.fixations.recording import Recording
from ocsod.evaluate.maps import MAP_SUFFIXES, folder_name, map_size, read_levels
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow
from ocsod.metrics.arrays import FloatArray
from ocsod.metrics.baselines import CentreBias, GoldStandard, Kde, boolean_map_saliency, image_signature
from ocsod.metrics.bootstrap import RESAMPLES
from ocsod.metrics.densities import resized
from ocsod.metrics.fixation_metrics import (
    FixationTruth,
    PhotoScores,
    score_baseline,
    score_held_out_subjects,
    score_map,
)
from ocsod.metrics.fixation_scores import FixationBenchmark, PhotoScorer
from ocsod.metrics.fixations import Fixations, FixationSet, Size
from ocsod.metrics.saliency_maps import MapKind, SaliencyMaps
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Pixels

METRICS = (
    Metric("ig", "IG", "bits per fixation above the centre bias", digits=4),
    Metric("auc", "AUC", "all pixels as negatives", digits=4),
    Metric("sauc", "sAUC", "the other photos' fixations as negatives", digits=4),
    Metric("nss", "NSS", "mean z-score at the fixations", digits=4),
    Metric("cc", "CC", "Pearson's, with the blurred fixations", digits=4),
    Metric("kldiv", "KLDiv", "in nats, lower is better", lower_is_better=True, digits=4),
    Metric("sim", "SIM", "histogram intersection", digits=4),
)
_BOTTOM_UP = {"Image Signature": image_signature, "Boolean Map Saliency": boolean_map_saliency}
_KINDS: dict[MapKind, str] = {
    "map": "plain maps, which have no IG",
    "density": "densities",
    "log-density": "log densities",
}


@dataclass(frozen=True)
class FixationOptions:
    """The command's options, which its help explains."""

    sigma: float | None = None
    kind: MapKind | None = None
    photos: Path | None = None
    size: Size | None = None
    split: str | None = None
    subset: bool = False
    drop_first: bool | None = None
    baselines: bool = False
    workers: int | None = None
    intervals: bool = True


class FixationResults(NamedTuple):
    rows: list[ScoreRow]
    """The user's models in their order, and then the baselines."""
    fixations: int
    sigma: float
    centre_bias: CentreBias | None
    gold: GoldStandard | None
    notes: list[str]
    """Sentences that say what was assumed, fitted or left out."""


def evaluate(
    folders: Mapping[str, Path], fixations: Path, options: FixationOptions, progress: Progress = silent
) -> FixationResults:
    """`folders` holds each model's maps, by its name."""
    recording = Recording.read(fixations, options.drop_first)
    files = {name: StemFolder(folder, MAP_SUFFIXES) for name, folder in folders.items()}
    notes: list[str] = []
    stems = _chosen_stems(recording, list(files.values()), options, notes)
    maps = {
        name: SaliencyMaps(partial(_read_map, each), stems[0], options.kind, "--kind")
        for name, each in files.items()
    }
    sizes = {name: {stem: Size(*map_size(each[stem])) for stem in stems} for name, each in files.items()}
    photo_folder = options.photos or frames.photos_beside(recording, stems, list(folders.values()))
    photos = frames.find_photos(photo_folder, stems) if photo_folder else {}
    placed, source = frames.place(recording, stems, options.size, photos, list(sizes.values()))
    if not (seen := [inside for gaze in placed if len(inside := gaze.inside())]):
        raise OcsodError(f"{fixations} has no fixation to score on these photos.")
    fixation_set, sigma = FixationSet(seen), options.sigma or recording.sigma

    first = "dropped" if recording.first_dropped else "kept"
    notes.append(
        f"{fixation_set.fixation_count:,} fixations on {len(seen):,} photos, with sizes from {source}."
    )
    notes.append(f"Sigma is {sigma:g} px, and first fixations are {first}.")
    notes += _left_out(placed, seen)
    for name, each in maps.items():
        count = sum(sizes[name][gaze.name] != gaze.size for gaze in seen)
        notes.append(f"{name}: {_KINDS[each.kind]}{f', {count:,} of them resized' if count else ''}.")

    threads = Threads(options.workers or cores(), lookahead=2)
    probabilistic = options.baselines or any(each.kind != "map" for each in maps.values())
    centre_bias = CentreBias.fit(fixation_set) if probabilistic and len(seen) > 1 else None
    has_subjects = centre_bias and all(np.ptp(gaze.subjects) for gaze in seen)
    gold = GoldStandard.fit(fixation_set, threads) if options.baselines and has_subjects else None
    benchmark = FixationBenchmark(fixation_set, sigma, centre_bias, threads, progress)
    models = [(name, benchmark.scorer(each, name)) for name, each in maps.items()]
    models += _baselines(centre_bias, gold, photos) if options.baselines else ()
    scores = benchmark.run([scorer for _, scorer in models], RESAMPLES if options.intervals else 0)
    rows = [ScoreRow((name,), len(seen), each) for (name, _), each in zip(models, scores, strict=True)]

    notes += _fitted("Centre bias", centre_bias) + _fitted("Gold standard", gold)
    if len(seen) == 1:
        notes.append("IG, sAUC, the centre bias and the gold standard need a second photo.")
    elif options.baselines and not gold:
        notes.append("The gold standard needs a subject column, and two subjects on every photo.")
    if options.baselines and not photos:
        notes.append("Image Signature and Boolean Map Saliency need the photos: give --photos DIR.")
    return FixationResults(rows, fixation_set.fixation_count, sigma, centre_bias, gold, notes)


def model_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Name each model by its folder, or by its whole path where two folders have one name."""
    names = list(map(folder_name, folders))
    return {
        name if names.count(name) == 1 else str(folder): folder
        for name, folder in zip(names, folders, strict=True)
    }


def leaderboard(title: str, rows: Sequence[ScoreRow], sort: str, notes: Sequence[str]) -> Scoreboard:
    """Rank the models by the metric `sort`. Those that lack it come last."""
    sign = 1 if next(metric for metric in METRICS if metric.key == sort).lower_is_better else -1
    ranked = sorted(rows, key=lambda row: sign * row.scores[sort].value if sort in row.scores else math.inf)
    metrics = [metric for metric in METRICS if any(metric.key in row.scores for row in rows)]
    return Scoreboard(title, ("model",), metrics, ranked, "photos", compared="model", notes=notes)


def _chosen_stems(
    recording: Recording, maps: Sequence[StemFolder], options: FixationOptions, notes: list[str]
) -> list[str]:
    """Return the stems to score. Every model must have a map for each."""
    splits = set(recording.splits.values())
    mapped = {stem for stem in recording.photos if any(stem in files for files in maps)}
    if options.split is None:
        wanted = {recording.splits[stem] for stem in mapped} or splits
    elif not (wanted := {folded(options.split)} & splits):
        has = f"only {listed(sorted(splits))}" if any(splits) else "and no other split either"
        raise OcsodError(f"{recording.path} has no split {options.split!r}, {has}.")
    if wanted != splits:
        notes.append(f"Split: {listed(sorted(wanted))}.")
    stems = [stem for stem, split in recording.splits.items() if split in wanted]
    if options.subset and (some := [stem for stem in stems if stem in mapped]):
        notes.append(f"Photos left out, with no map: {len(stems) - len(some):,}.")
        stems = some
    for files in maps:
        try:
            files.require(stems, "map")
        except OcsodError as error:
            if options.subset or not mapped:
                raise
            raise OcsodError(f"{error} Or pass --subset, to score only the photos that have one.") from None
    return stems


def _left_out(placed: Sequence[Fixations], seen: Sequence[Fixations]) -> Iterator[str]:
    if outside := sum(map(len, placed)) - sum(map(len, seen)):
        yield f"Fixations left out, with no position inside their photo: {outside:,}."
    if unseen := {gaze.name for gaze in placed} - {gaze.name for gaze in seen}:
        yield f"Photos left out, with no fixation inside: {listed(sorted(unseen))}."


def _fitted(name: str, kde: Kde | None) -> list[str]:
    return [f"{name}: bandwidth {kde.bandwidth:.4f}, uniform share {kde.uniform_share:.2g}."] if kde else []


def _read_map(files: StemFolder, stem: str) -> tuple[str, NDArray[Any]]:
    return str(files[stem]), read_levels(files[stem])


def _baselines(
    centre_bias: CentreBias | None, gold: GoldStandard | None, photos: Mapping[str, Path]
) -> Iterator[tuple[str, PhotoScorer]]:
    """Yield the baselines that there is enough data for."""
    if centre_bias:
        yield "Centre bias", lambda truth: score_baseline(truth.baseline, truth)
    if gold:
        yield "Gold standard, leave one subject out", partial(score_held_out_subjects, gold)
        yield "Gold standard, joint", lambda truth: score_baseline(gold.density(truth.fixations), truth)

    def score_photo(model: Callable[[Pixels], FloatArray], truth: FixationTruth) -> PhotoScores:
        saliency = model(read_photo(photos[truth.fixations.name]))
        return score_map(resized(saliency, truth.fixations.size), truth)

    for name, model in _BOTTOM_UP.items() if photos else ():
        yield name, partial(score_photo, model)
