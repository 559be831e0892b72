"""One prediction's scores, and the running totals of many."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.evaluate.scoreboard import Metric
from ocsod.metrics.bootstrap import RESAMPLES, Bootstrap, Estimate, Floats
from ocsod.metrics.masks.histogram import LEVELS, Curves, JointHistogram
from ocsod.metrics.masks.weighted import weighted_f
from ocsod.schemas.geometry import Bitmap, Pixels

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

SIZES = {"small": 0.01, "medium": 0.1, "large": np.inf}
"""The share of the image that an object of each size stays under."""

Group = tuple[str, str]
"""What items are grouped by, and the group's name: `("mode", "intent")`."""
ALL: Group = ("all", "all")


class MaskScore(NamedTuple):
    mae: float
    s_measure: float
    weighted_f: float
    intersection: float
    union: float
    curves: Curves
    area_ratio: float
    """The share of the image that the truth covers."""
    resized: bool

    @property
    def iou(self) -> float:
        return self.intersection / self.union if self.union else 1

    @property
    def size(self) -> str:
        return next(name for name, limit in SIZES.items() if self.area_ratio < limit)

    def figures(self) -> dict[str, float]:
        """By the keys of `METRICS`, as if this were the only image."""
        return {key: float(value) for key, value in _metrics(self.summands()).items()}

    def summands(self) -> Floats:
        """All that the metrics of a set need the mean of."""
        scalars = self.mae, self.s_measure, self.weighted_f, self.iou, self.intersection, self.union
        return np.concatenate((self.curves.f, self.curves.e, scalars))


def score_mask(prediction: Pixels | Bitmap | None, truth: Bitmap, *, weighted: bool = True) -> MaskScore:
    """`prediction` is a map of 256 greys or a bitmap, of any size. None, for a failure, is a blank mask.

    Weighted F takes most of the time. Without `weighted` it is NaN.
    """
    if prediction is None:
        prediction = np.zeros_like(truth)
    levels: NDArray[Any] = prediction * np.uint8(255) if prediction.dtype == bool else prediction
    if resized := levels.shape != truth.shape:
        levels = cv2.resize(levels, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    histogram = JointHistogram(levels, truth)
    area = float(histogram.counts[1].sum())
    false, true = histogram.counts[:, 1 if histogram.peak == 1 else LEVELS // 2 :].sum(axis=1).tolist()
    return MaskScore(
        mae=histogram.mae(),
        s_measure=histogram.s_measure(),
        weighted_f=weighted_f(histogram, truth) if weighted else np.nan,
        intersection=true,
        union=area + false,
        curves=histogram.curves(),
        area_ratio=area / truth.size,
        resized=resized,
    )


class MaskTotal:
    """The metrics of a set of predictions. Its memory does not grow with their number."""

    def __init__(self, resamples: int = RESAMPLES) -> None:
        self.count = self.resized = 0
        self._bootstrap = Bootstrap(resamples)
        self._curves = np.zeros((len(Curves._fields), LEVELS + 1))

    def add(self, photo: str, score: MaskScore) -> None:
        """`photo` is any name of the photo: the intervals resample photos, each with all its masks."""
        self.count += 1
        self.resized += score.resized
        self._curves += score.curves
        self._bootstrap.add(photo, score.summands())

    def estimates(self) -> dict[str, Estimate]:
        """By the keys of `METRICS`. Takes one score or more."""
        return self._bootstrap.estimates(_metrics)

    def values(self) -> dict[str, float]:
        return {key: estimate.value for key, estimate in self.estimates().items()}

    def curves(self) -> Curves:
        return Curves(*self._curves / self.count)


class GroupedTotals:
    """A total of all scores, and one for each group."""

    def __init__(self, resamples: int = RESAMPLES) -> None:
        self._totals: dict[Group, MaskTotal] = defaultdict(lambda: MaskTotal(resamples))
        self.all = self._totals[ALL]

    def add(self, photo: str, score: MaskScore, groups: Mapping[str, str]) -> None:
        """`groups` is such as `{"mode": "intent", "source": "lvis", "size": score.size}`."""
        for group in (ALL, *groups.items()):
            self._totals[group].add(photo, score)

    def groups(self) -> dict[Group, MaskTotal]:
        return {group: self._totals[group] for group in group_order(self._totals)}


def group_order(groups: Iterable[Group]) -> list[Group]:
    """Each once: the kinds as they first come, sizes from small to large, and other names by alphabet."""
    distinct = dict.fromkeys(groups)
    kinds = list(dict.fromkeys(kind for kind, _ in distinct))

    def place(group: Group) -> tuple[int, float, str]:
        kind, name = group
        return kinds.index(kind), SIZES[name] if kind == "size" else 0, name

    return sorted(distinct, key=place)


def _metrics(means: Floats) -> dict[str, Floats]:
    f, e, scalars = np.split(means.T, (LEVELS + 1, 2 * (LEVELS + 1)))
    mae, s_measure, weighted, iou, intersection, union = scalars
    return {
        "mae": mae,
        "s_measure": s_measure,
        "mean_f": f[:LEVELS].mean(axis=0),
        "max_f": f[:LEVELS].max(axis=0),
        "adaptive_f": f[LEVELS],
        "weighted_f": weighted,
        "mean_e": e[:LEVELS].mean(axis=0),
        "max_e": e[:LEVELS].max(axis=0),
        "adaptive_e": e[LEVELS],
        "giou": iou,
        "ciou": intersection / np.maximum(union, 1e-10),
    }
