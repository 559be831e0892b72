"""The gIoU of predictors that ignore the text, and take one of the photo's true masks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from ocsod.core.images.files import PackedFile, read_size
from ocsod.core.images.masks import read_mask
from ocsod.core.images.png import decode_unfiltered
from ocsod.dataset.reading import Row
from ocsod.metrics.arrays import FloatArray
from ocsod.metrics.bootstrap import Bootstrap, Statistic, statistics_of
from ocsod.schemas.geometry import Bitmap

COLUMNS = "image_id", "mask", "box", "area_ratio"
BASELINES = {
    "whole_photo": "the whole photo",
    "random_target": "a random target",
    "central_target": "the most central target",
    "largest_target": "the largest target",
    "best_target": "each photo's best one target",
}


class _TargetMask:
    """A mask is decoded only if its box meets another's."""

    def __init__(self, file: PackedFile, box: Sequence[int], area_ratio: float) -> None:
        self.file, self.box, self.area_ratio = file, np.array(box), area_ratio

    @cached_property
    def _bitmap(self) -> Bitmap:
        levels = decode_unfiltered(self.file.content)
        return read_mask(self.file) if levels is None else levels > 0

    def iou(self, other: "_TargetMask") -> float:
        (x0, y0), (x1, y1) = np.maximum(self.box, other.box)[:2], np.minimum(self.box, other.box)[2:]
        if x0 >= x1 or y0 >= y1:
            return 0
        shared = (
            np.count_nonzero(self._bitmap[y0:y1, x0:x1] & other._bitmap[y0:y1, x0:x1]) / self._bitmap.size
        )
        return float(shared / (self.area_ratio + other.area_ratio - shared))


def text_blind_scores(rows: Iterable[Row]) -> dict[str, Statistic]:
    """Return each baseline's gIoU on these pairs, with an interval over their photos."""
    photos: defaultdict[str, Counter[tuple[PackedFile, tuple[int, ...], float]]] = defaultdict(Counter)
    for row in rows:
        photos[row["image_id"]][row["mask"], tuple(row["box"]), row["area_ratio"]] += 1
    totals = Bootstrap()
    for photo, pairs in sorted(photos.items()):
        ranked = sorted(pairs, key=lambda each: (-each[2], each[0].name))
        counts = np.array([pairs[each] for each in ranked], float)
        totals.add(photo, [*_summed_ious([_TargetMask(*each) for each in ranked], counts), counts.sum()])
    return statistics_of(totals.ratios([*BASELINES]))


def _summed_ious(targets: Sequence[_TargetMask], pairs: FloatArray) -> list[float]:
    """The targets come from the largest to the smallest, and `pairs` counts the pairs of each."""
    ious = np.eye(len(targets))
    for one, other in combinations(range(len(targets)), 2):
        ious[one, other] = ious[other, one] = targets[one].iou(targets[other])
    summed = ious @ pairs
    size = np.array(read_size(targets[0].file, "mask"))
    central = np.argmin([np.hypot(*((each.box[:2] + each.box[2:]) / size - 1)) for each in targets])
    whole = pairs @ [each.area_ratio for each in targets]
    return [float(each) for each in (whole, summed.mean(), summed[central], summed[0], summed.max())]
