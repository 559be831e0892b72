"""Opening the drawn photos, and checking each against its labels."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ocsod.core.concurrency import Threads, cores
from ocsod.core.files import stamp
from ocsod.core.images.files import preview_photo
from ocsod.core.images.masks import read_mask_for, turn_of_labels
from ocsod.core.images.orientation import UPRIGHT, swaps_sides, turned_box
from ocsod.core.progress import Progress
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Bitmap, Box, Mask
from ocsod.schemas.records import Outcome, Photo, Record
from ocsod.segment.boxes import boxes_from_mask, clipped
from ocsod.tasks.ingest.listing import Entry, Instances, Region, SaliencyMask, SalientBoxes
from ocsod.tasks.ingest.probes import Probes
from ocsod.tasks.splits.duplicates import are_duplicates, fingerprint

_BATCH = 16
_MAX_WORKERS = 8
"""Each may hold a photo of the largest size."""


class _Look(Record, frozen=True):
    photo: Photo
    orientation: int
    fingerprint: bytes


class Salience(Record, frozen=True):
    boxes: tuple[Box, ...]
    mask: Mask | None = None


@dataclass(frozen=True, slots=True)
class Opened:
    """An entry whose photo is sound, and fits its labels."""

    entry: Entry
    photo: Photo
    fingerprint: bytes
    salience: Salience | None = None
    turn: int = UPRIGHT
    """What brings its regions into the upright frame."""


def open_photos(photos: Sequence[list[Entry]], cache: Path, progress: Progress) -> Iterator[Opened | Outcome]:
    """Takes each photo as its entries in several sources, and answers for every entry, in order."""
    with closing(Probes(cache)) as probes:

        def open_batch(start: int) -> list[Opened | Outcome]:
            return [result for entries in photos[start : start + _BATCH] for result in _open(entries, probes)]

        # Decoding and hashing leave the GIL, so threads are enough.
        threads = Threads(min(_MAX_WORKERS, cores()))
        with closing(threads.map(open_batch, range(0, len(photos), _BATCH))) as batches:
            for number, results in enumerate(batches, 1):
                progress("Reading photos", min(number * _BATCH, len(photos)), len(photos))
                yield from results


def _open(entries: list[Entry], probes: Probes) -> Iterator[Opened | Outcome]:
    looks = [_look_or_fault(entry, probes) for entry in entries]
    first = next((look for look in looks if isinstance(look, _Look)), None)
    for entry, own in zip(entries, looks, strict=True):
        # One source's copy serves another that lacks the photo, or that has it in other bytes.
        look = first if first and (isinstance(own, ItemError) or _same_photo(own, first)) else own
        if isinstance(look, ItemError):
            yield entry.outcome("failed", "read", look.reason, look.detail)
            continue
        try:
            yield _with_labels(entry, look, probes)
        except ItemError as error:
            yield entry.outcome("failed", "read", error.reason, error.detail, look.photo.id)


def _look_or_fault(entry: Entry, probes: Probes) -> _Look | ItemError:
    def look() -> _Look:
        preview = preview_photo(path)
        return _Look(preview.photo, preview.orientation, fingerprint(preview.image))

    try:
        path = entry.own_path()
        return probes.get(_Look, look, stamp(path))
    except ItemError as error:
        return error


def _same_photo(one: _Look, other: _Look) -> bool:
    same_size = (one.photo.width, one.photo.height) == (other.photo.width, other.photo.height)
    return same_size and are_duplicates(one.fingerprint, other.fingerprint)


def _with_labels(entry: Entry, look: _Look, probes: Probes) -> Opened:
    opened = partial(Opened, entry, look.photo, look.fingerprint)
    match entry.labels:
        case SaliencyMask(path):
            read = partial(_read_salience, path, look.photo)
            return opened(salience=probes.get(Salience, read, stamp(path), look.photo))
        case SalientBoxes() as boxes:
            return opened(salience=Salience(_upright_boxes(boxes, look)))
        case Instances() as instances:
            return opened(turn=_turn_of_regions(entry, instances, look, probes))


def _read_salience(path: Path, photo: Photo) -> Salience:
    bitmap = read_mask_for(path, photo)
    if not bitmap.any():
        raise ItemError("empty_mask", f"{path} marks nothing.")
    return Salience(boxes_from_mask(bitmap), Mask.from_bitmap(bitmap))


def _upright_boxes(labels: SalientBoxes, look: _Look) -> tuple[Box, ...]:
    photo = look.photo
    stored = replace(photo, width=photo.height, height=photo.width)
    canvases = {box.photo_size for box in labels.file.entries[Path(photo.path).stem]}
    if swaps_sides(look.orientation) and stored != photo and canvases == {(stored.width, stored.height)}:
        turn = partial(turned_box, orientation=look.orientation, width=photo.width, height=photo.height)
        boxes = tuple(sorted(map(turn, labels.file.of(stored))))
    else:
        boxes = labels.file.of(photo)
    if not any(clipped(box, photo.width, photo.height) for box in boxes):
        raise ItemError("bad_box", f"{labels.file.path}: every box of {photo.path} lies outside the photo.")
    return boxes


def _turn_of_regions(entry: Entry, labels: Instances, look: _Look, probes: Probes) -> int:
    size = labels.width, labels.height
    turn = partial(turn_of_labels, look.photo, look.orientation, size, labels=f"The record of {entry.id}")
    if look.orientation == UPRIGHT or entry.source.labeller:
        return turn(None)
    masks = []
    for region in labels.regions():
        if isinstance(region, Region):
            with suppress(ItemError):  # The filter meets it again, and reports it.
                masks.append(region.draw())
    if not masks:
        return turn(None)

    def drawn() -> Bitmap:
        # Unlike a union, this keeps the border of an object that lies on another.
        return reduce(np.logical_xor, (mask.bitmap() for mask in set(masks)))

    return probes.get(int, partial(turn, drawn), look.photo, entry.id, masks)
