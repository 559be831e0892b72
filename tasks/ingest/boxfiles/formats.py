"""COCO JSON, Pascal VOC XML and YOLO text."""

import json
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.boxfiles.entries import Entry
from ocsod.tasks.ingest.cocofile import id_text, read_coco_file


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


def read_coco(path: Path) -> Iterator[Entry]:
    coco = read_coco_file(path)
    if coco.images is None or coco.annotations is None:
        raise OcsodError(f"{path} is not a COCO file: it needs both 'images' and 'annotations'.")
    try:
        records = [msgspec.json.decode(image, type=_Image, strict=False) for image in coco.images]
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} has a bad record among its images: {error}.") from None
    images = {id_text(image.id): image for image in records}
    if len(images) < len(records):
        raise OcsodError(f"{path} gives two images the same id, so their boxes cannot be told apart.")
    for annotation in coco.annotations:
        image_id = id_text(annotation.image_id)
        where = f"{path}, annotation {annotation.id} of image {image_id}"
        if image_id not in images:
            yield Entry(f"the unlisted image {image_id}", where)
            continue
        image = images[image_id]
        try:
            numbers = msgspec.json.decode(annotation.bbox, type=list[object])
        except msgspec.DecodeError:
            numbers = [bytes(annotation.bbox).decode(errors="replace")]
        size = (image.width, image.height) if image.width and image.height else None
        # LVIS has no file_name in v1, and in v0.5 one from another release of COCO.
        url = image.coco_url or ""
        yield Entry(
            image.file_name or url or image_id, where, numbers, "corner_and_size", photo_size=size, alias=url
        )


def read_voc(path: Path) -> Iterator[Entry]:
    """The file's own name says which photo it is for: `<filename>` goes stale when photos are renamed."""
    try:
        root = ElementTree.parse(path).getroot()
        width, height = (
            float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height")
        )
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        yield Entry(path.name, str(path), fault=f"it is not Pascal VOC XML ({error})")
        return
    size = (width, height) if width and height else None
    for number, item in enumerate(root.iterfind("object"), 1):
        corners = [item.findtext(f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
        yield Entry(path.name, f"{path}, object {number}", corners, "voc", photo_size=size)


def read_yolo(path: Path) -> Iterator[Entry]:
    content = path.read_bytes()
    for number, line in enumerate(content.decode(json.detect_encoding(content), "replace").splitlines(), 1):
        if fields := line.partition("#")[0].split():
            # A sixth field is a detector's score. More are a polygon or key points, which `Entry` refuses.
            numbers = fields[1:5] if len(fields) == 6 else fields[1:]
            yield Entry(path.name, f"{path}, line {number}", numbers, "centre_and_size", fractions=True)
