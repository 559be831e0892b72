"""`ocsod pseudolabel`: a folder of photos becomes a folder of masks."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path

import msgspec

from ocsod.core.files import read_records, replacing, write_records
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.folders import claim_folder
from ocsod.core.progress import Progress, silent
from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Outcome, PseudoLabel
from ocsod.segment.methods import require_method
from ocsod.tasks.ingest.layout import BoxFile, FolderPair
from ocsod.tasks.ingest.listing import ANY_SPLIT, Listing, OpenedPhoto
from ocsod.tasks.ingest.opening import open_photos
from ocsod.tasks.ingest.saliency import list_boxes, list_masks
from ocsod.tasks.pseudolabels.labelling import STAGE, LabelJob, label_stream, worker_count
from ocsod.tasks.pseudolabels.scoring import LabelQuality, ScoredLabel, quality, write_contact_sheet

CACHE = ".cache"
INDEX = "labels.jsonl"
SKIPPED = "report/skipped.jsonl"
STALE = "report/stale"
CONTACT_SHEET = "report/contact-sheet.jpg"
READ_AHEAD = 8
"""How many photos are opened at a time for each worker."""


class IndexRow(msgspec.Struct):
    """One line of the index."""

    mask: str
    photo: str
    boxes: tuple[Box, ...]
    method: str
    confidence: float
    flags: tuple[str, ...]
    format: int = 1


class Skipped(msgspec.Struct):
    name: str
    reason: str
    detail: str


@dataclass
class LabelledFolder:
    """The result of one run."""

    rows: list[IndexRow] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    stale: int = 0
    quality: LabelQuality | None = None

    @property
    def flags(self) -> Counter[str]:
        return Counter(flag for row in self.rows for flag in row.flags)


def photos_with_boxes(photos: Path, boxes: Path) -> Listing:
    return list_boxes(SourceConfig(kind="boxes", path=photos), [BoxFile(photos, boxes)])


def photos_with_masks(photos: Path, masks: Path, foreground: str = "auto") -> Listing:
    if masks.resolve() == photos.resolve():
        masks = photos
    source = SourceConfig(kind="masks", path=photos, foreground=foreground)
    return list_masks(source, [FolderPair(photos, masks, ANY_SPLIT)])


def label_folder(
    listing: Listing, out: Path, config: PseudoLabelConfig, progress: Progress
) -> LabelledFolder:
    """Write `STEM.png` for each photo, and an index of the masks' confidence and flags."""
    require_method(config.method)
    claim_folder(out, CACHE)
    run, scored = LabelledFolder(), []
    photos, ahead = tee(_open(listing, out / CACHE, run, worker_count(config)))
    jobs = (LabelJob(opened.photo, (opened.salient_boxes,)) for opened in ahead)
    progress(STAGE, 0, total := len(listing.photos))
    with closing(label_stream(jobs, config.method, config, out / CACHE)) as results:
        for result, opened in zip(results, photos, strict=True):
            photo = opened.photo
            if isinstance(result, ItemError):
                run.skipped.append(Skipped(Path(photo.path).stem, result.reason, result.detail))
            else:
                run.rows.append(_write_mask(out, Path(photo.path), result[0]))
                if opened.salient_mask:
                    scored.append(ScoredLabel(photo, result[0], opened.salient_mask))
            progress(STAGE, len(run.rows) + len(run.skipped), total)
    progress(STAGE, total, total)

    run.skipped += map(_skipped, listing.outcomes)
    run.skipped.sort(key=lambda skipped: skipped.name)
    write_records(out / SKIPPED, run.skipped)
    _set_stale_masks_aside(listing, out, run)
    _write_index(out, run)
    write_contact_sheet(out / CONTACT_SHEET, scored)
    if scored:
        run.quality = quality([one.label.confidence for one in scored], [one.iou for one in scored])
    return run


def _open(listing: Listing, cache: Path, run: LabelledFolder, workers: int) -> Iterator[OpenedPhoto]:
    """Open a few photos at a time. Reading holds the GIL, so it costs least while the workers segment."""
    step = READ_AHEAD * workers
    for start in range(0, len(listing.photos), step):
        entries = listing.photos[start : start + step]
        bare = (entry.origin.image_id for entry in entries if not entry.annotated)
        run.skipped += (Skipped(name, "no_boxes", "No box is given for it.") for name in bare)
        for item in list(open_photos([[entry] for entry in entries if entry.annotated], cache, silent)):
            if isinstance(item, Outcome):
                run.skipped.append(_skipped(item))
            else:
                yield item


def _skipped(outcome: Outcome) -> Skipped:
    return Skipped(outcome.label, outcome.reason, outcome.detail)


def _write_mask(out: Path, photo: Path, label: PseudoLabel) -> IndexRow:
    path, content = out / f"{photo.stem}.png", png_bytes(label.mask.bitmap())
    if not path.exists() or path.read_bytes() != content:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return IndexRow(path.name, photo.name, label.boxes, label.method, label.confidence, label.flags)


def _set_stale_masks_aside(listing: Listing, out: Path, run: LabelledFolder) -> None:
    """A photo that has lost its boxes would otherwise keep the mask that was made from them."""
    unlabelled = {f"{entry.origin.image_id}.png" for entry in listing.photos} - {row.mask for row in run.rows}
    for name in unlabelled:
        if (out / name).exists():
            (out / STALE).mkdir(exist_ok=True)
            (out / name).replace(out / STALE / name)
            run.stale += 1


def _write_index(out: Path, run: LabelledFolder) -> None:
    """A row of an earlier run stays as long as its mask does, so that the index covers the whole folder."""
    index = out / INDEX
    try:
        earlier = list(read_records(index, IndexRow)) if index.exists() else []
    except msgspec.DecodeError as error:
        raise OcsodError(f"{index} has been edited ({error}). Delete it, and run again.") from None
    rows = {row.mask: row for row in (*earlier, *run.rows) if (out / row.mask).exists()}
    write_records(index, (rows[name] for name in sorted(rows)))
