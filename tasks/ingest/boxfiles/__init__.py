"""Boxes as labelling tools save them: COCO JSON, Pascal VOC XML, YOLO text or CSV."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.names import FileMatcher, FileName, folded
from ocsod.core.spreadsheets import MAX_TEXT_BYTES
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Photo
from ocsod.segment.boxes import MAX_BOXES
from ocsod.tasks.ingest.boxfiles.entries import BoxEntry
from ocsod.tasks.ingest.boxfiles.formats import read_coco, read_table, read_voc, read_yolo

_READERS = {".json": read_coco, ".xml": read_voc, ".txt": read_yolo, ".csv": read_table, ".tsv": read_table}
_YOLO_LISTS = {"classes", "labels", "train", "val", "valid", "test", "readme"}


@dataclass(frozen=True)
class BoxIndex:
    """The boxes that a file or folder gives for some photos."""

    path: Path
    entries: dict[str, list[BoxEntry]]
    """The key is the photo's stem."""
    orphans: tuple[str, ...]
    """The names that have boxes, but match no photo."""

    def of(self, photo: Photo) -> tuple[Box, ...]:
        """Return the photo's boxes in pixels. They may reach past its edge.

        Raise `ItemError` if it has none, or if one is bad: the others would make a mask that lacks an object.
        """
        entries = self.entries.get(Path(photo.path).stem)
        if not entries:
            raise ItemError("no_boxes", f"{self.path} has no box for {Path(photo.path).name}.")
        if len(entries) > MAX_BOXES:
            raise ItemError("bad_box", f"{self.path} has over {MAX_BOXES} boxes for {Path(photo.path).name}.")
        return tuple(sorted({entry.box(photo) for entry in entries}))


def read_boxes(path: Path, photos: Sequence[Path]) -> BoxIndex:
    """Raise `OcsodError` if a file of many photos' boxes cannot be read, or if no name in it matches."""
    listed = [entry for entry in _entries(path, photos) if not entry.is_empty]
    find = cache(FileMatcher(photos, {entry.photo for entry in listed}).matches)
    named: dict[Path, list[BoxEntry]] = defaultdict(list)
    orphans: dict[str, None] = {}
    for entry in listed:
        found = find(entry.photo) or find(entry.alias)
        # Photos that share a stem are refused by the caller, with a better message than an orphan gets.
        if len({photo.stem for photo in found}) == 1:
            named[found[0]].append(entry)
        else:
            orphans[entry.photo or f"a photo with no name ({entry.where})"] = None
    entries = {photo.stem: _own_entries(photo, found) for photo, found in named.items()}
    if not entries and not orphans:
        raise OcsodError(f"{path} holds no boxes.")
    if photos and not entries:
        raise OcsodError(
            f"No box in {path} belongs to any of the photos: it names '{next(iter(orphans))}', "
            f"and the first photo is '{photos[0].name}'."
        )
    return BoxIndex(path, entries, tuple(orphans))


def _own_entries(photo: Path, entries: list[BoxEntry]) -> list[BoxEntry]:
    """Several names may lead to one photo. If they could stand for different photos, none is trusted."""
    records = {(entry.photo, entry.image_id) for entry in entries}
    if len(records) == 1:
        return entries
    names = sorted({name for name, _ in records})
    folders, stems = map(set, zip(*map(FileName.parse, names), strict=True))
    own_folders = FileName.parse(str(photo.absolute())).folders
    suffixes = {PurePath(folded(name)).suffix for name in names} & PHOTO_SUFFIXES
    if len(stems) > 1 and all(map(str.isdecimal, stems)):
        fault = f"{photo.name} could be either {min(stems)} or {max(stems)}"
    elif len(folders) > 1 and any(each != own_folders[-len(each) :] for each in folders if each):
        fault = f"{photo.name} is listed in several folders, as {names[0]} and as {names[-1]}"
    elif len(suffixes) > 1 and (own := [each for each in entries if each.photo.endswith(photo.suffix)]):
        return _own_entries(photo, own)
    elif len(suffixes) > 1 or len({image_id for _, image_id in records}) > 1:
        fault = f"{photo.name} is listed as several photos, whose boxes cannot be told apart"
    else:
        return entries
    return [entries[0]._replace(fault=fault)]


def _entries(path: Path, photos: Sequence[Path]) -> Iterator[BoxEntry]:
    if not path.exists():
        raise OcsodError(f"{path} does not exist.")
    for file in _one_file_a_photo(path, photos) if path.is_dir() else [path]:
        if file.suffix.lower() not in _READERS:
            raise OcsodError(f"{file}: a box file must be COCO .json, Pascal VOC .xml, YOLO .txt or .csv.")
        if file.suffix.lower() != ".json" and file.stat().st_size > MAX_TEXT_BYTES:
            raise OcsodError(f"{file} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
        yield from _READERS[file.suffix.lower()](file)


def _one_file_a_photo(folder: Path, photos: Sequence[Path]) -> list[Path]:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    voc = [file for file in files if file.suffix.lower() == ".xml"]
    lists = _YOLO_LISTS - {folded(photo.stem) for photo in photos}
    yolo = [file for file in files if file.suffix.lower() == ".txt" and file.stem.casefold() not in lists]
    if {file.stem for file in voc} & {file.stem for file in yolo}:
        raise OcsodError(f"{folder} holds both Pascal VOC and YOLO files. Move one kind to another folder.")
    if not voc and not yolo:
        raise OcsodError(
            f"{folder} holds no Pascal VOC .xml or YOLO .txt files. Name a COCO or CSV file itself."
        )
    return voc + yolo
