"""Boxes in a CSV, one a row. The header says what the numbers mean."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ocsod.core.spreadsheets import PHOTO_NAMES, Row, find_column, read_rows, with_decimal_points
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.boxfiles.entries import MAX_COORDINATE, MAX_FRACTION, Entry, Layout

_NEEDS = (
    "the photo and the box, such as 'image,xmin,ymin,xmax,ymax' or 'image,x,y,width,height'. "
    "Without one, a size cannot be told from a corner."
)
_SIZES = (("width", "height"), ("w", "h"))
_LAYOUTS: dict[tuple[str, ...], Layout] = {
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


class _Header(NamedTuple):
    photo: int
    numbers: list[int]
    layout: Layout


def read_table(path: Path) -> Iterator[Entry]:
    entries = [_entry(path, header, row) for header, row in read_rows(path, _header, _NEEDS)]
    fractions = all(_is_fraction(number) for entry in entries for number in entry.numbers)
    if fractions and any(entry.layout == "corner_and_size" for entry in entries):
        raise OcsodError(
            f"{path} has fractions, where x and y could be a box's corner or, as in YOLO, its centre. "
            "Name the columns cx and cy, or give xmin, ymin, xmax and ymax."
        )
    return (entry._replace(fractions=fractions) for entry in entries)


def _header(names: Sequence[str]) -> _Header | None:
    photo = find_column(names, PHOTO_NAMES)
    for columns, layout in _LAYOUTS.items():
        if photo is not None and all(names.count(column) == 1 for column in columns):
            return _Header(photo, [names.index(column) for column in columns], layout)
    return None


def _entry(path: Path, header: _Header, row: Row) -> Entry:
    numbers = with_decimal_points([row.cells[column] for column in header.numbers], MAX_COORDINATE)
    fault = "the row has more cells than the header" if row.overlong else ""
    return Entry(row.cells[header.photo], f"{path}, line {row.line}", numbers, header.layout, fault=fault)


def _is_fraction(number: object) -> bool:
    """What is no number at all fails its own row, and says nothing of the others."""
    try:
        return not abs(float(str(number))) > MAX_FRACTION
    except ValueError:
        return True
