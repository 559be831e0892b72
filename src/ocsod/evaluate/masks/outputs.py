"""The files beside the tables: each image's scores, and the curves as pictures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ocsod.core.files import replacing
from ocsod.core.text import one_line
from ocsod.evaluate.masks.evaluation import METRICS, MaskResult, ScoreRecorder
from ocsod.evaluate.scoreboard import csv_line
from ocsod.metrics.mask_histogram import LEVELS
from ocsod.metrics.mask_scores import MaskScore

_DASHES = "-", "--", ":", "-."


@contextmanager
def recording_images(path: Path) -> Iterator[ScoreRecorder]:
    """Yield a function that adds one image's scores to a new CSV file."""

    def record(dataset: str, method: str, stem: str, score: MaskScore) -> None:
        file.write(csv_line([dataset, method, stem, score.area_ratio, *score.figures().values()]))

    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(csv_line(["dataset", "method", "stem", "area_ratio", *(metric.key for metric in METRICS)]))
        yield record


@rc_context({"text.parse_math": False, "pdf.fonttype": 42, "axes.grid": True, "grid.alpha": 0.3})
def plot_curves(results: Sequence[MaskResult], folder: Path) -> None:
    """Plot precision against recall, and F against the threshold, into curves.png and curves.pdf."""
    datasets = list(dict.fromkeys(result.dataset for result in results))
    methods = list(dict.fromkeys(result.method for result in results))
    figure = Figure(figsize=(11, max(3.8 * len(datasets), 0.22 * len(methods))), layout="constrained")
    panels = dict(zip(datasets, figure.subplots(len(datasets), 2, squeeze=False), strict=True))
    lines = {}
    for result in results:
        (left, right), number = panels[result.dataset], methods.index(result.method)
        style = {"color": f"C{number % 10}", "linestyle": _DASHES[number // 10 % len(_DASHES)]}
        precision, recall, f, _ = (curve[:LEVELS] for curve in result.curves)
        best = [int(f.argmax())]
        (lines[result.method],) = left.plot(recall, precision, marker="o", markevery=best, **style)
        right.plot(f, marker="o", markevery=best, **style)
    for dataset, (left, right) in panels.items():
        left.set(title=one_line(dataset), xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
        right.set(
            title=one_line(dataset), xlabel="Threshold", ylabel="F", xlim=(-2, LEVELS + 1), ylim=(0, 1.02)
        )
    names = list(map(one_line, lines))
    figure.legend(lines.values(), names, loc="outside right upper", title="Dots mark max F", frameon=False)
    for suffix in ("png", "pdf"):
        with replacing(folder / f"curves.{suffix}") as scratch:
            figure.savefig(scratch, format=suffix, dpi=120)
