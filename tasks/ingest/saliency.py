"""The readers of sources that mark what is salient and name nothing: DUTS, masks and boxes."""

import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ocsod.core.files import stamp
from ocsod.core.images.folders import list_images, stem_clashes
from ocsod.core.images.masks import MaskReader, evenly_spaced
from ocsod.core.names import NameIndex, folded
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, Mask
from ocsod.segment.boxes import boxes_from_mask
from ocsod.tasks.ingest.boxfiles import read_boxes
from ocsod.tasks.ingest.boxfiles.frames import UprightBoxes
from ocsod.tasks.ingest.layout import BoxFile, FolderPair
from ocsod.tasks.ingest.listing import DecodeCache, ListedPhoto, Listing, OpenedPhoto, allowed_splits
from ocsod.tasks.ingest.photos import refuse_stray_links

_MASK_ENDING = re.compile(r"[_.-](masks?|gt|label|seg|segmentation|jpe?g|png)$")


class _FolderRule:
    """Chooses the rule for a folder's masks when the first of them is read."""

    def __init__(self, files: Sequence[Path], foreground: str) -> None:
        self._sample, self._foreground = evenly_spaced(files), foreground
        self._reader: MaskReader | None = None
        self._lock = threading.Lock()

    def reader(self, cache: DecodeCache) -> MaskReader:
        with self._lock:
            if self._reader is None:
                choose = partial(MaskReader.for_folder, self._sample, self._foreground)
                stamps = list(map(stamp, self._sample))
                self._reader = cache.result(MaskReader, choose, "mask rule", self._foreground, stamps)
            return self._reader


class _MaskLabels(Struct, frozen=True):
    path: Path
    folder: _FolderRule

    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        def read() -> tuple[tuple[Box, ...], Mask]:
            bitmap = reader.read_for(self.path, opened.photo, source.label_frame)
            if not bitmap.any():
                raise ItemError("empty_mask", f"{self.path} marks nothing.")
            return boxes_from_mask(bitmap), Mask.from_bitmap(bitmap)

        source = opened.listed.source
        refuse_stray_links(self.path, (self.path.parent,), source)
        reader = self.folder.reader(cache)
        key = "mask", source.foreground, source.label_frame, reader.rule, stamp(self.path), opened.photo
        boxes, mask = cache.result(tuple[tuple[Box, ...], Mask], read, *key)
        return replace(opened, salient_boxes=boxes, salient_mask=mask)


def list_masks(source: SourceConfig, pairs: Sequence[FolderPair]) -> Listing:
    listing = Listing(source)
    for pair in pairs:
        _list_pair(listing, pair)
    return listing


def list_boxes(source: SourceConfig, files: Sequence[BoxFile]) -> Listing:
    listing = Listing(source)
    for file in files:
        photos = list_images(file.photos)
        boxes = read_boxes(file.boxes, photos)
        labels = UprightBoxes(boxes, photos, source.label_frame)
        clashes = stem_clashes(photos)
        for photo in photos:
            if photo in clashes:
                listing.fail(file.prefix + photo.name, clashes[photo])
                continue
            origin = listing.origin(file.prefix + photo.stem)
            place = (file.photos,), (photo.name,)
            annotated = photo.stem in boxes.entries
            listing.add(
                ListedPhoto(
                    source,
                    origin,
                    *place,
                    labels,
                    allowed_splits(source),
                    annotated,
                    labels_path=file.boxes,
                )
            )
        for name in boxes.orphans:
            error = ItemError(
                "missing_photo", f"{file.boxes} has boxes for {name}, which {file.photos} lacks."
            )
            listing.fail(file.prefix + name, error)
    return listing


def _list_pair(listing: Listing, pair: FolderPair) -> None:
    source = listing.source
    photos, files = list_images(pair.photos), list_images(pair.masks)
    masks = sorted(files, key=lambda path: not _is_png(path))
    if pair.photos == pair.masks:
        photos = [path for path in photos if not _is_png(path)]
        files = masks = list(filter(_is_png, files))
    elif source.kind == "duts":
        # A JPEG among the masks of DUTS is a stray photo.
        masks = list(filter(_is_png, files))

    by_stem = NameIndex((path.stem, path) for path in masks)
    without_ending = NameIndex((_MASK_ENDING.sub("", folded(path.stem)), path) for path in masks)
    users: dict[Path, list[Path]] = {}
    for photo in photos:
        if found := by_stem.matches(photo.stem) or without_ending.matches(photo.stem):
            users.setdefault(found[0], []).append(photo)
        else:
            listing.fail(
                pair.prefix + photo.stem,
                ItemError("missing_mask", f"{pair.masks} has no mask for {photo.name}."),
            )
    folder = _FolderRule(list(users), source.foreground)
    labels_path = None if source.kind == "duts" else pair.masks
    for mask in files:
        match users.get(mask, []):
            case []:
                listing.fail(
                    pair.prefix + mask.name, ItemError("orphan_mask", f"{mask} belongs to no photo.")
                )
            case [photo]:
                origin = listing.origin(pair.prefix + photo.stem)
                place = (pair.photos,), (photo.name,)
                listing.add(
                    ListedPhoto(
                        source,
                        origin,
                        *place,
                        _MaskLabels(mask, folder),
                        pair.splits,
                        labels_path=labels_path,
                    )
                )
            case rivals:
                names = " or ".join(photo.name for photo in rivals)
                error = ItemError("ambiguous_name", f"{mask} could belong to {names}. Rename one of them.")
                for photo in rivals:
                    listing.fail(pair.prefix + photo.name, error)


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"
