"""Restore the photos of a folder that was published without them, from the user's own copies."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ocsod.core.concurrency import Threads
from ocsod.core.files import sha256_of
from ocsod.core.images.files import MAX_BYTES, PackedFile, photo_file
from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.names import folded
from ocsod.core.progress import Progress
from ocsod.dataset.card import Contents, read_description
from ocsod.dataset.publishing.folder import Publisher, copied_report, parts_of
from ocsod.dataset.reading import CARD, Release, Row
from ocsod.dataset.writing import released_photo, staging
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Photo
from ocsod.schemas.release import ReleasedPhoto

_BATCH = 32


class MissingPhoto(NamedTuple):
    photo: ReleasedPhoto
    same_name: Path | None
    """A file with the photo's name and other bytes, as a copy that was resized or saved again has."""

    def __str__(self) -> str:
        photo = self.photo
        names = photo.image_id, f"{photo.source}:{photo.source_image_id}", photo.file_name, photo.url
        note = f"  ({self.same_name} has this name, but other bytes)" if self.same_name else ""
        return "  ".join(filter(None, names)) + note


def find_photos(
    release: Release, folders: Sequence[Path], progress: Progress
) -> tuple[dict[str, Path], list[MissingPhoto]]:
    """Return the file of each photo by its id, and the photos that no file holds.

    Only a file's hash counts. Files with a photo's name are tried first, so that few others need to be read.
    """
    if "photos" not in release.withheld:
        raise OcsodError(f"{release.folder} has its photos already, so there is nothing to restore.")
    wanted = release.photos()
    names = {folded(photo.file_name) for photo in wanted.values()}
    files = sorted(_files_in(folders, names), key=lambda path: folded(path.name) not in names)
    batches = (files[start : start + _BATCH] for start in range(0, len(files), _BATCH))
    found: dict[str, Path] = {}
    others: dict[str, Path] = {}
    with closing(Threads(lookahead=2).map(_ids_of, batches)) as hashed:
        for path, id in (each for batch in hashed for each in batch):
            if id in wanted:
                found.setdefault(id, path)
            else:
                others[folded(path.name)] = path
            progress("Finding photos", len(found), len(wanted))
            if len(found) == len(wanted):
                break
    missing = [photo for id, photo in wanted.items() if id not in found]
    missing.sort(key=lambda photo: (photo.source, photo.file_name, photo.source_image_id))
    return found, [MissingPhoto(photo, others.get(folded(photo.file_name))) for photo in missing]


def hydrate(release: Release, found: Mapping[str, Path], out: Path, progress: Progress) -> Contents:
    """The rows of a photo that was not `found` are left out."""

    @lru_cache(1)
    def image(id: str, name: str) -> PackedFile:
        # The file is checked against its id again. A copy that was renamed keeps the source's suffix.
        file = photo_file(Photo(id, str(found[id]), 0, 0))
        return released_photo(id, file._replace(name=name or file.name))

    def restored(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row["image_id"] in found:
                yield row | {"image": image(row["image_id"], row.get("file_name", ""))}

    parts = [
        part._replace(rows=restored(part.rows), null=part.null - {"image"}) for part in parts_of(release)
    ]
    publisher = Publisher(release, read_description(release), progress)
    with staging(out, CARD) as folder:
        return publisher.write(folder, parts, release.withheld - {"photos"}, copied_report(release))


def _files_in(folders: Sequence[Path], names: Collection[str]) -> Iterator[Path]:
    """Links are followed, since people link their datasets, and each folder is entered once."""
    entered = set()
    for top in folders:
        if not top.is_dir():
            raise OcsodError(f"{top} is not a folder. Unpack the photos, and give their folder to --photos.")
        for folder, subfolders, files in os.walk(top, followlinks=True):
            if (place := Path(folder).resolve()) in entered:
                subfolders.clear()
                continue
            entered.add(place)
            subfolders.sort()
            paths = (Path(folder, name) for name in sorted(files))
            yield from (
                path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES or folded(path.name) in names
            )


def _ids_of(paths: Iterable[Path]) -> list[tuple[Path, str]]:
    ids = []
    for path in paths:
        with suppress(OSError):  # A photo whose only copy cannot be read is reported as missing.
            if path.is_file() and path.stat().st_size <= MAX_BYTES:
                ids.append((path, sha256_of(path)[:16]))
    return ids
