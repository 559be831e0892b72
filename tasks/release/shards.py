"""Parquet shards that are named by their content and hold each photo about once."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import photo_file, photo_file_size
from ocsod.core.images.metadata import without_metadata
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import LabelledPhoto, Pair, Photo, Split, Status
from ocsod.schemas.release import (
    FORMAT_VERSION,
    PAIR_COLUMNS,
    PSEUDO_LABEL_COLUMNS,
    PSEUDO_LABELS,
    pair_row,
    pseudo_label_row,
)

SHARD_BYTES = 64 << 20
"""Shards are small, so that a decision on one pair rewrites little."""
GROUP_BYTES = 32 << 20
GROUP_ROWS = 100
_ROW_OVERHEAD = 8 << 10
"""The rough size in bytes of a photo's masks and text."""


class ShardRow(NamedTuple):
    """One row of a shard, which is decoded only if that shard has to be written."""

    photo: Photo
    record: bytes
    """A `Pair` or a `LabelledPhoto`, as JSON."""
    status: Status | None = None


@dataclass(frozen=True)
class Shard:
    config: str
    split: Split
    rows: Sequence[ShardRow]

    @cached_property
    def name(self) -> str:
        """The shard's path in the release. It depends on the photos' ids and names, not on their folders."""
        content = hashlib.sha256(msgspec.json.encode((FORMAT_VERSION, [*PAIR_COLUMNS])))
        for photo, rows in groupby(self.rows, attrgetter("photo")):
            place = msgspec.json.encode(photo.path)
            content.update(photo.file_name.encode())
            content.update(
                b"".join(f"{each.status}".encode() + each.record.replace(place, b"") for each in rows)
            )
        return f"data/{self.config}-{self.split}-{content.hexdigest()[:16]}.parquet"


def plan_shards(
    config: str, split: Split, photos: Sequence[Photo], rows: Iterable[ShardRow]
) -> Iterator[Shard]:
    """`photos` are those of the `rows`, and both are in the order of the photos' ids."""
    sized = [(int(photo.id, 16), _size(photo)) for photo in photos]
    by_photo = (of_photo for _, of_photo in groupby(rows, attrgetter("photo")))
    for count in _halved(sized, 0, 16**16):
        yield Shard(config, split, [row for of_photo in islice(by_photo, count) for row in of_photo])


def write_shard(release: Path, shard: Shard) -> None:
    columns = PSEUDO_LABEL_COLUMNS if shard.config == PSEUDO_LABELS else PAIR_COLUMNS
    schema = _schema(columns)
    # A row group's dictionary stores a repeated value once, for as long as it fits the dictionary's page.
    with (
        replacing(release / shard.name) as scratch,
        pq.ParquetWriter(
            scratch,
            schema,
            dictionary_pagesize_limit=1 << 30,
            compression={"mask.bytes": "zstd", **dict.fromkeys(columns, "zstd")},
            write_statistics=["id", "image_id"],
            write_page_checksum=True,
        ) as writer,
    ):
        for group in _row_groups(shard.rows):
            photo, mask = cache(_photo_cell), cache(_mask_cell)
            decoded = (_row(shard.config, row) for row in group)
            cells = [row | {"image": photo(row["image"]), "mask": mask(row["mask"])} for row in decoded]
            writer.write_table(pa.Table.from_pylist(cells, schema))


def _halved(sized: Sequence[tuple[int, int]], low: int, high: int) -> Iterator[int]:
    """Yield the number of photos in each shard.

    Ids are hashes, and their range is halved until each part fits. So a photo that comes or goes moves no
    other into another shard.
    """
    if len(sized) > 1 and sum(size for _, size in sized) > SHARD_BYTES:
        middle = (low + high) // 2
        cut = bisect_left(sized, (middle, 0))
        yield from _halved(sized[:cut], low, middle)
        yield from _halved(sized[cut:], middle, high)
    elif sized:
        yield len(sized)


def _row_groups(rows: Iterable[ShardRow]) -> Iterator[list[ShardRow]]:
    """Cut the rows into groups, and keep each photo's rows together."""
    group: list[ShardRow] = []
    size = 0
    for photo, of_photo in groupby(rows, attrgetter("photo")):
        group += of_photo
        size += _size(photo)
        if len(group) >= GROUP_ROWS or size >= GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _size(photo: Photo) -> int:
    if photo.path.lower().endswith(".avif"):  # The shard holds it as a PNG, which is far larger.
        return 2 * photo.width * photo.height + _ROW_OVERHEAD
    return photo_file_size(photo) + _ROW_OVERHEAD


def _row(config: str, row: ShardRow) -> dict[str, Any]:
    if config == PSEUDO_LABELS:
        return pseudo_label_row(msgspec.json.decode(row.record, type=LabelledPhoto))
    return pair_row(msgspec.json.decode(row.record, type=Pair), row.status)


def _photo_cell(photo: Photo) -> dict[str, Any]:
    name, content = without_metadata(photo_file(photo))
    return {"bytes": content, "path": photo.id + Path(name).suffix.lower()}


def _mask_cell(mask: Mask) -> dict[str, Any]:
    return {"bytes": png_bytes(mask.bitmap()), "path": f"{mask.digest}.png"}


def _schema(columns: Mapping[str, tuple[str, str]]) -> pa.Schema:
    from datasets import Features, Image, List, Value

    kinds = {
        "string": Value("string"),
        "strings": List(Value("string")),
        "bool": Value("bool"),
        "float": Value("float32"),
        "ints": List(Value("int32")),
        "boxes": List(List(Value("int32"))),
        "image": Image(),
    }
    schema = Features({name: kinds[kind] for name, (kind, _) in columns.items()}).arrow_schema
    return schema.with_metadata(schema.metadata | {b"ocsod_format": str(FORMAT_VERSION).encode()})
