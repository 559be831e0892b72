"""Where each photo's annotations lie in a COCO-style file, so that only those of drawn photos are loaded.

They are nearly all of the file. It is parsed once, a piece at a time, and only their offsets are kept.
"""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ocsod.core.files import stamp
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.cocofile import AnnotationRecord, CocoFile, id_text, mapped_file, read_coco_file

T = TypeVar("T")

_PIECE_BYTES = 4 << 20
_OPENING = re.compile(rb'"annotations"\s*:\s*\[\s*(?=\{)')
_BOUNDARY = re.compile(rb"\}\s*(?:,\s*\{|\])")
"""Matches after each annotation, up to the first byte of the next or the end of their list."""
_SEPARATOR = b", \t\r\n"
_MARKER = b'{"id": "the annotations"}'

Offsets = NDArray[np.int64]
ByImage = dict[str, Iterable[AnnotationRecord]]


class _Owner(msgspec.Struct, gc=False):
    image_id: int | float | str | None = None


_OWNERS = msgspec.json.Decoder(list[_Owner])
_RECORDS = msgspec.json.Decoder(list[AnnotationRecord], strict=False)


def index_coco_file(path: Path) -> tuple[CocoFile, ByImage]:
    """The file, with no annotations in it; and its annotations by `image_id`, in the file's order."""
    try:
        file, by_image = _streamed(path)
    except (OSError, ValueError, RecursionError):
        # It is unusual or broken. The plain reader takes the one, and says what is wrong with the other.
        file, loaded = read_coco_file(path), defaultdict(list)
        for annotation in file.annotations or ():
            loaded[id_text(annotation.image_id)].append(annotation)
        by_image = dict(loaded)
    file.annotations = file.annotations and []
    return file, by_image


@dataclass(frozen=True)
class _Index:
    path: Path
    stamp: object
    spans: Offsets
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


class _Stored(msgspec.Struct, gc=False):
    """One image's annotations, which each use reads anew."""

    index: _Index
    first: int
    last: int

    def __iter__(self) -> Iterator[AnnotationRecord]:
        return iter(self.index.read(self.first, self.last))


def _streamed(path: Path) -> tuple[CocoFile, ByImage]:
    """Patterns only propose where annotations begin. Raises `ValueError` unless the parser agrees."""
    stamped = stamp(path)
    with mapped_file(path) as mapped:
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
    index = _Index(path, stamped, np.column_stack((offsets[order], offsets[order + 1])))
    bounds = pairwise([0, *np.bincount(image_of).cumsum().tolist()])
    return content, {id: _Stored(index, *bound) for id, bound in zip(images, bounds, strict=True)}


def _pieces(file: BinaryIO, start: int) -> Iterator[tuple[Offsets, list[_Owner]]]:
    """Some annotations at a time, and where each ends."""
    closed = False
    while not closed:
        file.seek(start)
        piece = file.read(_PIECE_BYTES)
        ends = np.fromiter(map(re.Match.end, _BOUNDARY.finditer(piece)), np.int64) - 1
        closing = np.flatnonzero(np.frombuffer(piece, np.uint8)[ends] == ord("]"))
        if closed := bool(closing.size):
            ends = ends[: closing[0] + 1]
        # Each true boundary is among the matches. So if the counts agree, each match is a true one.
        if not ends.size or len(records := _records(_OWNERS, piece[: ends[-1]])) != ends.size:
            raise ValueError("annotations that hold lists of objects")
        yield start + ends, records
        start += int(ends[-1])


def _records(decoder: msgspec.json.Decoder[list[T]], *texts: bytes) -> list[T]:
    return decoder.decode(b"[%b]" % b",".join(text.rstrip(_SEPARATOR) for text in texts))
