"""Shapes as labelling tools save them: YOLO, LabelMe, CVAT's XML, Pascal VOC, CSV, and COCO's boxes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path, PurePath

from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.layout import split_words
from ocsod.core.names import FileMatcher, FileName, folded
from ocsod.core.spreadsheets import MAX_TEXT_BYTES
from ocsod.schemas.config.sources import CrowdFlag
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Photo
from ocsod.segment.boxes import MAX_BOXES
from ocsod.tasks.ingest.labelfiles.entries import Entry
from ocsod.tasks.ingest.labelfiles.formats import YoloClasses, read_coco, read_labelme, read_xml, read_yolo
from ocsod.tasks.ingest.labelfiles.tables import read_table

_Reader = Callable[[Path], Iterator[Entry]]

_LISTS = {"classes", "labels", "train", "val", "valid", "test", "readme", "notes", "data"}
"""A file with such a stem may lie among the label files, but it labels no photo."""


@dataclass(frozen=True)
class LabelFiles:
    """The shapes that a file or folder gives for some photos."""

    path: Path
    read: _Reader
    listed: dict[Path, list[Entry]] = field(default_factory=dict)
    """For a folder, only one entry of each photo is kept, since the others are quick to read again."""
    faults: dict[Path, ItemError] = field(default_factory=dict)
    orphans: dict[str, None] = field(default_factory=dict)
    """The names that have shapes, but match no photo."""
    names: dict[str, None] = field(default_factory=dict)
    """The names of all the objects."""
    is_folder: bool = False

    def file(self, photo: Path) -> Path:
        return self.path / self.listed[photo][0].photo if self.is_folder else self.path

    def entries(self, photo: Path) -> list[Entry]:
        """Raise `ItemError` if the photo has none, or if they cannot be told from another photo's."""
        if photo in self.faults:
            raise self.faults[photo]
        entries = self.listed.get(photo, [])
        if entries and self.is_folder:
            entries = [entry for entry in self.read(self.file(photo)) if not entry.is_empty]
        if not entries:
            raise ItemError("no_boxes", f"{self.path} has no box for {photo.name}.")
        return entries

    def sizes(self, photo: Path) -> set[tuple[float, float] | None]:
        return {entry.photo_size for entry in self.listed[photo]}

    def boxes(self, photo: Photo) -> tuple[Box, ...]:
        """Return the photo's boxes in pixels. They may reach past its edge.

        Raise `ItemError` if one is bad: the others would make a mask that lacks an object.
        """
        if len(entries := self.entries(path := Path(photo.path))) > MAX_BOXES:
            raise ItemError("bad_box", f"{self.path} has over {MAX_BOXES} boxes for {path.name}.")
        return tuple(sorted({entry.box(photo) for entry in entries}))


def read_labels(
    path: Path,
    photos: Sequence[Path],
    suffix: str = "",
    classes: YoloClasses | None = None,
    likely: Sequence[Path] = (),
    iscrowd: CrowdFlag = "auto",
) -> LabelFiles:
    """Read a file, or the files of a folder that have the `suffix`."""
    readers: Mapping[str, _Reader] = {
        ".json": read_labelme if suffix else partial(read_coco, iscrowd=iscrowd),
        ".xml": read_xml,
        ".txt": partial(read_yolo, classes=classes or YoloClasses()),
        **dict.fromkeys((".csv", ".tsv"), read_table),
    }
    if (read := readers.get(suffix or path.suffix.lower())) is None:
        raise OcsodError(
            f"{path}: a box file must be COCO .json, Pascal VOC or CVAT .xml, YOLO .txt or .csv."
        )
    index = LabelFiles(path, read, is_folder=bool(suffix))
    files = _one_file_a_photo(path, suffix, photos) if suffix else [path]
    listed = [entry for file in files for entry in _kept_entries(index, file)]
    find = cache(partial(_photos_named, FileMatcher(photos, {e.photo for e in listed}), path, likely))
    named: dict[Path, list[Entry]] = defaultdict(list)
    for entry in listed:
        if not (found := find(entry.photo) or find(entry.alias)) or len({each.stem for each in found}) > 1:
            index.orphans[entry.photo or f"a photo with no name ({entry.where})"] = None
            continue
        # Photos of one folder that share a stem are refused by the caller.
        for photo in found:
            named[photo].append(entry)
            if photo.parent != found[0].parent:
                cause = f"{entry.where} could be for {found[0]} or for {photo}. Give its folder too."
                index.faults[photo] = index.faults[found[0]] = ItemError("ambiguous_name", cause)
    for photo, entries in named.items():
        index.listed[photo] = entries
        try:
            index.listed[photo] = _own_entries(photo, entries)
        except ItemError as error:
            index.faults[photo] = error
    return index


def _kept_entries(index: LabelFiles, file: Path) -> Iterable[Entry]:
    if (index.is_folder or file.suffix.lower() != ".json") and file.stat().st_size > MAX_TEXT_BYTES:
        raise OcsodError(f"{file} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
    entries = list(index.read(file))
    index.names.update(dict.fromkeys(entry.name for entry in entries if entry.name))
    for entry in entries:
        if not entry.is_empty:
            yield entry._replace(photo=file.name, numbers=(), paint=None) if index.is_folder else entry
            if index.is_folder:
                return


def _photos_named(matcher: FileMatcher, labels: Path, likely: Sequence[Path], name: str) -> list[Path]:
    """Find the photos that a name could mean. A bare name never means a photo of another split."""
    found, own = matcher.matches(name), split_words(labels.stem)
    if likely and own and not FileName.parse(name).folders:
        found = [photo for photo in found if own & (_splits_of(photo, likely) or own)]
    best = next((folder for folder in likely if any(photo.parent == folder for photo in found)), None)
    return [photo for photo in found if best in (None, photo.parent)]


def _splits_of(photo: Path, likely: Sequence[Path]) -> frozenset[str]:
    folders = () if photo.parent in likely else photo.parts[-3:-1]
    return frozenset().union(*map(split_words, folders))


def _own_entries(photo: Path, entries: list[Entry]) -> list[Entry]:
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
    raise ItemError("bad_box", f"{entries[0].where}: {fault}.")


def _one_file_a_photo(folder: Path, suffix: str, photos: Sequence[Path]) -> list[Path]:
    lists = _LISTS - {folded(photo.stem) for photo in photos}
    return sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() == suffix and not file.name.startswith(".")
        if file.name.casefold().partition(".")[0] not in lists and file.is_file()
    )
