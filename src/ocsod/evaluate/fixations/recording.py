"""A file of fixations: COCO-FreeView's JSON, or a CSV with one fixation a row."""

import math
import sys
from array import array
from collections import defaultdict
from collections.abc import Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Self

import msgspec
import numpy as np

from ocsod.core.images.folders import PHOTO_SUFFIXES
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

_FREEVIEW_SIGMA = 30.0
_COLUMNS = {
    "photo": ("stimulus", "stimulusname", "img", *PHOTO_NAMES),
    "x": ("x", "fixationx", "fixx", "gazex", "xpos", "posx"),
    "y": ("y", "fixationy", "fixy", "gazey", "ypos", "posy"),
    "subject": tuple(
        f"{who}{id}" for who in ("subject", "participant", "observer", "viewer", "subj") for id in ("", "id")
    ),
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
    """By stem, in the file's own pixels. The size is `UNKNOWN` if the file does not say."""
    splits: dict[str, str]
    """Each photo's, in lower case; empty if the file has none."""
    letterboxed: bool
    """Whether the positions are on COCO-FreeView's `DISPLAY`."""
    first_dropped: bool

    @property
    def sigma(self) -> float:
        """The usual blur for such a file, in its pixels: about one degree of visual angle."""
        return _FREEVIEW_SIGMA if self.letterboxed else DEFAULT_SIGMA

    @classmethod
    def read(cls, path: Path, drop_first: bool | None = None) -> Self:
        """By default, only COCO-FreeView's first fixations are dropped: they were forced to the centre."""
        if not path.is_file():
            raise OcsodError(f"{path} is no file. Name a CSV of fixations, or COCO-FreeView's JSON.")
        letterboxed = path.suffix.lower() == ".json"
        drop_first = letterboxed if drop_first is None else drop_first
        listed = _read_freeview(path) if letterboxed else _read_table(path, needs_subjects=drop_first)
        if not listed:
            raise OcsodError(f"{path} holds no fixations.")
        photos, splits = {}, {}
        for stem, photo in sorted(_by_stem(path, listed).items()):
            photos[stem], splits[stem] = photo.gaze(path, stem, drop_first), min(photo.splits)
        return cls(path, photos, splits, letterboxed, drop_first)

    def on(self, stem: str, size: Size) -> Fixations:
        """The fixations on a copy of the photo that has this size. Some may lie outside it."""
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
    """What the rows on one photo add up to."""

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
        gaze = Fixations(stem, np.array(self.x, float), np.array(self.y, float), subjects, max(self.sizes))
        return gaze.only(~np.isin(np.arange(len(gaze)), firsts)) if drop_first else gaze


class _Scanpath(msgspec.Struct, rename={"x": "X", "y": "Y"}, gc=False):
    name: str
    subject: int | str
    x: list[float]
    y: list[float]
    split: str = ""


def _read_freeview(path: Path) -> dict[str, _PhotoRows]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise OcsodError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
    try:
        scanpaths = msgspec.json.decode(read_text(path), type=list[_Scanpath], strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise OcsodError(
            f"{path} is not COCO-FreeView's list of scanpaths, each with name, subject, X and Y: {error}."
        ) from None
    photos: dict[str, _PhotoRows] = defaultdict(lambda: _PhotoRows(sizes={DISPLAY}))
    for number, scanpath in enumerate(scanpaths):
        if len(scanpath.x) != len(scanpath.y):
            raise OcsodError(f"{path}: X and Y of scanpath {number} ({scanpath.name!r}) differ in length.")
        photo = photos[scanpath.name]
        photo.x.extend(scanpath.x)
        photo.y.extend(scanpath.y)
        photo.subjects += [str(scanpath.subject)] * len(scanpath.x)
        photo.splits.add(scanpath.split.casefold())
    # The forced first fixations alone reach the display's centre.
    if 0 < (reach := max((max(each.x, default=0) for each in scanpaths), default=0)) < DISPLAY.width / 3:
        raise OcsodError(
            f"{path} has no X beyond {reach:g}, so it is a rescaled copy. Use "
            f"COCOFreeView_fixations_trainval.json, whose positions are on the {DISPLAY} display."
        )
    return photos


def _read_table(path: Path, needs_subjects: bool) -> dict[str, _PhotoRows]:
    lines: list[int] = []
    cells: dict[str, list[str]] = defaultdict(list)
    for header, row in read_rows(path, _header, _NEEDS):
        if row.overlong or not row.cells[header["photo"]]:
            fault = "has more cells than the header" if row.overlong else "names no photo"
            raise OcsodError(f"{path}, line {row.line} {fault}. Mend or delete it.")
        lines.append(row.line)
        for name, place in header.items():
            cells[name].append(sys.intern(row.cells[place]))  # Most cells repeat others.
    if lines and needs_subjects and "subject" not in cells:
        raise OcsodError(f"{path} has no subject column, so first fixations cannot be told. Add one.")

    positions = _numbers(path, lines, cells, "x", "y")
    if are_fractions(positions):
        raise OcsodError(f"{path} has positions as fractions. Give pixels from the photo's top left corner.")
    sizes = _numbers(path, lines, cells, "width", "height") if {"width", "height"} <= cells.keys() else None
    photos: dict[str, _PhotoRows] = defaultdict(_PhotoRows)
    subjects, splits = (cells.get(name) or [""] * len(lines) for name in ("subject", "split"))
    for index, name in enumerate(cells["photo"]):
        photo = photos[name]
        photo.x.append(positions[0, index])
        photo.y.append(positions[1, index])
        photo.subjects.append(subjects[index])
        photo.splits.add(splits[index].casefold())
        photo.sizes.add(UNKNOWN if sizes is None else _size(path, lines[index], *sizes[:, index].tolist()))
    return photos


def _numbers(path: Path, lines: Sequence[int], cells: Mapping[str, list[str]], *columns: str) -> FloatArray:
    """A row for each column. A lost value is NaN."""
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


def _size(path: Path, line: int, width: float, height: float) -> Size:
    if math.isnan(width) and math.isnan(height):
        return UNKNOWN
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise OcsodError(
            f"{path}, line {line}: width and height are the photo's, from 1 to {MAX_SIDE} pixels."
        )
    return Size(round(width), round(height))


def _by_stem(path: Path, photos: dict[str, _PhotoRows]) -> dict[str, _PhotoRows]:
    names: dict[str, str] = {}
    by_stem = {}
    for name, photo in photos.items():
        file = PureWindowsPath(name)  # It takes both kinds of slash.
        stem = file.stem if file.suffix.lower() in PHOTO_SUFFIXES else file.name
        if (other := names.setdefault(stem.casefold(), name)) != name:
            raise OcsodError(
                f"{path} names both {other!r} and {name!r}, which one map would stand for. "
                "Spell one photo one way, and give different photos different stems."
            )
        by_stem[stem] = photo
    return by_stem
