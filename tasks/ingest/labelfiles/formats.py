"""The readers of YOLO text, LabelMe's JSON, the XML of CVAT, Pascal VOC and LabelMe, and COCO's boxes."""

import base64
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec
import numpy as np

from ocsod.core.images.files import MAX_PIXELS, PackedFile, opened_image
from ocsod.core.names import FileName
from ocsod.core.text import as_utf8, read_text
from ocsod.schemas.config.sources import CrowdFlag
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Bitmap
from ocsod.tasks.ingest.cocofile import AnnotationRecord, id_text, read_coco_file
from ocsod.tasks.ingest.labelfiles.entries import Entry, number, stated_size

_DECIMAL_COMMAS = re.compile(r"\s*\d+\s+[-\d]")
_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)


class YoloClasses(NamedTuple):
    names: Mapping[int, str] = {}
    has_key_points: bool = False
    """Whether key points follow each box, where a polygon would have its further corners."""


def read_yolo(path: Path, classes: YoloClasses) -> Iterator[Entry]:
    for index, line in enumerate(read_text(path, errors="replace").splitlines(), 1):
        text = line.partition("#")[0]
        # Between spaces a comma is a decimal mark, and otherwise it separates the fields.
        if fields := text.replace(",", "." if _DECIMAL_COMMAS.match(text) else " ").split():
            class_id, *numbers = fields
            name = classes.names.get(int(value), "") if (value := number(class_id)).is_integer() else ""
            fault, last = "", number(numbers[-1]) if numbers else math.nan
            if len(numbers) == 5 and (last < 0 or (last > 1 and not last.is_integer())):
                fault = "its last number seems to be an angle. Give a rotated box as its four corners"
            elif len(numbers) % 2 and (len(numbers) == 5 or 0 < last < 1):
                numbers.pop()  # This number is a detector's score, or the id of a track.
            is_box = len(numbers) < 6 or classes.has_key_points
            yield Entry(
                path.name,
                f"{path}, line {index}",
                numbers[:4] if is_box else numbers,
                "centre_and_size" if is_box else "polygon",
                fractions=True,
                fault=fault,
                name=name,
                id=str(index),
                category=class_id,
            )


def read_labelme(path: Path) -> Iterator[Entry]:
    """A LabelMe file is for one photo, so a broken file fails only that photo."""
    try:
        content = msgspec.json.decode(as_utf8(path.read_bytes()), type=_LabelMeFile, strict=False)
    except (OSError, ValueError, RecursionError) as error:
        yield Entry(path.name, str(path), fault=f"it is not a file of LabelMe ({error})")
        return
    size = stated_size(content.width, content.height)
    for index, shape in enumerate(content.shapes, 1):
        entry = Entry(path.name, f"{path}, shape {index}", photo_size=size, id=str(index))
        if isinstance(shape, dict):
            yield from _labelme_shape(entry, shape)
        else:
            yield entry._replace(fault="it is not a shape")


class _LabelMeFile(msgspec.Struct, rename={"width": "imageWidth", "height": "imageHeight"}):
    shapes: list[Any]
    width: Any = None
    height: Any = None


def _labelme_shape(entry: Entry, shape: dict[str, Any]) -> Iterator[Entry]:
    label, group, points = shape.get("label"), shape.get("group_id"), shape.get("points")
    entry = entry._replace(
        name="" if label is None else str(label), group="" if group is None else str(group)
    )
    if not isinstance(points, list) or not all(isinstance(each, list) and len(each) == 2 for each in points):
        yield entry._replace(fault="its points are not pairs of numbers")
        return
    numbers = [value for point in points for value in point]
    match shape.get("shape_type") or "polygon":
        case "polygon":
            yield entry._replace(numbers=numbers, layout="polygon")
        case "rectangle" | "rotation" | "oriented_rectangle":
            yield entry._replace(numbers=numbers, layout="points")
        case "circle" if len(numbers) == 4:
            x, y, rim_x, rim_y = map(number, numbers)
            radius = math.dist((x, y), (rim_x, rim_y))
            yield entry._replace(numbers=_ellipse(x, y, radius, radius), layout="polygon")
        case "mask" if len(numbers) == 4:
            x0, y0, x1, y1 = np.floor(list(map(number, numbers))).tolist()
            paint = partial(_from_png, shape.get("mask"))
            yield entry._replace(numbers=(x0, y0, x1 + 1, y1 + 1), paint=paint)
        case "point" | "points" | "line" | "linestrip":
            pass  # These have no area.
        case other:
            yield entry._replace(fault=f"{other!r:.40} with {len(points)} points is not a shape of LabelMe")


def _from_png(text: object) -> Bitmap:
    try:
        content = base64.b64decode(str(text))
    except ValueError:
        raise ItemError("bad_shape", "its mask is not in base64.") from None
    with opened_image(PackedFile("its picture", content), "mask") as image:
        return np.asarray(image.convert("L")) > 0


def _ellipse(x: float, y: float, across: float, down: float, degrees: float = 0) -> list[float]:
    ring = complex(x, y) + (across * _CIRCLE.real + 1j * down * _CIRCLE.imag) * np.exp(
        1j * np.radians(degrees)
    )
    return list(np.column_stack([ring.real, ring.imag]).ravel().tolist())


def read_xml(path: Path) -> Iterator[Entry]:
    """Unless it is CVAT's, the file's name says which photo it is for. `<filename>` may be out of date."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        yield Entry(path.name, str(path), fault=f"it is not Pascal VOC XML ({error})")
        return
    if root.find("track") is not None:
        raise OcsodError(f"{path} is 'CVAT for video'. Export the task as 'CVAT for images'.")
    for image in root.iterfind("image"):
        yield from _cvat_shapes(path, image)
    size = stated_size(root.findtext("size/width"), root.findtext("size/height")) or stated_size(
        root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows")
    )
    for index, item in enumerate(root.iterfind("object"), 1):
        name = (item.findtext("name") or "").strip()
        entry = Entry(path.name, f"{path}, object {index}", photo_size=size, name=name, id=str(index))
        if (item.findtext("deleted") or "").strip() == "1":
            continue
        if points := item.findall("polygon/pt"):
            numbers = [point.findtext(axis) for point in points for axis in "xy"]
            is_box = (item.findtext("type") or "").strip() == "bounding_box"
            yield entry._replace(numbers=numbers, layout="points" if is_box else "polygon")
        else:
            box = "segm/box" if item.find("segm") is not None else "bndbox"
            corners = [item.findtext(f"{box}/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
            rotation = item.findtext("attributes/attribute[name='rotation']/value")
            yield entry._replace(numbers=corners, layout="voc", rotation=rotation)


def _cvat_shapes(path: Path, image: Element) -> Iterator[Entry]:
    photo, size = image.get("name", ""), stated_size(image.get("width"), image.get("height"))
    if subset := image.get("subset"):  # A project's export has a folder for each subset.
        photo = f"{subset}/{photo}"
    for index, shape in enumerate(image, 1):
        group = shape.get("group_id", "").lstrip("0")
        where = f"{path}, shape {index} of {photo}"
        entry = Entry(photo, where, photo_size=size, name=shape.get("label", ""), id=str(index), group=group)
        entry = entry._replace(image_id=image.get("id", ""))
        if shape.get("outside") == "1":
            continue
        if shape.tag == "box":
            corners = [shape.get(key) for key in ("xtl", "ytl", "xbr", "ybr")]
            yield entry._replace(numbers=corners, rotation=shape.get("rotation"))
        elif shape.tag == "polygon":
            yield entry._replace(numbers=shape.get("points", ""), layout="polygon")
        elif shape.tag == "ellipse":
            numbers = (number(shape.get(key, 0)) for key in ("cx", "cy", "rx", "ry", "rotation"))
            yield entry._replace(numbers=_ellipse(*numbers), layout="polygon")
        elif shape.tag == "mask":
            x, y, width, height = (number(shape.get(key)) for key in ("left", "top", "width", "height"))
            paint = partial(_from_runs, shape.get("rle", ""), width, height)
            yield entry._replace(numbers=(x, y, width, height), layout="corner_and_size", paint=paint)


def _from_runs(text: str, width: float, height: float) -> Bitmap:
    """CVAT counts runs along the rows of a mask's box, and begins with the background."""
    with suppress(ValueError):
        runs = [int(run) for run in text.split(",")]
        if min(runs) >= 0 and sum(runs) == width * height <= MAX_PIXELS:
            return np.resize(np.array([False, True]), len(runs)).repeat(runs).reshape(int(height), int(width))
    raise ItemError("bad_shape", f"its runs do not add up to {width:g}x{height:g} pixels.")


class _CocoImageName(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


def read_coco(path: Path, iscrowd: CrowdFlag = "auto") -> Iterator[Entry]:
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
    names = {id: record.name for id, record in coco.named_categories().items()}
    for annotation in coco.annotations:
        image_id, category = id_text(annotation.image_id), id_text(annotation.category_id)
        where = f"{path}, annotation {annotation.id} of image {image_id}"
        if image_id not in images:
            yield Entry(f"the unlisted image {image_id}", where)
            continue
        image = images[image_id]
        # LVIS v1 has no file_name, and that of LVIS v0.5 is from another release of COCO.
        in_url = (image.coco_url or "").rpartition("/")[2]
        name = image.file_name or in_url or image_id
        entry = coco_box(annotation, where)._replace(
            photo=name,
            photo_size=stated_size(image.width, image.height),
            alias="" if FileName.parse(in_url).stem == FileName.parse(name).stem else in_url,
            image_id=image_id,
            name=names.get(category, ""),
            id=id_text(annotation.id),
            category=category,
            crowd=annotation.is_crowd(iscrowd),
        )
        has_shape = re.search(rb"[1-9]", annotation.segmentation)
        yield (
            entry._replace(fault="it has a shape, but an empty box")
            if has_shape and entry.is_empty
            else entry
        )


def coco_box(annotation: AnnotationRecord, where: str) -> Entry:
    numbers: Sequence[object]
    try:
        numbers = msgspec.json.decode(annotation.bbox, type=list[object]) or [0] * 4
    except msgspec.DecodeError:
        numbers = [bytes(annotation.bbox).decode(errors="replace")]
    return Entry("", where, numbers, "corner_and_size", rotation=annotation.cvat_attributes().get("rotation"))
