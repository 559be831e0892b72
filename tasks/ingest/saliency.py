"""Sources that mark what is salient and name nothing: DUTS, folders of masks, and files of boxes."""

import re
from collections.abc import Sequence
from pathlib import Path

from ocsod.core.images.folders import list_images, stem_clashes
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Origin
from ocsod.tasks.ingest.boxfiles import read_boxes
from ocsod.tasks.ingest.credits import photo_terms
from ocsod.tasks.ingest.layout import BoxFile, FolderPair
from ocsod.tasks.ingest.listing import Entry, Listing, SaliencyMask, SalientBoxes, allowed_splits

_MASK_ENDING = re.compile(r"[_.-](masks?|gt|label|seg|segmentation|jpe?g|png)$")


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
        clashes = stem_clashes(photos)
        for photo in photos:
            if photo in clashes:
                listing.fail(file.prefix + photo.name, clashes[photo])
                continue
            origin = Origin(source.name, file.prefix + photo.stem, photo_terms(source))
            place = (file.photos,), (photo.name,)
            annotated = photo.stem in boxes.entries
            entry = Entry(source, origin, *place, SalientBoxes(boxes), allowed_splits(source), annotated)
            listing.add(entry)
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

    # The first to claim a name has it: the exact stem, then the stem in any case, then without its ending.
    mask_of: dict[str, Path] = {}
    for spelling in (str, str.lower, lambda stem: _MASK_ENDING.sub("", stem.lower())):
        for path in masks:
            mask_of.setdefault(spelling(path.stem), path)

    users: dict[Path, list[Path]] = {}
    for photo in photos:
        if mask := mask_of.get(photo.stem) or mask_of.get(photo.stem.lower()):
            users.setdefault(mask, []).append(photo)
        else:
            listing.fail(
                pair.prefix + photo.stem,
                ItemError("missing_mask", f"{pair.masks} has no mask for {photo.name}."),
            )
    for mask in files:
        match users.get(mask, []):
            case []:
                listing.fail(
                    pair.prefix + mask.name, ItemError("orphan_mask", f"{mask} belongs to no photo.")
                )
            case [photo]:
                origin = Origin(source.name, pair.prefix + photo.stem, photo_terms(source))
                entry = Entry(source, origin, (pair.photos,), (photo.name,), SaliencyMask(mask), pair.splits)
                listing.add(entry)
            case rivals:
                names = " or ".join(photo.name for photo in rivals)
                error = ItemError("ambiguous_name", f"{mask} could belong to {names}. Rename one of them.")
                for photo in rivals:
                    listing.fail(pair.prefix + photo.name, error)


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"
