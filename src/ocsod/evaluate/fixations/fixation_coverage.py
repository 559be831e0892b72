"""How much of people's gaze a free-viewing mask holds, beyond what its place in the frame explains."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ocsod.core.images.files import read_size
from ocsod.core.images.masks import read_mask
from ocsod.core.names import listed
from ocsod.core.progress import Progress, log, silent
from ocsod.dataset.reading import Release
from ocsod.evaluate.fixations.frames import misfit
from ocsod.evaluate.fixations.recording import UNKNOWN, Recording
from ocsod.evaluate.scoreboard import Metric, Row, Scoreboard
from ocsod.metrics.bootstrap import Bootstrap, Estimate
from ocsod.metrics.fixations.gaze import Gaze, Size, Viewings
from ocsod.metrics.fixations.kde import CentreBias
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Annotation

_COCO_STEM = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})")
_COCO_SIDE = 640
"""No photo of COCO is larger. Other sources number their photos too, and this tells most of them apart."""
_METRICS = (
    Metric("share", "Share", "of the fixations, inside the mask"),
    Metric("centre_bias", "Centre bias", "the share to expect from the mask's place alone"),
    Metric("margin", "Margin", "the first less the second"),
)


class Shown(NamedTuple):
    """A pair, as far as gaze bears on it. One of another mode only adds its photo to the centre bias."""

    pair: str
    photo: str
    source_id: str
    size: Size
    free_viewing: Mask | None


class Held(NamedTuple):
    pair: str
    photo: str
    """Its stem in the fixation file."""
    fixations: int
    share: float
    """Of the fixations, inside the mask."""
    centre_bias: float
    """The share that the fixations of the other photos lead one to expect."""

    @property
    def margin(self) -> float:
        return self.share - self.centre_bias

    def __str__(self) -> str:
        return (
            f"Of {self.fixations:,} recorded fixations, {self.share:.0%} fall inside this mask; "
            f"the centre bias alone would put {self.centre_bias:.0%} there."
        )


class Matcher:
    """Finds a photo's fixations by its id in its source: a stem, or the number in a stem of COCO's."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._stems = {stem.casefold(): stem for stem in recording.photos}
        self._coco_ids = {
            str(int(found[1])): stem
            for key, stem in self._stems.items()
            if (found := _COCO_STEM.fullmatch(key))
        }

    def stem(self, source_id: str, size: Size) -> str | None:
        if source_id in self._coco_ids and max(size) <= _COCO_SIDE:
            return self._coco_ids[source_id]
        # A source with several folders puts theirs before the stem.
        return self._stems.get(PurePosixPath(source_id).name.casefold())


def in_release(release: Release) -> Iterator[Shown]:
    for row in release.rows(columns=["id", "image_id", "source_image_id", "mode", "mask"]):
        mask = Mask.from_bitmap(read_mask(row["mask"])) if row["mode"] == "free_viewing" else None
        yield Shown(
            row["id"], row["image_id"], row["source_image_id"], Size(*read_size(row["mask"], "mask")), mask
        )


def in_build(annotations: Iterable[Annotation]) -> Iterator[Shown]:
    """The pairs that the verifier passed."""
    for annotation in annotations:
        photo = annotation.scene.photo
        for pair in (pair for pair in annotation.pairs if pair.verdict == "valid"):
            mask = pair.target.mask if pair.mode == "free_viewing" else None
            yield Shown(pair.id, photo.id, pair.target.origin.image_id, Size(photo.width, photo.height), mask)


def gaze_held(recording: Recording, pairs: Iterable[Shown], progress: Progress = silent) -> list[Held]:
    """For each free-viewing pair whose photo has fixations, the least margin first."""
    photos = _matched(recording, pairs)
    if not any(pair.free_viewing for _, shown in photos for pair in shown):
        return []
    viewings = Viewings([gaze for gaze, _ in photos])
    centre_bias = CentreBias.fit(viewings) if len(viewings) > 1 else CentreBias(1, uniform_share=1)
    held = []
    for number, (gaze, shown) in enumerate(photos):
        for pair in shown:
            if pair.free_viewing:
                inside = pair.free_viewing.bitmap()
                expected = centre_bias.density(viewings.elsewhere(number), gaze.size)[inside].sum(dtype=float)
                share = inside.take(gaze.pixels).mean()
                held.append(Held(pair.pair, gaze.name, len(gaze), float(share), float(expected)))
        progress("Laying gaze on masks", number + 1, len(photos))
    return sorted(held, key=lambda each: (each.margin, each.pair))


def means(held: Sequence[Held]) -> dict[str, Estimate]:
    total = Bootstrap()
    for each in held:
        total.add(each.photo, [getattr(each, metric.key) for metric in _METRICS])
    return total.estimates(lambda rows: {metric.key: rows[:, place] for place, metric in enumerate(_METRICS)})


def overall(held: Sequence[Held]) -> Scoreboard:
    row = Row(("Gaze on free-viewing masks",), len(held), means(held))
    return Scoreboard(row.names[0], ("masks",), _METRICS, [row], "pairs")


def by_pair(title: str, held: Sequence[Held]) -> Scoreboard:
    rows = [
        Row(
            each[:2], each.fixations, {metric.key: Estimate(getattr(each, metric.key)) for metric in _METRICS}
        )
        for each in held
    ]
    return Scoreboard(title, ("pair", "photo"), _METRICS, rows, "fixations")


def _matched(recording: Recording, pairs: Iterable[Shown]) -> list[tuple[Gaze, list[Shown]]]:
    matcher = Matcher(recording)
    by_stem: defaultdict[str, list[Shown]] = defaultdict(list)
    for pair in pairs:
        if stem := matcher.stem(pair.source_id, pair.size):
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
    if placed and (fault := misfit(recording, placed, strict=unstated)):
        raise OcsodError(
            f"The positions in {recording.path} do not fit these photos, such as {listed([placed[0].name])} "
            f"of {placed[0].size}: {fault}. If they were shown at another size, add width and height columns."
        )
    return [(inside, by_stem[gaze.name]) for gaze in placed if len(inside := gaze.inside())]
