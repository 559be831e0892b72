"""A photo's pairs, and how one prediction is measured against them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ocsod.core.images.files import ImageFile
from ocsod.core.names import StemFolder
from ocsod.metrics.mask_scores import MaskScore, marked_pixels, measure_mask
from ocsod.schemas.geometry import Bitmap, Mask, Pixels
from ocsod.schemas.modes import Mode


class TrueMask(NamedTuple):
    mask: Mask
    ignored: Mask | None = None
    """What a prediction marks here does not count."""


class TruePair(NamedTuple):
    id: str
    instruction: str
    truth: Callable[[], TrueMask]
    """It decodes the mask when it is first called."""
    mode: Mode | None = None
    source: str = ""
    text: str = ""
    object_name: str = ""
    target_id: str = ""
    no_target: bool = False
    """Whether it is a row of the `no_target` config, which counts in that one score alone."""


class MaskOverlaps(NamedTuple):
    """How near one prediction is to each mask of its photo."""

    instruction: str
    own: Mask
    ious: dict[Mask, float]


class PairScore(NamedTuple):
    mask: MaskScore
    marks_nothing: bool | None
    """It is None if the method failed, because a failure does not mean "nothing fits"."""
    overlaps: MaskOverlaps | None
    """It is None unless the pair has a target, and its photo has another."""


@dataclass(frozen=True, eq=False)
class PhotoPairs:
    id: str
    file: ImageFile | None
    """It may be None unless the pictures were asked for."""
    pairs: Sequence[TruePair]

    def measure(self, pair: TruePair, prediction: Pixels | Bitmap | None, *, weighted: bool) -> PairScore:
        """None stands for a failure."""
        own, ignored = pair.truth()
        skipped = ignored.bitmap() if ignored else None
        score = measure_mask(
            prediction, own.bitmap(), weighted=weighted and not pair.no_target, ignored=skipped
        )
        nothing = None if prediction is None else score.intersection == 0 and score.union == own.area
        masks = {mask for each in self.pairs if (mask := each.truth().mask).area}
        if own not in masks or len(masks) == 1:
            return PairScore(score, nothing, None)
        # The ignored pixels stay in. They differ between pairs, so one map could otherwise seem to switch.
        marked = Mask.from_bitmap(marked_pixels(prediction, (own.height, own.width)))
        return PairScore(
            score, nothing, MaskOverlaps(pair.instruction, own, {mask: marked.iou(mask) for mask in masks})
        )


class PairSet(Protocol):
    def photos(self, *, pictures: bool = False) -> Iterator[PhotoPairs]: ...


def ids_to_score(pairs: PairSet, predictions: StemFolder | None = None) -> tuple[list[str], int]:
    """Return the ids to score, and the number of `no_target` rows that are left out.

    They are all left out if `predictions` has none of them, since a method need not know that config.
    """
    ids = [(pair.id, pair.no_target) for photo in pairs.photos() for pair in photo.pairs]
    scores_all = predictions is None or any(no_target and id in predictions for id, no_target in ids)
    scored = [id for id, no_target in ids if scores_all or not no_target]
    return scored, len(ids) - len(scored)
