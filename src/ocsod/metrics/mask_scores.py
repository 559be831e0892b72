"""The scores of salient object detection and of reasoning segmentation, for one mask and for a set."""

from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.core.images.foreground import MaskImage
from ocsod.core.images.masks import OVERSHOOT, floats_as_greys
from ocsod.core.text import listed
from ocsod.metrics.arrays import ArrayError, FloatArray, as_batch, require_same_count
from ocsod.metrics.bootstrap import Bootstrap, Resampled
from ocsod.metrics.mask_histogram import LEVELS, Curves, JointHistogram
from ocsod.metrics.weighted_f import weighted_f
from ocsod.schemas.geometry import Bitmap, Pixels

TRUTH_THRESHOLD = 128
"""In published tables, the object is what is brighter than this."""


class MaskScore(NamedTuple):
    """What one prediction adds to the scores of a set."""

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

    def figures(self) -> dict[str, float]:
        """Return all metrics, as if this were the only image."""
        return {key: float(value) for key, value in _metrics(self.summands()).items()}

    def summands(self) -> FloatArray:
        """Return the numbers from whose means the metrics of a set follow."""
        scalars = self.mae, self.s_measure, self.weighted_f, self.iou, self.intersection, self.union
        return np.concatenate((self.curves.f, self.curves.e, scalars))


class MaskScores:
    """The running scores of a set of predictions. Its memory does not grow with their number.

    It can be pickled, so each process can score a part of the set, and one can `merge` the parts.
    With `resamples`, `resampled` also gives what bootstrap intervals are made from.
    """

    def __init__(self, *, resamples: int = 0) -> None:
        self.resized = 0
        """How many predictions had another size than their truth."""
        self._bootstrap = Bootstrap(resamples)
        self._curves = np.zeros((len(Curves._fields), LEVELS + 1))

    @property
    def count(self) -> int:
        return self._bootstrap.count

    def update(self, predictions: object, truths: object) -> None:
        """Score one prediction or a batch, given as for `score_mask`. After an error, nothing is added."""
        maps, masks = as_batch(predictions, "prediction"), as_batch(truths, "truth")
        require_same_count(len(maps), "predictions", len(masks), "truths")
        pairs = [
            (_as_greys(each, "prediction"), _as_truth(mask)) for each, mask in zip(maps, masks, strict=True)
        ]
        for prediction, truth in pairs:
            self.add(str(self.count), measure_mask(prediction, truth))

    def merge(self, *others: Self) -> Self:
        """Add the images that `others` have scored, and return this object."""
        for other in others:
            self.resized += other.resized
            self._curves += other._curves
            self._bootstrap.merge(other._bootstrap)
        return self

    def compute(self) -> dict[str, float]:
        """Return the scores so far, under the keys of `ocsod evaluate masks --json`."""
        return {key: float(score.values[0]) for key, score in self.resampled().items()}

    def add(self, photo: str, score: MaskScore) -> None:
        """Add a measured prediction. The intervals resample photos, each with all its masks."""
        self.resized += score.resized
        self._curves += score.curves
        self._bootstrap.add(photo, score.summands())

    def resampled(self) -> dict[str, Resampled]:
        if not self.count:
            raise ArrayError("No prediction has been scored. Give at least one, with its truth.")
        return self._bootstrap.resampled(_metrics)

    def curves(self) -> Curves:
        return Curves(*self._curves / self.count)


def score_mask(prediction: object, truth: object) -> dict[str, float]:
    """Score a saliency map or a mask, and return the keys of `ocsod evaluate masks --json`.

    Each argument is a NumPy array, a PIL image or a torch tensor, and holds floats from 0 to 1, integers from
    0 to 255, or booleans. A batch or a list of images gives the scores of the whole set. A prediction is
    resized to its truth.
    """
    scores = MaskScores()
    scores.update(prediction, truth)
    return scores.compute()


def measure_mask(
    prediction: Pixels | Bitmap | None, truth: Bitmap, *, weighted: bool = True, ignored: Bitmap | None = None
) -> MaskScore:
    """Measure a map of 256 greys or a bitmap, of any size. None stands for a failure, and is a blank mask.

    Weighted F takes most of the time. Without `weighted` it is NaN. The `ignored` pixels count as unmarked.
    """
    levels, threshold = _levels_and_threshold(prediction, truth.shape)
    if ignored is not None:
        levels = levels * ~ignored
    histogram = JointHistogram(levels, truth)
    area = float(histogram.counts[1].sum())
    false, true = histogram.counts[:, threshold:].sum(axis=1).tolist()
    return MaskScore(
        mae=histogram.mae(),
        s_measure=histogram.s_measure(),
        weighted_f=weighted_f(histogram, truth) if weighted else np.nan,
        intersection=true,
        union=area + false,
        curves=histogram.curves(),
        area_ratio=area / truth.size,
        resized=prediction is not None and prediction.shape != truth.shape,
    )


def marked_pixels(prediction: Pixels | Bitmap | None, shape: tuple[int, ...]) -> Bitmap:
    """Return the pixels of a prediction that IoU counts as the object."""
    levels, threshold = _levels_and_threshold(prediction, shape)
    return levels >= threshold


def _levels_and_threshold(prediction: Pixels | Bitmap | None, shape: tuple[int, ...]) -> tuple[Pixels, int]:
    """Return the prediction's greys in this shape, and the lowest grey that IoU counts as the object."""
    if prediction is None:
        prediction = np.zeros(shape, np.uint8)
    levels: NDArray[Any] = prediction * np.uint8(255) if prediction.dtype == bool else prediction
    # Resizing can lower a faint map's peak to 1, and it would then look like a mask of 0 and 1.
    threshold = 1 if levels.max() == 1 else LEVELS // 2
    if levels.shape != shape:
        levels = cv2.resize(levels, shape[::-1], interpolation=cv2.INTER_LINEAR)
    return levels, threshold


def _as_greys(image: NDArray[Any], what: str) -> Pixels:
    low, high = float(image.min()), float(image.max())
    if image.dtype.kind != "f" and 0 <= low <= high <= 255:
        return image.astype(np.uint8) * np.uint8(255 if image.dtype == bool else 1)
    if image.dtype.kind == "f" and -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
        return floats_as_greys(image)
    raise ArrayError(
        f"The {what} holds {image.dtype} from {low:g} to {high:g}. Give floats from 0 to 1, integers from 0 "
        "to 255, or booleans. Logits need a sigmoid first."
    )


def _as_truth(image: NDArray[Any]) -> Bitmap:
    if image.dtype == bool:
        return image
    mask = MaskImage(np.ascontiguousarray(_as_greys(image, "truth")))
    if not (mask.survey.plain or mask.survey.soft_and_bright or mask.survey.tones <= {0, 1}):
        raise ArrayError(
            f"The truth holds the levels {listed(mask.values())} of 255, which could be classes, grades or a "
            f"trimap. Give booleans, such as `truth > 0`, or `truth > {TRUTH_THRESHOLD}` as papers do."
        )
    return mask.foreground("bright", TRUTH_THRESHOLD)


def _metrics(means: FloatArray) -> dict[str, FloatArray]:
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
