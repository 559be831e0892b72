"""The readers of COCO JSON, Pascal VOC XML, YOLO text and CSV."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from ocsod.core.names import FileName
from ocsod.core.spreadsheets import PHOTO_NAMES, SheetRow, find_column, read_rows, with_decimal_points
from ocsod.core.text import read_text
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.segment.boxes import MAX_COORDINATE, MAX_FRACTION
from ocsod.tasks.ingest.boxfiles.entries import BoxEntry, BoxLayout, number
from ocsod.tasks.ingest.cocofile import id_text, read_coco_file

_NEEDS = (
    "the photo and the box, such as 'image,xmin,ymin,xmax,ymax' or 'image,x,y,width,height'. "
    "Without one, a size cannot be told from a corner."
)
_SIZES = (("width", "height"), ("w", "h"))
_PHOTO_SIZES = [
    (prefix + width, prefix + height)
    for prefix in ("image", "img", "photo", "original", "")
    for width, height in _SIZES
]
_FOLDER_NAMES = "folder", "directory", "dir", "split", "subset", "set"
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


class _CocoImageName(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


def read_coco(path: Path) -> Iterator[BoxEntry]:
    coco = read_coco_file(path)
    if coco.images is None or coco.annotations is None:
        raise OcsodError(f"{path} is not a COCO file: it needs both 'images' and 'annotations'.")
    try:
        records = [msgspec.json.decode(image, type=_CocoImageName, strict=False) for image in coco.images]
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} has a bad record among its images: {error}.") from None
    images = {id_text(image.id): image for image in records}
    if len(images) < len(records):
        raise OcsodError(f"{path} gives two images the same id, so their boxes cannot be told apart.")
    for annotation in coco.annotations:
        image_id = id_text(annotation.image_id)
        where = f"{path}, annotation {annotation.id} of image {image_id}"
        if image_id not in images:
            yield BoxEntry(f"the unlisted image {image_id}", where)
            continue
        image = images[image_id]
        try:
            numbers = msgspec.json.decode(annotation.bbox, type=list[object]) or [0] * 4
        except msgspec.DecodeError:
            numbers = [bytes(annotation.bbox).decode(errors="replace")]
        # LVIS v1 has no file_name, and that of LVIS v0.5 is from another release of COCO.
        in_url = (image.coco_url or "").rpartition("/")[2]
        name = image.file_name or in_url or image_id
        entry = BoxEntry(
            name,
            where,
            numbers,
            "corner_and_size",
            photo_size=_size(image.width, image.height),
            alias="" if FileName.parse(in_url).stem == FileName.parse(name).stem else in_url,
            image_id=image_id,
            rotation=_cvat_rotation(annotation.attributes),
        )
        has_shape = re.search(rb"[1-9]", annotation.segmentation)
        yield (
            entry._replace(fault="it has a shape, but an empty box")
            if has_shape and entry.is_empty
            else entry
        )


def _cvat_rotation(attributes: msgspec.Raw) -> object:
    try:
        return msgspec.json.decode(attributes, type=dict[str, object]).get("rotation")
    except msgspec.DecodeError:
        return 0


def read_voc(path: Path) -> Iterator[BoxEntry]:
    """The file's own name says which photo it is for, because `<filename>` may be out of date."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        yield BoxEntry(path.name, str(path), fault=f"it is not Pascal VOC XML ({error})")
        return
    if root.find("image") is not None and root.find("object") is None:
        raise OcsodError(f"{path} is CVAT's own XML, and not Pascal VOC. Export it from CVAT as COCO.")
    size = _size(root.findtext("size/width"), root.findtext("size/height"))
    for index, item in enumerate(root.iterfind("object"), 1):
        corners = [item.findtext(f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
        rotation = item.findtext("attributes/attribute[name='rotation']/value")
        yield BoxEntry(
            path.name, f"{path}, object {index}", corners, "voc", photo_size=size, rotation=rotation
        )


def read_yolo(path: Path) -> Iterator[BoxEntry]:
    for index, line in enumerate(read_text(path, errors="replace").splitlines(), 1):
        if fields := line.partition("#")[0].split():
            # A sixth field is a detector's score. More are a polygon or key points, which `BoxEntry` refuses.
            numbers = fields[1:5] if len(fields) == 6 else fields[1:]
            yield BoxEntry(path.name, f"{path}, line {index}", numbers, "centre_and_size", fractions=True)


class _BoxColumns(NamedTuple):
    photo: int
    numbers: list[int]
    layout: BoxLayout
    size: list[int]
    """The columns of a width and a height that are not among the box's own numbers."""
    folder: int | None
    rotation: int | None


def read_table(path: Path) -> Iterator[BoxEntry]:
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
            )
    return None


def _entry(path: Path, header: _BoxColumns, row: SheetRow) -> BoxEntry:
    cells = with_decimal_points(
        [row.cells[column] for column in header.numbers + header.size], MAX_COORDINATE
    )
    fault = ""
    if row.overlong:
        fault = "the row has more cells than the header"
    elif header.rotation is not None and abs(number(row.cells[header.rotation].replace(",", "."))) > 0:
        fault = "the box is rotated, and a CSV does not say about which point. Give the box that encloses it"
    where = f"{path}, line {row.line}"
    return BoxEntry(
        row.cells[header.photo], where, cells[:4], header.layout, photo_size=_size(*cells[4:]), fault=fault
    )


def _folder(header: _BoxColumns, row: SheetRow) -> str:
    return "" if header.folder is None else f"{row.cells[header.folder]}/"


def _has_own_size(entry: BoxEntry) -> bool:
    try:
        x0, y0, x1, y1 = entry.corners()
    except ItemError:
        return False
    return math.dist((x1 - x0, y1 - y0), entry.photo_size or ()) < 1.5


def _size(width: object = 0, height: object = 0) -> tuple[float, float] | None:
    """Tools write 0, or nothing, where they do not know the photo's size."""
    return (number(width), number(height)) if number(width) > 0 and number(height) > 0 else None
