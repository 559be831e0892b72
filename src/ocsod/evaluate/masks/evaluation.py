"""Scoring every method's folder of predictions on every dataset, into one scoreboard."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ocsod.core.concurrency import Threads, cores
from ocsod.core.progress import Progress, silent
from ocsod.core.text import listed
from ocsod.evaluate.maps import PredictionFolder
from ocsod.evaluate.masks.layout import MethodFolders
from ocsod.evaluate.masks.truth import FolderTruth, MaskTruth
from ocsod.evaluate.pairs.records import PairScore, PairSet, PhotoPairs, TruePair, ids_to_score
from ocsod.evaluate.pairs.scores import PAIR_METRICS, PairScores
from ocsod.evaluate.scoreboard import Metric, ResampledRow, Scoreboard, ScoreRow, paired_differences
from ocsod.metrics.bootstrap import RESAMPLES, Resampled, statistics_of
from ocsod.metrics.mask_histogram import Curves
from ocsod.metrics.mask_scores import MaskScore, MaskScores, measure_mask
from ocsod.schemas.errors import OcsodError

METRICS = (
    Metric("mae", "MAE", "mean absolute error; lower is better", lower_is_better=True),
    Metric("s_measure", "S", "structure measure, alpha 0.5"),
    Metric("mean_f", "mean F", "mean over 256 thresholds, beta squared 0.3"),
    Metric("max_f", "max F", "at the best one threshold for all images"),
    Metric("adaptive_f", "adaptive F", "at twice each map's mean"),
    Metric("weighted_f", "weighted F", "no threshold, beta 1"),
    Metric("mean_e", "mean E", "enhanced alignment, mean over 256 thresholds"),
    Metric("max_e", "max E", "at the best one threshold for all images"),
    Metric("adaptive_e", "adaptive E", "at twice each map's mean"),
    Metric("giou", "gIoU", "mean of the images' IoU at 0.5"),
    Metric("ciou", "cIoU", "summed intersections over summed unions at 0.5"),
)
MAIN_OF_IMAGES = "mae", "s_measure", "max_f", "weighted_f", "max_e", "giou"
MAIN_OF_PAIRS = "giou", "ciou", "switch", "no_target", "s_measure", "max_f"

SIZES = {"small": 0.01, "medium": 0.1, "large": math.inf}
"""The share of the image that an object of each size stays under."""

Subset = tuple[str, str]
"""What the masks are grouped by, and the group's name, such as `("mode", "intent")`."""
ALL: Subset = ("all", "all")

ScoreRecorder = Callable[[str, str, str, MaskScore], object]
"""Takes the dataset, the method, the stem and its score."""
_Scored = Callable[[str, MaskScore | None], None]
"""Takes a stem, and its score unless it is a row of `no_target`."""


class MaskResult(NamedTuple):
    """The scores of one method on one dataset."""

    dataset: str
    method: str
    subsets: dict[Subset, tuple[int, Mapping[str, Resampled]]]
    """The number of masks in each subset, and their scores."""
    curves: Curves
    notes: list[str]


def refuse_gaps(methods: Sequence[MethodFolders], datasets: Sequence[str]) -> None:
    for method in methods:
        if gaps := [dataset for dataset in datasets if dataset not in method.maps]:
            raise OcsodError(
                f"The method {listed([method.name])} has no folder of maps for {listed(gaps)}. Add it, "
                "choose the datasets with --dataset, or leave its cells empty with --allow-gaps."
            )


def compare(
    methods: Sequence[MethodFolders],
    truths: Mapping[str, MaskTruth],
    *,
    workers: int | None = None,
    intervals: bool = True,
    progress: Progress = silent,
    record: ScoreRecorder | None = None,
) -> Iterator[MaskResult]:
    """Score each method on each dataset that it has maps for. A missing prediction is found first."""
    entries = [
        _MethodOnDataset.checked(dataset, method, truth)
        for dataset, truth in truths.items()
        for method in methods
        if dataset in method.maps
    ]
    done, total = 0, sum(len(entry.stems) for entry in entries)
    threads, resamples = Threads(workers or cores()), RESAMPLES if intervals else 0

    def scored(entry: _MethodOnDataset, stem: str, score: MaskScore | None) -> None:
        nonlocal done
        if record and score:
            record(entry.dataset, entry.method, stem, score)
        progress("Scoring", done := done + 1, total)

    for entry in entries:
        if isinstance(truth := truths[entry.dataset], FolderTruth):
            yield entry.on_images(truth, threads, resamples, partial(scored, entry))
        else:
            yield entry.on_pairs(truth, threads, resamples, partial(scored, entry))


def scoreboard(results: Sequence[MaskResult], methods: Sequence[MethodFolders], of_pairs: bool) -> Scoreboard:
    """Put the rows that compete together. A method with no maps for a dataset gets an empty row."""
    divided = any(len(result.subsets) > 1 for result in results)
    rows, resampled_rows = [], {}
    for dataset in dict.fromkeys(result.dataset for result in results):
        by_method = {result.method: result.subsets for result in results if result.dataset == dataset}
        for subset in _in_order(subset for subsets in by_method.values() for subset in subsets):
            names = dataset, *([": ".join(subset) if subset != ALL else "all"] if divided else [])
            for name, _ in methods:
                count, scores = by_method.get(name, {}).get(subset, (0, {}))
                rows.append(ScoreRow((*names, name), count, statistics_of(scores)))
            if subset == ALL:
                resampled_rows[names] = [
                    ResampledRow(name, *subsets[ALL]) for name, subsets in by_method.items()
                ]
    notes = [note for result in results for note in result.notes]
    if divided:
        small, medium, _ = SIZES.values()
        notes.append(f"Small objects cover under {small:.0%} of the image, large ones {medium:.0%} or more.")
    board = Scoreboard(
        "Mask scores",
        ("dataset", "subset", "method") if divided else ("dataset", "method"),
        [metric for metric in (*METRICS, *PAIR_METRICS) if any(metric.key in row.scores for row in rows)],
        rows,
        "pairs" if of_pairs else "images",
        compared="method",
        notes=notes,
        main=MAIN_OF_PAIRS if of_pairs else MAIN_OF_IMAGES,
    )
    return replace(board, differences=paired_differences(board, resampled_rows))


@dataclass(frozen=True)
class _MethodOnDataset:
    """One method on one dataset."""

    dataset: str
    method: str
    files: PredictionFolder
    stems: list[str]
    unanswered: int
    """The rows of `no_target`, if the method has a prediction for none of them."""

    @classmethod
    def checked(cls, dataset: str, method: MethodFolders, truth: MaskTruth) -> "_MethodOnDataset":
        files = PredictionFolder(method.maps[dataset])
        stems, unanswered = (truth.stems, 0) if isinstance(truth, FolderTruth) else ids_to_score(truth, files)
        files.require(stems)
        return cls(dataset, method.name, files, stems, unanswered)

    def on_images(self, truth: FolderTruth, threads: Threads, resamples: int, scored: _Scored) -> MaskResult:
        total = MaskScores(resamples=resamples)
        scores = threads.map(lambda stem: measure_mask(self.files.read(stem), truth.read(stem)), self.stems)
        for stem, score in zip(self.stems, scores, strict=True):
            total.add(stem, score)
            scored(stem, score)
        return self._result({ALL: (total.count, total.resampled())}, total)

    def on_pairs(self, truth: PairSet, threads: Threads, resamples: int, scored: _Scored) -> MaskResult:
        def measure(photo: PhotoPairs) -> tuple[PhotoPairs, list[tuple[TruePair, PairScore]]]:
            pairs = [pair for pair in photo.pairs if not (pair.no_target and self.unanswered)]
            return photo, [
                (pair, photo.measure(pair, self.files.read(pair.id), weighted=True)) for pair in pairs
            ]

        totals: dict[Subset, PairScores] = defaultdict(partial(PairScores, resamples))
        for photo, scores in threads.map(measure, truth.photos()):
            for pair, score in scores:
                size = "" if pair.no_target else _size_of(score.mask)
                for kind, name in (ALL, ("mode", pair.mode), ("source", pair.source), ("size", size)):
                    if name:
                        totals[kind, name].add(photo, pair, score)
                scored(pair.id, None if pair.no_target else score.mask)
        subsets = {subset: (each.masks.count, each.resampled()) for subset, each in totals.items()}
        return self._result(subsets, totals[ALL].masks)

    def _result(
        self, subsets: dict[Subset, tuple[int, Mapping[str, Resampled]]], total: MaskScores
    ) -> MaskResult:
        where, notes = f"{self.method} on {self.dataset}", []
        if total.resized:
            notes.append(
                f"{where}: {total.resized:,} of {total.count:,} predictions were resized to their truth."
            )
        if (extra := len(self.files) - len(self.stems)) > 0:
            notes.append(
                f"{where}: {extra:,} of {len(self.files):,} predictions have no truth, and no score."
            )
        if self.unanswered:
            notes.append(
                f"{where}: the {self.unanswered:,} rows of no_target have no predictions, and no score."
            )
        return MaskResult(self.dataset, self.method, subsets, total.curves(), notes)


def _size_of(score: MaskScore) -> str:
    return next(name for name, limit in SIZES.items() if score.area_ratio < limit)


def _in_order(subsets: Iterable[Subset]) -> list[Subset]:
    """Sort the kinds as they first come, sizes from small to large, and other names by alphabet."""
    distinct = dict.fromkeys(subsets)
    kinds = list(dict.fromkeys(kind for kind, _ in distinct))

    def place(subset: Subset) -> tuple[int, float, str]:
        kind, name = subset
        return kinds.index(kind), SIZES[name] if kind == "size" else 0, name

    return sorted(distinct, key=place)
