"""Reading pairs, photo by photo, from a release, a ReasonSeg folder or Parquet files."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, get_args

import cv2
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ocsod.core.images.files import ImageFile, PackedFile, read_size
from ocsod.core.images.masks import MaskReader, read_mask
from ocsod.core.names import StemFolder
from ocsod.core.text import listed, read_text
from ocsod.dataset.reading import Release, Row
from ocsod.evaluate.pairs.layout import is_release, of_split, parquet_files, reasonseg_folders
from ocsod.evaluate.pairs.records import PairSet, PhotoPairs, TrueMask, TruePair
from ocsod.metrics.mask_scores import TRUTH_THRESHOLD
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import photo_id
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split
from ocsod.schemas.release import NO_TARGET, PAIRS

_PHOTO = itemgetter("image_id")
_TEXT_COLUMNS = "id", "instruction", "mode", "source", "text", "object_name", "target_id"
_NEEDED = "image", "mask", "instruction"
_PolygonCoordinate = Annotated[float, msgspec.Meta(ge=-100_000, le=100_000)]


def open_pairs(
    path: Path,
    split: Split | None,
    modes: Sequence[Mode] = (),
    limit: int | None = None,
    foreground: str = "auto",
) -> PairSet:
    """No `split` means all splits. `limit` takes the photos with the lowest ids, which is a random sample."""
    folders, files = ([], []) if is_release(path) else (reasonseg_folders(path), parquet_files(path))
    if not (folders or files):
        return ReleasePairs(Release(path), split, modes, limit)
    if modes:
        raise OcsodError(f"--mode chooses pairs of a release, and {path} is not a release.")
    if folders:
        return ReasonSegPairs(of_split(path, folders, split), limit)
    return ParquetPairs(of_split(path, files, split), limit, foreground)


@dataclass(frozen=True)
class ReleasePairs:
    release: Release
    split: Split | None
    modes: Sequence[Mode] = ()
    limit: int | None = None

    def __post_init__(self) -> None:
        for mode in self.modes:
            self.release.require_mode(mode, self.split)
        self.release.require(PAIRS, self.split)

    def photos(self, *, pictures: bool = False) -> Iterator[PhotoPairs]:
        columns = [*_TEXT_COLUMNS, "image_id", "mask", *(["image"] if pictures else [])]
        splits = [self.split] if self.split else get_args(Split)
        return islice((photo for split in splits for photo in self._photos(split, columns)), self.limit)

    def _photos(self, split: Split, columns: Sequence[str]) -> Iterator[PhotoPairs]:
        modes = [mode for mode in self.release.modes if not self.modes or mode in self.modes]
        no_target = (row | {NO_TARGET: True} for row in self.release.rows(NO_TARGET, split, columns))
        # Each config has its own shards, and lists its photos in the order of their ids.
        merged = heapq.merge(
            *(self.release.rows(mode, split, columns) for mode in modes), no_target, key=_PHOTO
        )
        for id, group in groupby((row for row in merged if row["mode"] in modes), _PHOTO):
            rows = list(group)
            truths = {row["mask"]: cache(partial(_released_truth, row["mask"])) for row in rows}
            pairs = [
                TruePair(
                    truth=truths[row["mask"]],
                    no_target=NO_TARGET in row,
                    **{key: row[key] for key in _TEXT_COLUMNS},
                )
                for row in rows
            ]
            if not pairs[0].no_target:
                yield PhotoPairs(id, rows[0].get("image"), pairs)


def _released_truth(file: PackedFile) -> TrueMask:
    return TrueMask(Mask.from_bitmap(read_mask(file)))


class _Polygon(msgspec.Struct):
    label: str
    points: list[tuple[_PolygonCoordinate, _PolygonCoordinate]]


class _ReasonSegFile(msgspec.Struct):
    text: Annotated[list[str], msgspec.Meta(min_length=1)]
    shapes: list[_Polygon]


class ReasonSegPairs:
    """Each photo has a JSON file beside it. As in LISA's validation, its first text is the instruction."""

    def __init__(self, folders: Sequence[Path], limit: int | None) -> None:
        # One photo with several masks is stored once for each, so the bytes tell which files belong together.
        files: defaultdict[str, list[Path]] = defaultdict(list)
        for photo in (path for folder in folders for path in StemFolder(folder).paths):
            files[photo_id(photo.read_bytes())].append(photo)
        _refuse_repeated((photo.stem for each in files.values() for photo in each), folders[0].parent)
        self._files = sorted(files.items())[:limit]

    def photos(self, *, pictures: bool = False) -> Iterator[PhotoPairs]:
        return (PhotoPairs(id, files[0], list(map(_reasonseg_pair, files))) for id, files in self._files)


def _reasonseg_pair(photo: Path) -> TruePair:
    path = photo.with_suffix(".json")
    try:
        # Some of ReasonSeg's own files are not UTF-8.
        content = msgspec.json.decode(read_text(path, errors="replace"), type=_ReasonSegFile, strict=False)
    except (OSError, msgspec.DecodeError) as error:
        raise OcsodError(f"{photo} needs {path.name} beside it, with `text` and `shapes`: {error}.") from None
    return TruePair(photo.stem, content.text[0], cache(partial(_painted, photo, content.shapes)))


def _painted(photo: Path, shapes: Sequence[_Polygon]) -> TrueMask:
    """Paint the polygons as LISA does: each with its edge, and the smaller ones over the larger."""
    width, height = read_size(photo, "photo")

    def filled(shape: _Polygon) -> Mask:
        pixels, ring = np.zeros((height, width), np.uint8), [np.array(shape.points, np.int32)]
        cv2.fillPoly(cv2.polylines(pixels, ring, True, (1,)), ring, (1,))
        return Mask.from_bitmap(pixels.view(np.bool_))

    parts = [
        (filled(each), each.label.lower()) for each in shapes if each.points and each.label.lower() != "flag"
    ]
    labels = np.zeros((height, width), np.uint8)
    for mask, label in sorted(parts, key=lambda part: -part[0].area):
        labels[mask.bitmap()] = 255 if "ignore" in label else 1
    return TrueMask(Mask.from_bitmap(labels == 1), Mask.from_bitmap(labels == 255))


class ParquetPairs:
    """Rows with `image`, `mask` and `instruction`. A pair's id is its `id`, or else its row's number."""

    def __init__(self, files: Sequence[Path], limit: int | None, foreground: str) -> None:
        self._files = files
        rows: defaultdict[str, list[tuple[str, str, PackedFile]]] = defaultdict(list)
        self._sizes: dict[str, tuple[int, int]] = {}
        self._first_rows: dict[int, str] = {}
        for number, (file, row) in enumerate(self._rows(("id", *_NEEDED))):
            id = str(row.get("id", number))
            if not isinstance(row["instruction"], str):
                raise OcsodError(f"The `instruction` of pair {listed([id])} in {file} is not one text.")
            image, mask = (_picture(file, id, column, row[column]) for column in ("image", "mask"))
            if (photo := photo_id(image.content)) not in rows:
                self._sizes[photo], self._first_rows[number] = read_size(image, "photo"), photo
            rows[photo].append((id, row["instruction"], mask))
        if not rows:
            raise OcsodError(f"{files[0]} has no rows.")
        _refuse_repeated((id for each in rows.values() for id, _, _ in each), files[0])
        self._reader = MaskReader.for_folder(
            [mask for each in rows.values() for *_, mask in each], foreground
        )
        self._pairs = {photo: rows[photo] for photo in sorted(rows)[:limit]}

    def photos(self, *, pictures: bool = False) -> Iterator[PhotoPairs]:
        found: Iterable[tuple[str, ImageFile | None]] = (
            self._pictures() if pictures else dict.fromkeys(self._pairs).items()
        )
        for photo, file in found:
            read: Callable[[PackedFile], TrueMask] = partial(self._truth, self._sizes[photo])
            pairs = [TruePair(id, text, cache(partial(read, mask))) for id, text, mask in self._pairs[photo]]
            yield PhotoPairs(photo, file, pairs)

    def _pictures(self) -> Iterator[tuple[str, PackedFile]]:
        for number, (file, row) in enumerate(self._rows(["image"])):
            if (photo := self._first_rows.get(number, "")) in self._pairs:
                yield photo, _picture(file, self._pairs[photo][0][0], "image", row["image"])

    def _truth(self, size: tuple[int, int], file: PackedFile) -> TrueMask:
        mask = Mask.from_bitmap(self._reader.read(file, TRUTH_THRESHOLD))
        if (mask.width, mask.height) != size:
            raise OcsodError(
                f"{file} has {mask.width}x{mask.height} pixels, but its photo has {size[0]}x{size[1]}."
            )
        return TrueMask(mask)

    def _rows(self, columns: Sequence[str]) -> Iterator[tuple[Path, Row]]:
        for file in self._files:
            try:
                with pq.ParquetFile(file) as table:
                    names = {name.casefold(): name for name in table.schema_arrow.names}
                    if missing := [name for name in _NEEDED if name not in names]:
                        raise OcsodError(
                            f"{file} lacks the column {listed(missing)}. It has {listed([*names.values()])}."
                        )
                    for batch in table.iter_batches(
                        16, columns=[names[each] for each in columns if each in names]
                    ):
                        for row in batch.to_pylist():
                            yield file, {name.casefold(): value for name, value in row.items()}
            except (OSError, pa.ArrowException) as error:
                raise OcsodError(f"Cannot read {file} as Parquet: {first_line(error)}") from None


def _picture(file: Path, id: str, column: str, cell: Any) -> PackedFile:
    """A cell holds an image file's bytes, bare or as `datasets` stores them."""
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    if not isinstance(content, bytes):
        raise OcsodError(
            f"The `{column}` of pair {listed([id])} in {file} does not hold an image file's bytes. "
            "Paths and arrays are not read. Give the column the `Image` type of `datasets`, and embed the "
            "images."
        )
    return PackedFile(f"{file}/{column} of pair {id}", content)


def _refuse_repeated(ids: Iterable[str], where: Path) -> None:
    if repeated := [id for id, count in Counter(map(str.casefold, ids)).items() if count > 1]:
        raise OcsodError(
            f"Several pairs in {where} are named {listed(repeated)}, so they would share a prediction."
        )
