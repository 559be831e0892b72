"""`ocsod pseudolabel`: a folder of photos becomes a folder of masks."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path

from ocsod.core.files import write_records
from ocsod.core.images.folders import SKIPPED, Skipped
from ocsod.core.progress import Progress, silent
from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import LabelFrame
from ocsod.schemas.records import Outcome
from ocsod.segment.methods import require_method
from ocsod.tasks.ingest.listing import Listing, OpenedPhoto
from ocsod.tasks.ingest.opening import open_photos
from ocsod.tasks.ingest.sources import list_source
from ocsod.tasks.pseudolabels.labelling import STAGE, LabelJob, label_stream, worker_count
from ocsod.tasks.pseudolabels.outputs import CACHE, IndexRow, MaskFolder
from ocsod.tasks.pseudolabels.scoring import LabelQuality, ScoredLabel, quality, write_contact_sheet

CONTACT_SHEET = "report/contact-sheet.jpg"
READ_AHEAD = 8
"""How many photos are opened at a time for each worker."""


@dataclass
class LabelledFolder:
    """The result of one run."""

    rows: list[IndexRow] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    stale: int = 0
    edited: list[str] = field(default_factory=list)
    quality: LabelQuality | None = None

    @property
    def flags(self) -> Counter[str]:
        return Counter(flag for row in self.rows for flag in row.flags)


def photos_with_boxes(photos: Path, boxes: Path, frame: LabelFrame = "auto") -> Listing:
    source = SourceConfig(
        kind="boxes", name="boxes", path=boxes, photos=photos, label_frame=frame, names=False
    )
    return list_source(
        source, f"Its labels must be for the photos in {photos}. For masks, use --boxes-from-masks."
    )


def photos_with_masks(
    photos: Path, masks: Path, foreground: str = "auto", frame: LabelFrame = "auto"
) -> Listing:
    source = SourceConfig(
        kind="masks", name="masks", path=masks, photos=photos, foreground=foreground, label_frame=frame
    )
    return list_source(source, f"Its masks must be for the photos in {photos}. For boxes, use --boxes.")


def label_folder(
    listing: Listing, out: Path, config: PseudoLabelConfig, progress: Progress
) -> LabelledFolder:
    """Write `STEM.png` for each photo, and an index of the masks' confidence and flags."""
    require_method(config.method)
    names = {path: each.origin.image_id for each in listing.photos if (path := each.find_file())}
    run, scored = LabelledFolder(), []
    photos, ahead = tee(_open(listing, out / CACHE, run, worker_count(config)))
    jobs = (LabelJob(opened.photo, (opened.salient_boxes,)) for opened in ahead)
    with (
        closing(MaskFolder(out, names, config)) as masks,
        closing(label_stream(jobs, config.method, config, out / CACHE)) as results,
    ):
        progress(STAGE, 0, total := len(listing.photos))
        for result, opened in zip(results, photos, strict=True):
            photo = opened.photo
            if isinstance(result, ItemError):
                run.skipped.append(Skipped(opened.listed.origin.image_id, result.reason, result.detail))
            else:
                run.rows.append(masks.write(photo, result[0]))
                if opened.salient_mask:
                    scored.append(ScoredLabel(photo, result[0], opened.salient_mask))
            progress(STAGE, len(run.rows) + len(run.skipped), total)
        progress(STAGE, total, total)
        labelled = {row.mask for row in run.rows}
        masks.set_aside(path for path in names if masks.name_for(path) not in labelled)
        masks.write_index()
        run.stale, run.edited = masks.stale, sorted(masks.edited)

    run.skipped += map(_skipped, listing.outcomes)
    run.skipped.sort(key=lambda skipped: skipped.name)
    write_records(out / SKIPPED, run.skipped)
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
