"""The reader of sources that mark what is salient with a mask: DUTS and masks."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ocsod.core.files import stamp
from ocsod.core.images.masks import MaskReader, evenly_spaced
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, Mask
from ocsod.segment.boxes import boxes_from_mask
from ocsod.tasks.ingest.layout import FolderPair
from ocsod.tasks.ingest.listing import DecodeCache, ListedPhoto, Listing, OpenedPhoto
from ocsod.tasks.ingest.pairing import paired_files
from ocsod.tasks.ingest.photos import refuse_stray_links


class _FolderRule:
    """The rule for a folder's masks. It is chosen when the first of them is read."""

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
