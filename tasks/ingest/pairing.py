"""Pairing each photo with its mask or class map, by their file names."""

from pathlib import Path

from ocsod.core.images.folders import list_images
from ocsod.core.layout import photos_beside_masks
from ocsod.core.names import NameIndex, folded, without_ending
from ocsod.schemas.errors import ItemError
from ocsod.tasks.ingest.layout import FolderPair
from ocsod.tasks.ingest.listing import Listing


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

    photos_of: dict[Path, list[Path]] = {}
    for photo in photos:
        image_id = pair.photos[photo.parent] + photo.stem
        # Only a mask loses an ending such as `_gt`, so `a_mask.png` is not the mask of `a_gt.jpg`.
        if found := by_stem.matches(photo.stem) or by_bare_stem.matches(photo.stem):
            photos_of.setdefault(found[0], []).append(photo)
        elif kind == "labels":  # Pascal VOC has class maps for only some of its photos.
            listing.fail(
                image_id, ItemError("no_annotations", f"{pair.masks} has no map for it."), "rejected"
            )
        else:
            listing.fail(image_id, ItemError("missing_mask", f"{pair.masks} has no mask for {photo.name}."))
    paired, prefix = [], min(pair.photos.values(), key=len)
    for mask in files:
        match photos_of.get(mask, []):
            case []:
                listing.fail(prefix + mask.name, ItemError("orphan_mask", f"{mask} belongs to no photo."))
            case [photo]:
                paired.append((pair.photos[photo.parent] + photo.stem, photo, mask))
            case several:
                names = " or ".join(photo.name for photo in several)
                error = ItemError("ambiguous_name", f"{mask} could belong to {names}. Rename one of them.")
                for photo in several:
                    listing.fail(pair.photos[photo.parent] + photo.name, error)
    return paired


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"
