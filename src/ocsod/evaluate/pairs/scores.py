"""One method's scores on pairs: those of its masks, and those that need the text to be read."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from ocsod.evaluate.pairs.records import MaskOverlaps, PairScore, PhotoPairs, TruePair
from ocsod.evaluate.scoreboard import Metric
from ocsod.metrics.bootstrap import Bootstrap, Resampled
from ocsod.metrics.mask_scores import MaskScores

PAIR_METRICS = (
    Metric("switch", "switch", "two observers of a photo each get a mask that is nearer their own"),
    Metric("no_target", "no target", "nothing is marked where nothing fits"),
    Metric("has_target", "has target", "something is marked where something fits"),
)


class PairScores:
    """The running scores. A photo's pairs may come in any order, and are forgotten along with the photo."""

    def __init__(self, resamples: int) -> None:
        self.masks = MaskScores(resamples=resamples)
        self._shares = {metric.key: Bootstrap(resamples) for metric in PAIR_METRICS}
        self._overlaps: WeakKeyDictionary[PhotoPairs, list[MaskOverlaps]] = WeakKeyDictionary()

    def add(self, photo: PhotoPairs, pair: TruePair, score: PairScore) -> None:
        if not pair.no_target:
            self.masks.add(photo.id, score.mask)
        if score.mask.area_ratio:
            self._shares["has_target"].add(photo.id, (score.marks_nothing is False, 1))
        else:
            self._shares["no_target"].add(photo.id, (score.marks_nothing is True, 1))
        if overlaps := score.overlaps:
            earlier = self._overlaps.setdefault(photo, [])
            if switched := [
                _switches(overlaps, other) for other in earlier if _needs_a_switch(overlaps, other)
            ]:
                self._shares["switch"].add(photo.id, (sum(switched), len(switched)))
            earlier.append(overlaps)

    def resampled(self) -> Mapping[str, Resampled]:
        """A score that no pair measures is left out. `has_target` is shown only beside `no_target`."""
        scores = dict(self.masks.resampled()) if self.masks.count else {}
        for key, share in self._shares.items():
            if share.count and (key != "has_target" or self._shares["no_target"].count):
                scores |= share.ratios([key])
        return scores


def _needs_a_switch(one: MaskOverlaps, other: MaskOverlaps) -> bool:
    return one.own != other.own and one.instruction != other.instruction


def _switches(one: MaskOverlaps, other: MaskOverlaps) -> bool:
    """Both comparisons are strict, so one prediction for both observers can never pass."""
    return one.ious[one.own] > one.ious[other.own] and other.ious[other.own] > other.ious[one.own]
