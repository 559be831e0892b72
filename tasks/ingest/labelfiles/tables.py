"""The reader of boxes in a CSV file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ocsod.core.spreadsheets import PHOTO_NAMES, SheetRow, find_column, read_rows, with_decimal_points
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.segment.boxes import MAX_COORDINATE, MAX_FRACTION
from ocsod.tasks.ingest.labelfiles.entries import BoxLayout, Entry, number, stated_size

_NEEDS = (
    "the photo and the box, such as 'image,xmin,ymin,xmax,ymax' or 'image,x,y,width,height'. "
    "Without a header, the last two numbers could be a size or a corner."
)
_SIZES = (("width", "height"), ("w", "h"))
_PHOTO_SIZES = [
    (prefix + width, prefix + height)
    for prefix in ("image", "img", "photo", "original", "")
    for width, height in _SIZES
]
_FOLDER_NAMES = "folder", "directory", "dir", "split", "subset", "set"
_CLASS_NAMES = "classname", "labelname", "categoryname", "class", "label", "category", "object", "name"
_ROTATION_NAMES = "rotation", "angle", "theta"
_LAYOUTS: dict[tuple[str, ...], BoxLayout] = {
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("x0", "y0", "x1", "y1"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("left", "top", "right", "bottom"): "corners",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "corner_and_size",
    **{
        (*corner, *size): "corner_and_size"
        for corner in (("x", "y"), ("left", "top"), ("xmin", "ymin"))
        for size in reversed(_SIZES)
    },
    **{
        (*centre, *size): "centre_and_size"
        for centre in (("cx", "cy"), ("xcenter", "ycenter"), ("centerx", "centery"))
        for size in reversed(_SIZES)
    },
}


class _BoxColumns(NamedTuple):
    photo: int
    numbers: list[int]
    layout: BoxLayout
    size: list[int]
    """The columns of a width and a height that are not among the box's own numbers."""
    folder: int | None
    rotation: int | None
    name: int | None


def has_box_header(path: Path) -> bool:
    try:
        return any(read_rows(path, _header, _NEEDS))
    except (OcsodError, OSError):
        return False


def read_table(path: Path) -> Iterator[Entry]:
    rows = [
        (_entry(path, header, row), _folder(header, row)) for header, row in read_rows(path, _header, _NEEDS)
    ]
    # A split may exist only in the table. It stands for a folder if two splits use one name.
    in_folders = len({(entry.photo, folder) for entry, folder in rows}) > len(
        {entry.photo for entry, _ in rows}
    )
    entries = [entry._replace(photo=folder + entry.photo) if in_folders else entry for entry, folder in rows]
    # A cell that is not a number fails its own row, and must not decide the unit of the other rows.
    fractions = not any(abs(number(cell)) > MAX_FRACTION for entry in entries for cell in entry.numbers)
    if fractions and any(entry.layout == "corner_and_size" for entry in entries):
        raise OcsodError(
            f"{path} has fractions, where x and y could be a box's corner or, as in YOLO, its centre. "
            "Name the columns cx and cy, or give xmin, ymin, xmax and ymax."
        )
    # Beside four corners, a width and a height may be those of the box and not of the photo.
    own_sizes = [_has_own_size(entry) for entry in entries if entry.photo_size]
    box_sizes = 2 * sum(own_sizes) > len(own_sizes)
    for entry in entries:
        yield entry._replace(fractions=fractions, photo_size=None if box_sizes else entry.photo_size)


def _header(names: Sequence[str]) -> _BoxColumns | None:
    photo = find_column(names, PHOTO_NAMES)
    for columns, layout in _LAYOUTS.items():
        if photo is not None and all(names.count(column) == 1 for column in columns):
            others = set(names) - set(columns)
            size = next((pair for pair in _PHOTO_SIZES if others.issuperset(pair)), ())
            return _BoxColumns(
                photo,
                [names.index(column) for column in columns],
                layout,
                [names.index(column) for column in size],
                find_column(names, _FOLDER_NAMES),
                find_column(names, _ROTATION_NAMES),
                find_column(
                    ["" if index == photo else name for index, name in enumerate(names)], _CLASS_NAMES
                ),
            )
    return None


def _entry(path: Path, header: _BoxColumns, row: SheetRow) -> Entry:
    cells = with_decimal_points(
        [row.cells[column] for column in header.numbers + header.size], MAX_COORDINATE
    )
    fault = ""
    if row.overlong:
        fault = "the row has more cells than the header"
    elif header.rotation is not None and abs(number(row.cells[header.rotation].replace(",", "."))) > 0:
        fault = "the box is rotated, and a CSV does not say about which point. Give the box that encloses it"
    return Entry(
        row.cells[header.photo],
        f"{path}, line {row.line}",
        cells[:4],
        header.layout,
        photo_size=stated_size(*cells[4:]),
        fault=fault,
        name="" if header.name is None else row.cells[header.name],
        id=str(row.line),
    )


def _folder(header: _BoxColumns, row: SheetRow) -> str:
    return "" if header.folder is None else f"{row.cells[header.folder]}/"


def _has_own_size(entry: Entry) -> bool:
    try:
        x0, y0, x1, y1 = entry.corners()
    except ItemError:
        return False
    return math.dist((x1 - x0, y1 - y0), entry.photo_size or ()) < 1.5
