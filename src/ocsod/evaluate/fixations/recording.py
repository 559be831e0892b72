"""A file of fixations: a CSV with one fixation a row, or a JSON list of scanpaths such as COCO-FreeView's."""

import math
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ocsod.core.names import FileName, folded
from ocsod.core.spreadsheets import MAX_TEXT_BYTES, PHOTO_NAMES, find_column, read_rows, with_decimal_points
from ocsod.core.text import read_text
from ocsod.metrics.arrays import FloatArray
from ocsod.metrics.fixation_scores import DEFAULT_SIGMA
from ocsod.metrics.fixations import Fixations, Size, are_fractions
from ocsod.schemas.errors import OcsodError

DISPLAY = Size(1680, 1050)
"""COCO-FreeView showed each photo as large as fits this, centred on black."""
UNKNOWN = Size(0, 0)
MAX_SIDE = 8192
MAX_FIXATIONS = 20_000
"""The most on one photo. Mouse-tracked sets such as SALICON have a few thousand."""
COCO_STEM = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})", re.IGNORECASE)

_SCANPATH_SIGMA = 30.0
_NEAR_CENTRE = 30
"""In pixels of the display. Each of COCO-FreeView's scanpaths starts on a cross at the centre."""
_VIEWERS = "subject", "participant", "observer", "viewer", "subj"
_COLUMNS = {
    "photo": ("stimulus", "stimulusname", "presentedstimulusname", "medianame", "img", *PHOTO_NAMES),
    "x": ("x", "fixationx", "fixx", "gazex", "xpos", "posx", "currentfixx", "fixationpointx"),
    "y": ("y", "fixationy", "fixy", "gazey", "ypos", "posy", "currentfixy", "fixationpointy"),
    "subject": (
        *(who + ending for who in _VIEWERS for ending in ("", "id", "name")),
        "recordingsessionlabel",
    ),
    "index": ("fixationindex", "eyemovementtypeindex"),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "split": ("split",),
}
_LOST = {"", ".", "na", "n/a", "#n/a"}
"""How trackers, R and spreadsheets write a position that was not recorded."""
_NEEDS = "the photo and the position, such as 'image,subject,x,y'."


@dataclass(frozen=True)
class Recording:
    path: Path
    photos: dict[str, Fixations]
    """The fixations by stem, in the file's own pixels. The size is `UNKNOWN` if the file does not say."""
    splits: dict[str, str]
    """Each photo's split in lower case, or "" if the file has none."""
    letterboxed: bool
    """Whether the positions are on COCO-FreeView's `DISPLAY`."""
    first_dropped: bool
    sigma: float
    """The usual blur for such a file, in its pixels: about one degree of visual angle."""

    @classmethod
    def read(cls, path: Path, drop_first: bool | None = None) -> Self:
        """By default, the first fixation of a JSON scanpath is dropped, as it was forced to the centre."""
        if not path.is_file():
            raise OcsodError(f"{path} is not a file. Name a CSV of fixations, or a JSON list of scanpaths.")
        is_json = path.suffix.lower() == ".json"
        drop_first = is_json if drop_first is None else drop_first
        listed, letterboxed = _read_scanpaths(path) if is_json else (_read_table(path, drop_first), False)
        if not listed:
            raise OcsodError(f"{path} holds no fixations.")
        photos, splits = {}, {}
        for stem, photo in sorted(_by_stem(path, listed).items()):
            photos[stem], splits[stem] = photo.gaze(path, stem, drop_first), min(photo.splits)
        return cls(
            path, photos, splits, letterboxed, drop_first, _SCANPATH_SIGMA if is_json else DEFAULT_SIGMA
        )

    def on(self, stem: str, size: Size) -> Fixations:
        """Return the fixations on a copy of the photo that has this size. Some may lie outside it."""
        gaze = self.photos[stem]
        if gaze.size in (UNKNOWN, size):
            return replace(gaze, size=size)
        zoom_x, zoom_y = size.width / gaze.size.width, size.height / gaze.size.height
        if not self.letterboxed:
            return replace(gaze, x=gaze.x * zoom_x, y=gaze.y * zoom_y, size=size, zoom=zoom_x)
        zoom = max(zoom_x, zoom_y)
        x = (gaze.x - DISPLAY.width / 2) * zoom + size.width / 2
        y = (gaze.y - DISPLAY.height / 2) * zoom + size.height / 2
        return replace(gaze, x=x, y=y, size=size, zoom=zoom)


@dataclass
class _PhotoRows:
    """The values of all rows on one photo."""

    x: MutableSequence[float] = field(default_factory=lambda: array("d"))
    y: MutableSequence[float] = field(default_factory=lambda: array("d"))
    subjects: list[str] = field(default_factory=list)
    sizes: set[Size] = field(default_factory=set)
    splits: set[str] = field(default_factory=set)

    def gaze(self, path: Path, stem: str, drop_first: bool) -> Fixations:
        if len(self.x) > MAX_FIXATIONS:
            raise OcsodError(
                f"{path} has {len(self.x):,} rows for {stem!r}, over the limit of {MAX_FIXATIONS:,}. "
                "Give fixations, not the tracker's raw samples."
            )
        for what, found in (("size", self.sizes - {UNKNOWN}), ("split", self.splits)):
            if len(found) > 1:
                values = " and ".join(sorted(repr(str(each)) for each in found)[:2])
                raise OcsodError(f"{path} gives {stem!r} more than one {what}: {values}. Keep one.")
        _, firsts, subjects = np.unique(
            [each.casefold() for each in self.subjects], return_index=True, return_inverse=True
        )
        gaze = Fixations(
            stem, np.array(self.x, float), np.array(self.y, float), subjects, max(self.sizes, default=UNKNOWN)
        )
        return gaze.only(~np.isin(np.arange(len(gaze)), firsts)) if drop_first else gaze


class _Scanpath(msgspec.Struct, rename={"x": "X", "y": "Y"}, gc=False):
    name: str
    subject: int | str
    x: list[float]
    y: list[float]
    split: str = ""
    condition: object = None
    width: float | None = None
    height: float | None = None


def _read_scanpaths(path: Path) -> tuple[dict[str, _PhotoRows], bool]:
    """Also say whether the positions are on COCO-FreeView's display."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise OcsodError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
    try:
        scanpaths = msgspec.json.decode(read_text(path), type=list[_Scanpath], strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise OcsodError(
            f"{path} is not a list of scanpaths, each with name, subject, X and Y: {error}."
        ) from None
    letterboxed = _is_coco_freeview(path, scanpaths)
    photos: dict[str, _PhotoRows] = defaultdict(_PhotoRows)
    for number, scanpath in enumerate(scanpaths):
        if len(scanpath.x) != len(scanpath.y):
            raise OcsodError(f"{path}: X and Y of scanpath {number} ({scanpath.name!r}) differ in length.")
        photo = photos[scanpath.name]
        photo.x.extend(scanpath.x)
        photo.y.extend(scanpath.y)
        photo.subjects += [str(scanpath.subject)] * len(scanpath.x)
        photo.splits.add(folded(scanpath.split.strip()))
        sides = (math.nan if side is None else side for side in (scanpath.width, scanpath.height))
        photo.sizes.add(DISPLAY if letterboxed else _size(f"{path}, scanpath {number}", *sides))
    _refuse_fractions(path, np.array([x for scanpath in scanpaths for x in (*scanpath.x, *scanpath.y)]))
    return photos, letterboxed


def _is_coco_freeview(path: Path, scanpaths: Sequence[_Scanpath]) -> bool:
    """Many datasets borrow its layout. Only one that has its marks and its positions has its display."""
    marked = all(each.condition == "freeview" or COCO_STEM.fullmatch(_stem(each.name)) for each in scanpaths)
    stated = {(each.width, each.height) for each in scanpaths} - {(None, None), DISPLAY}
    starts = [(each.x[0], each.y[0]) for each in scanpaths if each.x and each.y]
    if stated or not marked or not starts:
        return False
    start = np.median(starts, axis=0)
    if abs(start - np.divide(DISPLAY, 2)).max() > _NEAR_CENTRE:
        raise OcsodError(
            f"{path} looks like COCO-FreeView, but its scanpaths start near ({start[0]:.0f}, {start[1]:.0f}) "
            f"and not at the centre of the {DISPLAY} display, so it may be a rescaled copy. Use "
            "COCOFreeView_fixations_trainval.json, or give each scanpath its photo's width and height."
        )
    return True


def _refuse_fractions(path: Path, positions: FloatArray) -> None:
    if are_fractions(positions):
        raise OcsodError(f"{path} has positions as fractions. Give pixels from the photo's top left corner.")


def _read_table(path: Path, needs_subjects: bool) -> dict[str, _PhotoRows]:
    lines: list[int] = []
    cells: dict[str, list[str]] = defaultdict(list)
    previous = None
    for header, row in read_rows(path, _header, _NEEDS):
        if "index" in header:
            # Tobii writes a row for each gaze sample, and repeats the fixation that the sample belongs to.
            fixation = [row.cells[place] for place in header.values()]
            between_fixations = not (row.cells[header["x"]] or row.cells[header["y"]])
            if fixation == previous or between_fixations:
                continue
            previous = fixation
        if row.overlong or not row.cells[header["photo"]]:
            fault = "has more cells than the header" if row.overlong else "names no photo"
            raise OcsodError(f"{path}, line {row.line} {fault}. Correct or delete it.")
        lines.append(row.line)
        for name, place in header.items():
            cells[name].append(sys.intern(row.cells[place]))  # Most cells repeat others.
    if lines and needs_subjects and "subject" not in cells:
        raise OcsodError(f"{path} has no subject column, so the first fixations cannot be found. Add one.")

    positions = _numbers(path, lines, cells, "x", "y")
    _refuse_fractions(path, positions)
    sizes = _numbers(path, lines, cells, "width", "height") if {"width", "height"} <= cells.keys() else None
    photos: dict[str, _PhotoRows] = defaultdict(_PhotoRows)
    subjects, splits = (cells.get(name) or [""] * len(lines) for name in ("subject", "split"))
    for index, name in enumerate(cells["photo"]):
        photo = photos[name]
        photo.x.append(positions[0, index])
        photo.y.append(positions[1, index])
        photo.subjects.append(subjects[index])
        photo.splits.add(folded(splits[index]))
        if sizes is not None:
            photo.sizes.add(_size(f"{path}, line {lines[index]}", *sizes[:, index].tolist()))
    return photos


def _numbers(path: Path, lines: Sequence[int], cells: Mapping[str, list[str]], *columns: str) -> FloatArray:
    """Return a row for each column. A lost value is NaN."""
    numbers = array("d")
    for cell in with_decimal_points([cell for name in columns for cell in cells[name]], MAX_SIDE):
        try:
            numbers.append(math.nan if cell.casefold() in _LOST else float(cell))
        except ValueError:
            column, row = divmod(len(numbers), len(lines))
            raise OcsodError(
                f"{path}, line {lines[row]}: {columns[column]} is {cells[columns[column]][row][:40]!r}. "
                "Write a plain number such as 1234.5."
            ) from None
    return np.reshape(numbers, (len(columns), len(lines)))


def _header(names: Sequence[str]) -> dict[str, int] | None:
    places = {column: find_column(names, synonyms) for column, synonyms in _COLUMNS.items()}
    header = {column: place for column, place in places.items() if place is not None}
    return header if {"photo", "x", "y"} <= header.keys() else None


def _size(where: str, width: float, height: float) -> Size:
    if math.isnan(width) and math.isnan(height):
        return UNKNOWN
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise OcsodError(f"{where}: width and height are the photo's, from 1 to {MAX_SIDE} pixels.")
    return Size(round(width), round(height))


def _by_stem(path: Path, photos: dict[str, _PhotoRows]) -> dict[str, _PhotoRows]:
    names: dict[str, str] = {}
    by_stem = {}
    for name, photo in photos.items():
        stem = _stem(name)
        if (other := names.setdefault(folded(stem), name)) != name:
            raise OcsodError(
                f"{path} names both {other!r} and {name!r}, so they would share one map. "
                "Give each photo one spelling, and a stem that no other photo has."
            )
        by_stem[stem] = photo
    return by_stem


def _stem(name: str) -> str:
    return FileName.parse(name).stem
