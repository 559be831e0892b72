"""A build's shards, which are named by their content before they are written."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec

from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import PackedFile, photo_file, photo_file_size
from ocsod.dataset.reading import Row
from ocsod.dataset.writing import (
    PHOTO_OVERHEAD,
    SHARD_BYTES,
    released_photo,
    row_groups,
    schema_of,
    write_parquet,
)
from ocsod.schemas.records import LabelledPhoto, Pair, Photo, Split, Status
from ocsod.schemas.release import (
    FORMAT_VERSION,
    PSEUDO_LABELS,
    columns_of,
    pair_row,
    pseudo_label_row,
)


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
        content = hashlib.sha256(msgspec.json.encode((FORMAT_VERSION, [*columns_of(self.config)])))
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
    photos = ((rows, _size(photo)) for photo, rows in groupby(shard.rows, attrgetter("photo")))
    groups = (_decoded(shard.config, group) for group, _ in row_groups(photos))
    write_parquet(release / shard.name, schema_of(columns_of(shard.config)), groups)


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


def _size(photo: Photo) -> int:
    if photo.path.lower().endswith(".avif"):  # The shard holds it as a PNG, which is far larger.
        return 2 * photo.width * photo.height + PHOTO_OVERHEAD
    return photo_file_size(photo) + PHOTO_OVERHEAD


def _row(config: str, row: ShardRow) -> Row:
    if config == PSEUDO_LABELS:
        return pseudo_label_row(msgspec.json.decode(row.record, type=LabelledPhoto))
    return pair_row(msgspec.json.decode(row.record, type=Pair), row.status)


def _decoded(config: str, group: Iterable[ShardRow]) -> list[Row]:
    photo_cell = cache(lambda photo: released_photo(photo.id, photo_file(photo)))
    mask_cell = cache(lambda mask: PackedFile(f"{mask.digest}.png", png_bytes(mask.bitmap())))
    rows = (_row(config, row) for row in group)
    return [row | {"image": photo_cell(row["image"]), "mask": mask_cell(row["mask"])} for row in rows]
