"""The reader of sources that mark what is salient with a mask: DUTS and masks."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ocsod.core.files import stamp
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import MaskReader, evenly_spaced
from ocsod.core.layout import photos_beside_masks
from ocsod.core.names import NameIndex, folded, without_ending
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, Mask
from ocsod.segment.boxes import boxes_from_mask
from ocsod.tasks.ingest.layout import FolderPair
from ocsod.tasks.ingest.listing import DecodeCache, ListedPhoto, Listing, OpenedPhoto
from ocsod.tasks.ingest.photos import refuse_stray_links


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
        files = paired_files(listing, pair)
        folder = _FolderRule([mask for _, _, mask in files], source.foreground)
        labels_path = None if source.kind == "duts" else pair.masks
        for image_id, photo, mask in files:
            origin, place = listing.origin(image_id), ((photo.parent,), (photo.name,))
            labels = _MaskLabels(mask, folder)
            listing.add(ListedPhoto(source, origin, *place, labels, pair.splits, labels_path=labels_path))
    return listing


def paired_files(listing: Listing, pair: FolderPair) -> list[tuple[str, Path, Path]]:
    """Return each photo's id, its file and its mask. Give the files that have no partner their outcomes."""
    kind, files = listing.source.kind, list_images(pair.masks)
    photos = [photo for folder in pair.photos for photo in list_images(folder)]
    if pair.masks in pair.photos:
        masked = {Path(name) for name in photos_beside_masks([path.name for path in files])}
        stems, are_pngs = {folded(name.stem) for name in masked}, any(map(_is_png, masked))
        # Among photos of another format, a PNG with no partner is a mask that has lost its photo.
        files = [
            path
            for path in files
            if Path(path.name) not in masked
            and (without_ending(path.stem) in stems or (_is_png(path) and not are_pngs))
        ]
        photos = sorted(set(photos) - set(files))
    # A JPEG among the masks of DUTS is a stray photo.
    masks = sorted(
        (path for path in files if kind != "duts" or _is_png(path)), key=lambda path: not _is_png(path)
    )
    by_stem = NameIndex((path.stem, path) for path in masks)
    by_bare_stem = NameIndex((without_ending(path.stem), path) for path in masks)

    users: dict[Path, list[Path]] = {}
    for photo in photos:
        image_id = pair.photos[photo.parent] + photo.stem
        # A photo's own ending is part of its name, so `a_mask.png` is not the mask of `a_gt.jpg`.
        if found := by_stem.matches(photo.stem) or by_bare_stem.matches(photo.stem):
            users.setdefault(found[0], []).append(photo)
        elif kind == "labels":  # Pascal VOC has class maps for only some of its photos.
            listing.fail(
                image_id, ItemError("no_annotations", f"{pair.masks} has no map for it."), "rejected"
            )
        else:
            listing.fail(image_id, ItemError("missing_mask", f"{pair.masks} has no mask for {photo.name}."))
    paired, prefix = [], min(pair.photos.values(), key=len)
    for mask in files:
        match users.get(mask, []):
            case []:
                listing.fail(prefix + mask.name, ItemError("orphan_mask", f"{mask} belongs to no photo."))
            case [photo]:
                paired.append((pair.photos[photo.parent] + photo.stem, photo, mask))
            case rivals:
                names = " or ".join(photo.name for photo in rivals)
                error = ItemError("ambiguous_name", f"{mask} could belong to {names}. Rename one of them.")
                for photo in rivals:
                    listing.fail(pair.photos[photo.parent] + photo.name, error)
    return paired


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"
