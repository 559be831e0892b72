"""Parsing and indexing a COCO-style annotation file. LVIS, PACO and EgoObjects are dialects of this format.

Annotations are nearly all of such a file, and a build needs only those of the sampled photos. So the index
parses the file once, a piece at a time, and keeps only the offset of each annotation.
"""

import mmap
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ocsod.core.files import stamp
from ocsod.core.text import as_utf8
from ocsod.schemas.config.sources import CrowdFlag
from ocsod.schemas.errors import OcsodError

T = TypeVar("T")

MAX_FILE_BYTES = 8 << 30

_PIECE_BYTES = 4 << 20
_OPENING = re.compile(rb'"annotations"\s*:\s*\[\s*(?=\{)')
_BOUNDARY = re.compile(rb"\}\s*(?:,\s*\{|\])")
"""This matches after each annotation, up to the first byte of the next or the end of their list."""
_SEPARATOR = b", \t\r\n"
_MARKER = b'{"id": "the annotations"}'

_Offsets = NDArray[np.int64]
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
    flickr_url: Any = None
    license: Id | None = None
    group_id: Id | None = None
    not_exhaustive_category_ids: tuple[Id, ...] | None = None


class AnnotationRecord(msgspec.Struct, gc=False):
    """The fields accept any value, so that a wrong value fails one annotation and not the whole file."""

    id: Any = None
    image_id: Any = None
    category_id: Any = None
    iscrowd: Any = 0
    obj_ann_id: Any = None
    instance_id: Any = None
    segmentation: msgspec.Raw = _NULL
    bbox: msgspec.Raw = _NULL
    attributes: msgspec.Raw = _NULL
    category_freeform: Any = None

    def cvat_attributes(self) -> dict[str, object]:
        try:
            return msgspec.json.decode(self.attributes, type=dict[str, object])
        except msgspec.DecodeError:
            return {}

    def is_crowd(self, meaning: CrowdFlag) -> bool:
        """CVAT sets `iscrowd` on every painted mask. It also gives each shape the attribute `occluded`."""
        if self.iscrowd not in (1, "1"):
            return False
        return meaning == "crowd" or (meaning == "auto" and "occluded" not in self.cvat_attributes())


AnnotationsByImage = dict[str, "list[AnnotationRecord] | _IndexedAnnotations"]


class CategoryRecord(msgspec.Struct):
    id: Id | None = None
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

    def named_categories(self) -> dict[str, CategoryRecord]:
        """VIA gives every category the id null, which names an annotation only if there is one category."""
        records = [record for record in self.cat_det_cats or self.categories if record.name.strip()]
        return {id_text(each.id): each for each in records if each.id is not None or len(records) == 1}


def _mapped_file(path: Path) -> mmap.mmap:
    """Map the file into memory. Unlike a copy, its pages can be dropped whenever memory is short."""
    with path.open("rb") as file:
        if not (size := path.stat().st_size):
            raise OcsodError(f"{path} is empty. Get or export it again.")
        if size > MAX_FILE_BYTES:
            raise OcsodError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_coco_file(path: Path) -> CocoFile:
    try:
        return _decoded(as_utf8(_mapped_file(path)))
    except OSError as error:
        raise OcsodError(f"Cannot read {path}: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        is_list = "Expected `object`, got `array`" in str(error) and " - at " not in str(error)
        advice = " If it is Label Studio's or CreateML's own JSON, export it as COCO." if is_list else ""
        raise OcsodError(f"{path} is not a COCO-style annotation file: {error}.{advice}") from None
    except (ValueError, RecursionError) as error:
        raise OcsodError(f"{path} is not valid JSON in UTF-8: {error}. Get or export it again.") from None


def _decoded(text: memoryview) -> CocoFile:
    try:
        return msgspec.json.decode(text, type=CocoFile, strict=False)
    except msgspec.DecodeError as error:
        # Python writes NaN into JSON. As null, it fails only the annotation that holds it.
        if "invalid" not in str(error) or not _NOT_A_NUMBER.search(text):
            raise
        return msgspec.json.decode(_NOT_A_NUMBER.sub(b"null", text), type=CocoFile, strict=False)


def id_text(value: object) -> str:
    """Files mix 7, 7.0 and "7" for one id."""
    return str(value).removesuffix(".0")


class _ImageReference(msgspec.Struct, gc=False):
    image_id: int | float | str | None = None


_IMAGE_REFERENCES = msgspec.json.Decoder(list[_ImageReference])
_RECORDS = msgspec.json.Decoder(list[AnnotationRecord], strict=False)


def index_coco_file(path: Path) -> tuple[CocoFile, AnnotationsByImage]:
    """Return the file without its annotations, and the annotations by `image_id` in the file's order."""
    try:
        file, by_image = _index_in_pieces(path)
    except (OSError, ValueError, RecursionError):
        # The plain reader can read an unusual file, and says what is wrong with a broken one.
        file, loaded = read_coco_file(path), defaultdict(list)
        for annotation in file.annotations or ():
            loaded[id_text(annotation.image_id)].append(annotation)
        by_image = dict(loaded)
    file.annotations = file.annotations and []
    return file, by_image


@dataclass(frozen=True)
class _AnnotationIndex:
    path: Path
    stamp: object
    spans: _Offsets
    """The first byte and the end of each annotation, with those of one image side by side."""

    def read(self, first: int, last: int) -> list[AnnotationRecord]:
        if stamp(self.path) != self.stamp:
            raise OcsodError(f"{self.path} has changed since the build began. Run the build again.")
        texts = []
        try:
            with self.path.open("rb") as file:
                for start, end in self.spans[first:last].tolist():
                    file.seek(start)
                    texts.append(file.read(end - start))
            return _records(_RECORDS, *texts)
        except (OSError, ValueError, RecursionError) as error:
            raise OcsodError(f"Cannot read annotations from {self.path}: {error}.") from None


class _IndexedAnnotations(msgspec.Struct, gc=False):
    """The annotations of one image. Each iteration reads them from the file again."""

    index: _AnnotationIndex
    first: int
    last: int

    def __len__(self) -> int:
        return self.last - self.first

    def __iter__(self) -> Iterator[AnnotationRecord]:
        return iter(self.index.read(self.first, self.last))


def _index_in_pieces(path: Path) -> tuple[CocoFile, AnnotationsByImage]:
    """Find where each annotation begins with a pattern. Raise `ValueError` unless the parser agrees."""
    stamped = stamp(path)
    with _mapped_file(path) as mapped:
        if not (opening := _OPENING.search(mapped)):
            raise ValueError("no list of annotations")
        head = mapped[: opening.end()]
    numbers: dict[object, int] = defaultdict(count().__next__)
    starts, owners = [np.array([len(head)])], []
    with path.open("rb") as file:
        for ends, records in _pieces(file, len(head)):
            starts.append(ends)
            owners.append(
                np.fromiter(map(numbers.__getitem__, map(attrgetter("image_id"), records)), np.int32)
            )
        file.seek(starts[-1][-1])
        rest = head.removeprefix(BOM_UTF8) + _MARKER + file.read()
    content = msgspec.json.decode(rest, type=CocoFile, strict=False)
    if content.annotations != _records(_RECORDS, _MARKER):
        raise ValueError("another list of annotations")

    images: dict[str, int] = defaultdict(count().__next__)
    image_of = np.array([images[id_text(id)] for id in numbers], np.int32)[np.concatenate(owners)]
    offsets, order = np.concatenate(starts), np.argsort(image_of, kind="stable")
    index = _AnnotationIndex(path, stamped, np.column_stack((offsets[order], offsets[order + 1])))
    bounds = pairwise([0, *np.bincount(image_of).cumsum().tolist()])
    return content, {id: _IndexedAnnotations(index, *bound) for id, bound in zip(images, bounds, strict=True)}


def _pieces(file: BinaryIO, start: int) -> Iterator[tuple[_Offsets, list[_ImageReference]]]:
    """Yield some annotations at a time, with the offset at which each one ends."""
    closed = False
    while not closed:
        file.seek(start)
        piece = file.read(_PIECE_BYTES)
        ends = np.fromiter(map(re.Match.end, _BOUNDARY.finditer(piece)), np.int64) - 1
        closing = np.flatnonzero(np.frombuffer(piece, np.uint8)[ends] == ord("]"))
        if closed := bool(closing.size):
            ends = ends[: closing[0] + 1]
        # Each true boundary is among the matches. So if the counts agree, each match is a true one.
        if not ends.size or len(records := _records(_IMAGE_REFERENCES, piece[: ends[-1]])) != ends.size:
            raise ValueError("annotations that hold lists of objects")
        yield start + ends, records
        start += int(ends[-1])


def _records(decoder: msgspec.json.Decoder[list[T]], *texts: bytes) -> list[T]:
    return decoder.decode(b"[%b]" % b",".join(text.rstrip(_SEPARATOR) for text in texts))
