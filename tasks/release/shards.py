"""A build's shards, which are named by their content before they are written."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, groupby, islice, product, starmap
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec

from ocsod.core.cache import DiskCache
from ocsod.core.concurrency import Workers
from ocsod.core.files import read_records, stamp
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import PackedFile, photo_file, photo_file_size
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import OpenShard, Row, ShardListing
from ocsod.dataset.writing import (
    PHOTO_OVERHEAD,
    SHARD_BYTES,
    released_photo,
    row_groups,
    schema_of,
    write_parquet,
)
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import Mode, in_order
from ocsod.schemas.records import LabelledPhoto, Pair, Photo, Split, Status
from ocsod.schemas.release import (
    FORMAT_VERSION,
    NO_TARGET,
    PSEUDO_LABELS,
    columns_of,
    pair_row,
    pseudo_label_row,
)
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger

STAGE = "Writing the release"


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
        return f"data/{self.config}-{self.split}-{_digest(self.config, self.rows)[:16]}.parquet"

    @cached_property
    def groups(self) -> dict[str, list[ShardRow]]:
        """The rows of each row group, by a digest of them."""
        photos = ((rows, _size(photo)) for photo, rows in groupby(self.rows, attrgetter("photo")))
        return {_digest(self.config, rows): rows for rows, _ in row_groups(photos)}


class StoredGroup(NamedTuple):
    """The place of a row group that a build has written."""

    shard: str
    number: int
    stamp: str
    """A digest of the file's stamp at that time."""


def write_release_shards(
    workspace: Workspace, ledger: Ledger, workers: Workers, progress: Progress
) -> ShardListing:
    """Write each shard that is missing, or that anything has touched since it was written. List them all."""
    release, summary = workspace.release, ledger.note("summary", Summary)
    others = list(_shards_without_pairs(workspace, ledger))
    done, total = 0, summary.released + sum(len(shard.rows) for shard in others)
    files: defaultdict[str, defaultdict[Split, list[str]]] = defaultdict(lambda: defaultdict(list))
    with (
        DiskCache(workspace.cache / "shards.sqlite", str) as stamps,
        DiskCache(workspace.cache / "row-groups.sqlite", StoredGroup) as places,
    ):

        def stamp_of(name: str) -> str:
            return digest(stamp(release / name))

        def outdated() -> Iterator[tuple[Shard, dict[str, StoredGroup]]]:
            nonlocal done
            for shard in chain(_shards_of_pairs(ledger, in_order(row.mode for row in summary.rows)), others):
                files[shard.config][shard.split].append(shard.name)
                if stamps.get(shard.name) == stamp_of(shard.name):
                    progress(STAGE, done := done + len(shard.rows), total)
                else:
                    known = ((key, places.get(key)) for key in shard.groups)
                    yield shard, {key: at for key, at in known if at and at.stamp == stamp_of(at.shard)}

        with closing(workers.map(partial(_written, release), outdated())) as written:
            for name, groups, rows in written:
                (release / name).stat()  # A worker's file has to be visible here, too.
                stamps[name] = now = stamp_of(name)
                for number, key in enumerate(groups):
                    places[key] = StoredGroup(name, number, now)
                progress(STAGE, done := done + rows, total)
    return files


def plan_shards(
    config: str, split: Split, photos: Sequence[Photo], rows: Iterable[ShardRow]
) -> Iterator[Shard]:
    """`photos` are those of the `rows`, and both are in the order of the photos' ids."""
    sized = [(int(photo.id, 16), _size(photo)) for photo in photos]
    by_photo = (of_photo for _, of_photo in groupby(rows, attrgetter("photo")))
    for count in _halved(sized, 0, 16**16):
        yield Shard(config, split, [row for of_photo in islice(by_photo, count) for row in of_photo])


def write_shard(release: Path, shard: Shard, stored: Mapping[str, StoredGroup] | None = None) -> None:
    """The `stored` row groups are copied. That reads no source's photo, and encodes no mask."""
    opened = cache(lambda name: OpenShard(release / name).groups())
    groups = (
        opened(at.shard)[at.number] if stored and (at := stored.get(key)) else _decoded(shard.config, rows)
        for key, rows in shard.groups.items()
    )
    write_parquet(release / shard.name, schema_of(columns_of(shard.config)), groups)


def _written(release: Path, job: tuple[Shard, Mapping[str, StoredGroup]]) -> tuple[str, list[str], int]:
    shard, stored = job
    write_shard(release, shard, stored)
    return shard.name, list(shard.groups), len(shard.rows)


def _digest(config: str, rows: Iterable[ShardRow]) -> str:
    content = hashlib.sha256(msgspec.json.encode((FORMAT_VERSION, [*columns_of(config)])))
    for photo, own in groupby(rows, attrgetter("photo")):
        place = msgspec.json.encode(photo.path)
        content.update(photo.file_name.encode())
        content.update(b"".join(f"{each.status}".encode() + each.record.replace(place, b"") for each in own))
    return content.hexdigest()


def _shards_of_pairs(ledger: Ledger, modes: Sequence[Mode]) -> Iterator[Shard]:
    for mode, split in product(modes, get_args(Split)):
        photos, records = ledger.released(mode, split)
        yield from plan_shards(mode, split, photos, starmap(ShardRow, records))


def _shards_without_pairs(workspace: Workspace, ledger: Ledger) -> Iterator[Shard]:
    for split in get_args(Split):
        rows = [ShardRow(photo, pair, "verified") for photo, pair in ledger.no_targets(split)]
        yield from plan_shards(NO_TARGET, split, [row.photo for row in rows], rows)
    labelled = list(read_records(workspace.pseudo_labels, LabelledPhoto))
    for split in get_args(Split):
        rows = [ShardRow(each.photo, msgspec.json.encode(each)) for each in labelled if each.split == split]
        yield from plan_shards(PSEUDO_LABELS, split, [row.photo for row in rows], rows)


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
