"""The readers of COCO JSON, Pascal VOC XML, YOLO text and CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from ocsod.core.spreadsheets import PHOTO_NAMES, SheetRow, find_column, read_rows, with_decimal_points
from ocsod.core.text import read_text
from ocsod.schemas.errors import OcsodError
from ocsod.segment.boxes import MAX_COORDINATE, MAX_FRACTION
from ocsod.tasks.ingest.boxfiles.entries import BoxEntry, BoxLayout
from ocsod.tasks.ingest.cocofile import id_text, read_coco_file

_NEEDS = (
    "the photo and the box, such as 'image,xmin,ymin,xmax,ymax' or 'image,x,y,width,height'. "
    "Without one, a size cannot be told from a corner."
)
_SIZES = (("width", "height"), ("w", "h"))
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
            numbers = msgspec.json.decode(annotation.bbox, type=list[object])
        except msgspec.DecodeError:
            numbers = [bytes(annotation.bbox).decode(errors="replace")]
        size = (image.width, image.height) if image.width and image.height else None
        # LVIS v1 has no file_name, and that of LVIS v0.5 is from another release of COCO.
        url = image.coco_url or ""
        yield BoxEntry(
            image.file_name or url or image_id, where, numbers, "corner_and_size", photo_size=size, alias=url
        )


def read_voc(path: Path) -> Iterator[BoxEntry]:
    """The file's own name says which photo it is for, because `<filename>` may be out of date."""
    try:
        root = ElementTree.parse(path).getroot()
        width, height = (
            float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height")
        )
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        yield BoxEntry(path.name, str(path), fault=f"it is not Pascal VOC XML ({error})")
        return
    size = (width, height) if width and height else None
    for number, item in enumerate(root.iterfind("object"), 1):
        corners = [item.findtext(f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
        yield BoxEntry(path.name, f"{path}, object {number}", corners, "voc", photo_size=size)


def read_yolo(path: Path) -> Iterator[BoxEntry]:
    for number, line in enumerate(read_text(path, errors="replace").splitlines(), 1):
        if fields := line.partition("#")[0].split():
            # A sixth field is a detector's score. More are a polygon or key points, which `BoxEntry` refuses.
            numbers = fields[1:5] if len(fields) == 6 else fields[1:]
            yield BoxEntry(path.name, f"{path}, line {number}", numbers, "centre_and_size", fractions=True)


class _BoxColumns(NamedTuple):
    photo: int
    numbers: list[int]
    layout: BoxLayout


def read_table(path: Path) -> Iterator[BoxEntry]:
    entries = [_entry(path, header, row) for header, row in read_rows(path, _header, _NEEDS)]
    fractions = all(_is_fraction(number) for entry in entries for number in entry.numbers)
    if fractions and any(entry.layout == "corner_and_size" for entry in entries):
        raise OcsodError(
            f"{path} has fractions, where x and y could be a box's corner or, as in YOLO, its centre. "
            "Name the columns cx and cy, or give xmin, ymin, xmax and ymax."
        )
    return (entry._replace(fractions=fractions) for entry in entries)


def _header(names: Sequence[str]) -> _BoxColumns | None:
    photo = find_column(names, PHOTO_NAMES)
    for columns, layout in _LAYOUTS.items():
        if photo is not None and all(names.count(column) == 1 for column in columns):
            return _BoxColumns(photo, [names.index(column) for column in columns], layout)
    return None


def _entry(path: Path, header: _BoxColumns, row: SheetRow) -> BoxEntry:
    numbers = with_decimal_points([row.cells[column] for column in header.numbers], MAX_COORDINATE)
    fault = "the row has more cells than the header" if row.overlong else ""
    return BoxEntry(row.cells[header.photo], f"{path}, line {row.line}", numbers, header.layout, fault=fault)


def _is_fraction(number: object) -> bool:
    """A cell that is not a number fails its own row, and must not decide the unit of the other rows."""
    try:
        return not abs(float(str(number))) > MAX_FRACTION
    except ValueError:
        return True
