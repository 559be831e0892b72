"""A shard's row groups, which stay readable when a later build removes the shard."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ocsod.core.images.files import PackedFile
from ocsod.schemas.errors import OcsodError, first_line

Row = dict[str, Any]


class OpenShard:
    """Open for as long as anything refers to it. Threads and forked processes can read it at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reporting_damage():
            self._file = pa.OSFile(bytes(path))
            self._metadata = pq.read_metadata(self._file)

    def __reduce__(self) -> tuple[type["OpenShard"], tuple[Path]]:
        return OpenShard, (self._path,)

    def groups(self) -> list["Group"]:
        listed = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [Group(self, at, each.num_rows, each.total_byte_size) for at, each in enumerate(listed)]

    def table(self, group: int, columns: Sequence[str] | None) -> pa.Table:
        with self._reporting_damage():
            return pq.ParquetFile(
                self._file,
                metadata=self._metadata,
                # As dictionaries, a photo's bytes are in memory once, however many pairs it has.
                read_dictionary=["image.bytes", "mask.bytes"],
                page_checksum_verification=True,
            ).read_row_group(group, columns, use_threads=False)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise OcsodError(
                f"{self._path} is missing or damaged: {first_line(error)}. Copy it again, or delete it and "
                "build again."
            ) from None


class Group(NamedTuple):
    shard: OpenShard
    number: int
    rows: int
    size: int
    """In bytes."""

    def read(self, columns: Sequence[str] | None = None) -> list[Row]:
        """`image` and `mask` come as `PackedFile`s, which `read_photo` and `read_mask` take."""
        table = self.shard.table(self.number, columns)
        cells = {
            name: _files(column.combine_chunks()) if name in ("image", "mask") else column.to_pylist()
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _files(column: pa.StructArray) -> list[PackedFile]:
    contents, names = column.field("bytes"), column.field("path").to_pylist()
    distinct = contents.dictionary.to_pylist()
    return [
        PackedFile(name, distinct[i]) for name, i in zip(names, contents.indices.to_pylist(), strict=True)
    ]
