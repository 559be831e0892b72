"""The share of fixations that a free-viewing mask covers, beyond what its place in the frame explains."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ocsod.core.images.files import read_size
from ocsod.core.images.masks import read_mask
from ocsod.core.names import NameIndex
from ocsod.core.progress import Progress, log, silent
from ocsod.core.text import listed
from ocsod.dataset.card import read_description
from ocsod.dataset.reading import Release
from ocsod.evaluate.fixations.recording import COCO_STEM, UNKNOWN, Recording
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow
from ocsod.metrics.baselines import CentreBias
from ocsod.metrics.bootstrap import Bootstrap, Statistic
from ocsod.metrics.fixations import Fixations, FixationSet, Size, size_mismatch
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Annotation

_COCO_SIDE = 640
"""No photo of COCO is larger."""
_METRICS = (
    Metric("share", "Share", "of the fixations, inside the mask"),
    Metric("centre_bias", "Centre bias", "the share to expect from the mask's place alone"),
    Metric("margin", "Margin", "the share minus the centre bias"),
)


class PairMask(NamedTuple):
    """What coverage needs of a pair. A pair of another mode has no mask, and only adds to the centre bias."""

    pair: str
    photo: str
    source_id: str
    may_be_coco: bool
    """Whether a number as `source_id` may be COCO's. Other sources number their photos too."""
    size: Size
    free_viewing: Mask | None


class Coverage(NamedTuple):
    pair: str
    photo: str
    """The photo's stem in the fixation file."""
    fixations: int
    share: float
    """The share of the fixations that lie inside the mask."""
    centre_bias: float
    """The share that is expected from the fixations on the other photos."""

    @property
    def margin(self) -> float:
        return self.share - self.centre_bias

    def __str__(self) -> str:
        return (
            f"Of {self.fixations:,} recorded fixations, {self.share:.0%} fall inside this mask; "
            f"the centre bias alone would put {self.centre_bias:.0%} there."
        )


class _PhotoMatcher:
    """Finds a photo's fixations by its id in its source: a stem, or the number in a stem of COCO's."""

    def __init__(self, recording: Recording) -> None:
        self._stems = NameIndex((stem, stem) for stem in recording.photos)
        self._coco_ids = {
            str(int(found[1])): stem for stem in recording.photos if (found := COCO_STEM.fullmatch(stem))
        }

    def stem(self, pair: PairMask) -> str | None:
        if pair.may_be_coco and pair.source_id in self._coco_ids:
            return self._coco_ids[pair.source_id]
        # A source with several folders puts the folder before the stem.
        return self._stems.find(PurePosixPath(pair.source_id).name)


def pairs_in_release(release: Release) -> Iterator[PairMask]:
    # Only a public dataset is credited with a homepage.
    own_sources = {credit.source for credit in read_description(release).credits if not credit.homepage}
    for row in release.rows(columns=["id", "image_id", "source", "source_image_id", "mode", "mask"]):
        mask = Mask.from_bitmap(read_mask(row["mask"])) if row["mode"] == "free_viewing" else None
        size = Size(*read_size(row["mask"], "mask"))
        may_be_coco = row["source"] not in own_sources and max(size) <= _COCO_SIDE
        yield PairMask(row["id"], row["image_id"], row["source_image_id"], may_be_coco, size, mask)


def pairs_in_build(annotations: Iterable[Annotation]) -> Iterator[PairMask]:
    """Yield the pairs that the verifier passed, and those that were found blind and have no verdict."""
    for annotation in annotations:
        photo = annotation.scene.photo
        size, may_be_coco = Size(photo.width, photo.height), bool(COCO_STEM.fullmatch(Path(photo.path).stem))
        passed = (
            pair
            for pair in annotation.pairs
            if pair.verdict == "valid" or (pair.found_blind and not pair.verdict)
        )
        for pair in passed:
            mask = pair.target.mask if pair.mode == "free_viewing" else None
            yield PairMask(pair.id, photo.id, pair.target.origin.image_id, may_be_coco, size, mask)


def fixation_coverage(
    recording: Recording, pairs: Iterable[PairMask], progress: Progress = silent
) -> list[Coverage]:
    """Measure each free-viewing pair whose photo has fixations. The smallest margin comes first."""
    photos = _matched(recording, pairs)
    if not any(pair.free_viewing for _, own_pairs in photos for pair in own_pairs):
        return []
    fixation_set = FixationSet([gaze for gaze, _ in photos])
    centre_bias = CentreBias.fit(fixation_set) if len(fixation_set) > 1 else CentreBias(1, uniform_share=1)
    coverages = []
    for number, (gaze, own_pairs) in enumerate(photos):
        for pair in own_pairs:
            if pair.free_viewing:
                inside = pair.free_viewing.bitmap()
                expected = centre_bias.density(fixation_set.shuffled(number), gaze.size)[inside].sum(
                    dtype=float
                )
                share = inside.take(gaze.pixels).mean()
                coverages.append(Coverage(pair.pair, gaze.name, len(gaze), float(share), float(expected)))
        progress("Counting fixations in masks", number + 1, len(photos))
    return sorted(coverages, key=lambda each: (each.margin, each.pair))


def means(coverages: Sequence[Coverage]) -> dict[str, Statistic]:
    total = Bootstrap()
    for each in coverages:
        total.add(each.photo, [getattr(each, metric.key) for metric in _METRICS])
    return total.means([metric.key for metric in _METRICS])


def overall(coverages: Sequence[Coverage]) -> Scoreboard:
    row = ScoreRow(("Fixations on free-viewing masks",), len(coverages), means(coverages))
    return Scoreboard(row.names[0], ("masks",), _METRICS, [row], "pairs")


def by_pair(title: str, coverages: Sequence[Coverage]) -> Scoreboard:
    rows = [
        ScoreRow(
            each[:2],
            each.fixations,
            {metric.key: Statistic(getattr(each, metric.key)) for metric in _METRICS},
        )
        for each in coverages
    ]
    return Scoreboard(title, ("pair", "photo"), _METRICS, rows, "fixations")


def _matched(recording: Recording, pairs: Iterable[PairMask]) -> list[tuple[Fixations, list[PairMask]]]:
    matcher = _PhotoMatcher(recording)
    by_stem: defaultdict[str, list[PairMask]] = defaultdict(list)
    for pair in pairs:
        if stem := matcher.stem(pair):
            by_stem[stem].append(pair)

    def certain(stem: str) -> bool:
        stated, size = recording.photos[stem].size, by_stem[stem][0].size
        fits = recording.letterboxed or stated == UNKNOWN or stated.has_aspect_of(size)
        return fits and len({pair.photo for pair in by_stem[stem]}) == 1

    if unsure := sorted(stem for stem in by_stem if not certain(stem)):
        log.print(
            f"warning: The fixations on {listed(unsure)} are not used: several photos have that id, "
            f"or the photo has another shape than {recording.path} says."
        )
    placed = [recording.on(stem, by_stem[stem][0].size) for stem in sorted(by_stem.keys() - unsure)]
    unstated = any(recording.photos[gaze.name].size == UNKNOWN for gaze in placed)
    if placed and (fault := size_mismatch(placed, strict=unstated, centred=recording.letterboxed)):
        raise OcsodError(
            f"The positions in {recording.path} do not fit these photos, such as {listed([placed[0].name])} "
            f"of {placed[0].size}: {fault}. If they were shown at another size, add width and height columns."
        )
    return [(inside, by_stem[gaze.name]) for gaze in placed if len(inside := gaze.inside())]
