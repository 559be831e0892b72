"""Write Parquet shards that hold each photo about once, and folders that appear whole or not at all."""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, replacing, sha256_of
from ocsod.core.images.files import PackedFile
from ocsod.core.images.metadata import without_metadata
from ocsod.dataset.reading import IMAGE_COLUMNS, WITHHELD_KEY, Row, RowGroup
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.schemas.release import FORMAT_VERSION

T = TypeVar("T")

SHARD_BYTES = 64 << 20
"""Shards are small, so that a decision on one pair rewrites little."""
GROUP_BYTES = 16 << 20
"""While a row group is written, about five copies of it are in memory."""
GROUP_ROWS = 100
PHOTO_OVERHEAD = 8 << 10
"""The rough size in bytes of a photo's masks and text."""

_KINDS = {
    "string": pa.string(),
    "strings": pa.list_(pa.string()),
    "bool": pa.bool_(),
    "float": pa.float32(),
    "int": pa.int32(),
    "ints": pa.list_(pa.int32()),
    "boxes": pa.list_(pa.list_(pa.int32())),
    "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
}
_FILES = pa.struct({"bytes": pa.dictionary(pa.int32(), pa.binary()), "path": pa.string()})
_PARTIAL = ".ocsod-partial"
_LOCK = ".ocsod-lock"


def schema_of(columns: Mapping[str, tuple[str, str]]) -> pa.Schema:
    """Return the schema that `datasets` would write. Importing that would add a second to every build."""
    kinds = {name: _KINDS[kind] for name, (kind, _) in columns.items()}
    features = {"info": {"features": {name: _feature(kind) for name, kind in kinds.items()}}}
    return pa.schema(kinds, {"huggingface": json.dumps(features), "ocsod_format": str(FORMAT_VERSION)})


def withholding(schema: pa.Schema, columns: Collection[str]) -> pa.Schema:
    """State which columns are null on purpose. They stay, as `datasets` needs one schema for all splits."""
    return schema.with_metadata(schema.metadata | {WITHHELD_KEY: json.dumps(sorted(columns)).encode()})


def released_photo(image_id: str, file: PackedFile) -> PackedFile:
    """Turn a source's file into the value of the `image` column."""
    name, content = without_metadata(file)
    return PackedFile(image_id + Path(name).suffix.lower(), content)


def row_groups(photos: Iterable[tuple[Iterable[T], int]]) -> Iterator[tuple[list[T], int]]:
    """Join the rows and the sizes of single photos into those of row groups."""
    group: list[T] = []
    size = 0
    for rows, of_photo in photos:
        group += rows
        size += of_photo
        if len(group) >= GROUP_ROWS or size >= GROUP_BYTES:
            yield group, size
            group, size = [], 0
    if group:
        yield group, size


def write_parquet(path: Path, schema: pa.Schema, groups: Iterable[Sequence[Row] | RowGroup]) -> None:
    """`image` and `mask` are `PackedFile`s or None. A row group of another shard is copied as it is."""
    # A row group's dictionary stores a repeated value once, for as long as it fits the dictionary's page.
    # The writer is handed such dictionaries, but the file does not say so, and readers get plain bytes.
    handed = pa.schema(each.with_type(_FILES) if each.name in IMAGE_COLUMNS else each for each in schema)
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(
            scratch,
            handed,
            store_schema=False,
            dictionary_pagesize_limit=1 << 30,
            compression={"mask.bytes": "zstd", **dict.fromkeys(schema.names, "zstd")},
            write_statistics=["id", "image_id"],
            write_page_checksum=True,
        ) as writer,
    ):
        writer.add_key_value_metadata(schema.metadata)
        for group in groups:
            if isinstance(group, RowGroup):
                writer.write_table(group.shard.table(group.number, None))
            else:
                columns = [_column([row.get(each.name) for row in group], each.type) for each in handed]
                writer.write_table(pa.Table.from_arrays(columns, schema=handed))


def write_shards(
    folder: Path, config: str, split: Split, schema: pa.Schema, rows: Iterable[Row]
) -> list[str]:
    """Write the rows in their order, and return the shards' paths in `folder`. Each is named by its bytes."""
    names = []
    groups = row_groups(_sized(list(of_photo)) for _, of_photo in groupby(rows, itemgetter("image_id")))
    for first in groups:
        write_parquet(path := folder / "data/new", schema, _one_shard(chain([first], groups)))
        names.append(f"data/{config}-{split}-{sha256_of(path)[:16]}.parquet")
        path.rename(folder / names[-1])
    return names


@contextmanager
def staging(out: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `out` at the end, with the one named `last` after all.

    It lies inside `out`, which may be a disk of its own.
    """
    partial = out / _PARTIAL
    require_empty(out)
    with writing_in(out), exclusively(out / _LOCK, f"Another command is writing {out}. Let it finish."):
        try:
            require_empty(out)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            yield partial
            for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == last):
                entry.rename(out / entry.name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            (out / _LOCK).unlink(missing_ok=True)


def require_empty(out: Path) -> None:
    if out.is_file() or any(out.glob("[!.]*")):
        raise OcsodError(f"{out} is not an empty folder. Name a new one with --out.")


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if kind == _KINDS["image"]:
        return {"_type": "Image"}
    if pa.types.is_list(kind):
        return {"feature": _feature(kind.value_type), "_type": "List"}
    return {"dtype": "float32" if kind == pa.float32() else str(kind), "_type": "Value"}


def _column(cells: list[Any], kind: pa.DataType) -> pa.Array:
    """A photo is in memory once, however many rows have it."""
    if kind != _FILES:
        return pa.array(cells, kind)
    places: dict[bytes, int] = {}
    indices = pa.array([file and places.setdefault(file.content, len(places)) for file in cells], pa.int32())
    contents = pa.DictionaryArray.from_arrays(indices, pa.array(places.keys(), pa.binary()))
    names = pa.array([file and file.name for file in cells], pa.string())
    return pa.StructArray.from_arrays([contents, names], fields=list(_FILES), mask=names.is_null())


def _sized(of_photo: list[Row]) -> tuple[list[Row], int]:
    photo = of_photo[0]["image"]
    return of_photo, PHOTO_OVERHEAD + (len(photo.content) if photo else 0)


def _one_shard(groups: Iterable[tuple[list[Row], int]]) -> Iterator[list[Row]]:
    total = 0
    for rows, size in groups:
        yield rows
        if (total := total + size) >= SHARD_BYTES:
            return
