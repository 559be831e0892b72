"""Parsing a COCO-style annotation file, of which LVIS, PACO and EgoObjects are dialects."""

import json
import mmap
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ocsod.schemas.errors import OcsodError

MAX_FILE_BYTES = 8 << 30

Id = int | str
_Side = Annotated[int, msgspec.Meta(ge=1, le=50_000)]
_NULL = msgspec.Raw(b"null")
_NOT_A_NUMBER = re.compile(rb"(?<=[\s,:\[])(?:NaN|-?Infinity)(?=\s*[,\]}])")


class ImageRecord(msgspec.Struct, gc=False):
    id: Id
    width: _Side
    height: _Side
    file_name: str | None = None
    coco_url: str | None = None
    url: str | None = None
    license: Id | None = None
    group_id: Id | None = None
    not_exhaustive_category_ids: tuple[Id, ...] | None = None


class AnnotationRecord(msgspec.Struct, gc=False):
    """Any value is let in, so that a wrong one costs its annotation and not the file."""

    id: Any = None
    image_id: Any = None
    category_id: Any = None
    iscrowd: Any = 0
    obj_ann_id: Any = None
    instance_id: Any = None
    segmentation: msgspec.Raw = _NULL
    bbox: msgspec.Raw = _NULL


class CategoryRecord(msgspec.Struct):
    id: Id
    name: str = ""
    synonyms: list[str] | None = None


class LicenseRecord(msgspec.Struct):
    id: Id | None = None
    name: str | None = None
    url: str | None = None


class CocoFile(msgspec.Struct):
    """Image records and shapes stay as slices of the file, to be decoded one by one."""

    images: list[msgspec.Raw] | None = None
    annotations: list[AnnotationRecord] | None = None
    categories: list[CategoryRecord] = []
    cat_det_cats: list[CategoryRecord] = []
    licenses: list[LicenseRecord | str] | LicenseRecord | str | None = None


def mapped_file(path: Path) -> mmap.mmap:
    """Not a copy: the system can drop its pages whenever memory is short."""
    with path.open("rb") as file:
        if not (size := path.stat().st_size):
            raise OcsodError(f"{path} is empty. Get or export it again.")
        if size > MAX_FILE_BYTES:
            raise OcsodError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_coco_file(path: Path) -> CocoFile:
    try:
        mapped = mapped_file(path)
        encoding = json.detect_encoding(mapped[:4])
        return _decoded(memoryview(mapped if encoding == "utf-8" else str(mapped, encoding).encode()))
    except OSError as error:
        raise OcsodError(f"Cannot read {path}: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        raise OcsodError(f"{path} is not a COCO-style annotation file: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise OcsodError(f"{path} is not valid JSON in UTF-8: {error}. Get or export it again.") from None


def _decoded(text: memoryview) -> CocoFile:
    try:
        return msgspec.json.decode(text, type=CocoFile, strict=False)
    except msgspec.DecodeError as error:
        # Python writes NaN into JSON. As null, it costs only the annotation that holds it.
        if "invalid" not in str(error) or not _NOT_A_NUMBER.search(text):
            raise
        return msgspec.json.decode(_NOT_A_NUMBER.sub(b"null", text), type=CocoFile, strict=False)


def id_text(value: object) -> str:
    """Files mix 7, 7.0 and "7" for one id."""
    return str(value).removesuffix(".0")
