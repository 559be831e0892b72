"""Every method on every dataset, as one scoreboard."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ocsod.core.names import StemFolder, listed
from ocsod.core.progress import Progress, silent
from ocsod.evaluate.masks.folders import scored
from ocsod.evaluate.masks.layout import Method
from ocsod.evaluate.masks.truth import Truth
from ocsod.evaluate.scoreboard import Row, Scoreboard
from ocsod.metrics.bootstrap import RESAMPLES, Estimate
from ocsod.metrics.masks.histogram import Curves
from ocsod.metrics.masks.scores import ALL, METRICS, SIZES, Group, GroupedTotals, MaskScore, group_order
from ocsod.schemas.errors import OcsodError

Watcher = Callable[[str, str, str, MaskScore], object]
"""Takes the dataset, the method, the stem and its score."""


class Result(NamedTuple):
    """One method on one dataset."""

    dataset: str
    method: str
    groups: dict[Group, tuple[int, dict[str, Estimate]]]
    """The number of masks and their metrics."""
    curves: Curves
    notes: list[str]


def refuse_gaps(methods: Sequence[Method], datasets: Sequence[str]) -> None:
    for method in methods:
        if gaps := [dataset for dataset in datasets if dataset not in method.maps]:
            raise OcsodError(
                f"The method {listed([method.name])} has no folder of maps for {listed(gaps)}. Add it, "
                "choose the datasets with --dataset, or leave its cells empty with --allow-gaps."
            )


def compare(
    methods: Sequence[Method],
    truths: Mapping[str, Truth],
    *,
    workers: int | None = None,
    intervals: bool = True,
    progress: Progress = silent,
    watch: Watcher | None = None,
) -> Iterator[Result]:
    """A missing prediction is found before any is scored."""
    entries = [(dataset, method) for dataset in truths for method in methods if dataset in method.maps]
    for dataset, method in entries:
        StemFolder(method.maps[dataset]).require(truths[dataset].stems())
    done, total = 0, sum(len(truths[dataset]) for dataset, _ in entries)
    for dataset, method in entries:
        totals = GroupedTotals(RESAMPLES if intervals else 0)
        for mask, score in scored(method.maps[dataset], truths[dataset], workers):
            totals.add(mask.photo, score, mask.groups)
            if watch:
                watch(dataset, method.name, mask.stem, score)
            progress("Scoring", done := done + 1, total)

        where, count, notes = f"{method.name} on {dataset}", totals.all.count, []
        if resized := totals.all.resized:
            notes.append(f"{where}: {resized:,} of {count:,} predictions were resized to their truth.")
        if (extra := len(StemFolder(method.maps[dataset])) - count) > 0:
            notes.append(f"{where}: {extra:,} of {count + extra:,} predictions have no truth, and no score.")
        groups = {group: (each.count, each.estimates()) for group, each in totals.groups().items()}
        yield Result(dataset, method.name, groups, totals.all.curves(), notes)


def scoreboard(results: Sequence[Result], methods: Sequence[Method], counted: str) -> Scoreboard:
    """Rows that compete stand together. A method with no maps for a dataset gets an empty row."""
    grouped = any(len(result.groups) > 1 for result in results)
    rows = []
    for dataset in dict.fromkeys(result.dataset for result in results):
        groups_of = {result.method: result.groups for result in results if result.dataset == dataset}
        for group in group_order(group for groups in groups_of.values() for group in groups):
            subset = [": ".join(group) if group != ALL else "all"] if grouped else []
            for name, _ in methods:
                rows.append(Row((dataset, *subset, name), *groups_of.get(name, {}).get(group, (0, {}))))
    notes = [note for result in results for note in result.notes]
    if grouped:
        small, medium, _ = SIZES.values()
        notes.append(f"Small objects cover under {small:.0%} of the image, large ones {medium:.0%} or more.")
    headings = ("dataset", "subset", "method") if grouped else ("dataset", "method")
    return Scoreboard("Mask scores", headings, METRICS, rows, counted, compared="method", notes=notes)
