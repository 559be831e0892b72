"""Scoring every method's folder of predictions on every dataset, into one scoreboard."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ocsod.core.concurrency import Threads, cores
from ocsod.core.progress import Progress, silent
from ocsod.core.text import listed
from ocsod.evaluate.maps import PredictionFolder
from ocsod.evaluate.masks.layout import MethodFolders
from ocsod.evaluate.masks.truth import MaskTruth, ReleaseTruth, TrueMask
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow
from ocsod.metrics.bootstrap import RESAMPLES, Statistic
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

SIZES = {"small": 0.01, "medium": 0.1, "large": math.inf}
"""The share of the image that an object of each size stays under."""

Subset = tuple[str, str]
"""What the masks are grouped by, and the group's name, such as `("mode", "intent")`."""
ALL: Subset = ("all", "all")

ScoreRecorder = Callable[[str, str, str, MaskScore], object]
"""Takes the dataset, the method, the stem and its score."""


class MaskResult(NamedTuple):
    """The scores of one method on one dataset."""

    dataset: str
    method: str
    subsets: dict[Subset, tuple[int, dict[str, Statistic]]]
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
    entries = [(dataset, method) for dataset in truths for method in methods if dataset in method.maps]
    for dataset, method in entries:
        PredictionFolder(method.maps[dataset]).require(truths[dataset].stems())
    done, total = 0, sum(len(truths[dataset]) for dataset, _ in entries)
    for dataset, method in entries:
        files, truth = PredictionFolder(method.maps[dataset]), truths[dataset]
        totals: dict[Subset, MaskScores] = defaultdict(
            partial(MaskScores, resamples=RESAMPLES if intervals else 0)
        )
        for mask, score in _measured(files, truth, workers):
            size = [("size", _size_of(score))] if isinstance(truth, ReleaseTruth) else []
            for subset in (ALL, *mask.subsets.items(), *size):
                totals[subset].add(mask.photo, score)
            if record:
                record(dataset, method.name, mask.stem, score)
            progress("Scoring", done := done + 1, total)

        where, count, notes = f"{method.name} on {dataset}", totals[ALL].count, []
        if resized := totals[ALL].resized:
            notes.append(f"{where}: {resized:,} of {count:,} predictions were resized to their truth.")
        if (extra := len(files) - count) > 0:
            notes.append(f"{where}: {extra:,} of {count + extra:,} predictions have no truth, and no score.")
        subsets = {subset: (each.count, each.statistics()) for subset, each in totals.items()}
        yield MaskResult(dataset, method.name, subsets, totals[ALL].curves(), notes)


def scoreboard(results: Sequence[MaskResult], methods: Sequence[MethodFolders], counted: str) -> Scoreboard:
    """Put the rows that compete together. A method with no maps for a dataset gets an empty row."""
    divided = any(len(result.subsets) > 1 for result in results)
    rows = []
    for dataset in dict.fromkeys(result.dataset for result in results):
        by_method = {result.method: result.subsets for result in results if result.dataset == dataset}
        for subset in _in_order(subset for subsets in by_method.values() for subset in subsets):
            label = [": ".join(subset) if subset != ALL else "all"] if divided else []
            for name, _ in methods:
                rows.append(ScoreRow((dataset, *label, name), *by_method.get(name, {}).get(subset, (0, {}))))
    notes = [note for result in results for note in result.notes]
    if divided:
        small, medium, _ = SIZES.values()
        notes.append(f"Small objects cover under {small:.0%} of the image, large ones {medium:.0%} or more.")
    headings = ("dataset", "subset", "method") if divided else ("dataset", "method")
    return Scoreboard("Mask scores", headings, METRICS, rows, counted, compared="method", notes=notes)


def _measured(
    files: PredictionFolder, truth: MaskTruth, workers: int | None
) -> Iterator[tuple[TrueMask, MaskScore]]:
    def measure(mask: TrueMask) -> tuple[TrueMask, MaskScore]:
        return mask, measure_mask(files.read(mask.stem), mask.read())

    return Threads(workers or cores()).map(measure, truth.masks())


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
