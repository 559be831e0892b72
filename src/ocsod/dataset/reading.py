"""Read a release straight from its Parquet shards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from ocsod.core.environment import allow_open_files
from ocsod.core.images.files import PackedFile
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Split
from ocsod.schemas.release import FORMAT_VERSION, NO_PAIRS, PAIRS, PSEUDO_LABELS

Row = dict[str, Any]
IMAGE_COLUMNS = "image", "mask"


class OpenShard:
    """A shard that stays readable when a build deletes its file. Threads and forks can share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reporting_damage():
            self._file = pa.OSFile(bytes(path))
            self._metadata = pq.read_metadata(self._file)

    def __reduce__(self) -> tuple[type["OpenShard"], tuple[Path]]:
        return OpenShard, (self._path,)

    def groups(self) -> list["RowGroup"]:
        listed = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [RowGroup(self, at, each.num_rows, each.total_byte_size) for at, each in enumerate(listed)]

    def table(self, group: int, columns: Sequence[str] | None) -> pa.Table:
        with self._reporting_damage():
            return pq.ParquetFile(
                self._file,
                metadata=self._metadata,
                # A dictionary holds a photo's bytes in memory once, however many pairs the photo has.
                read_dictionary=[f"{name}.bytes" for name in IMAGE_COLUMNS],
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


class RowGroup(NamedTuple):
    """The rows of a shard that Parquet stores together."""

    shard: OpenShard
    number: int
    rows: int
    size: int
    """The size in bytes."""

    def read(self, columns: Sequence[str] | None = None) -> list[Row]:
        """`image` and `mask` come as `PackedFile`s, which `read_photo` and `read_mask` take."""
        table = self.shard.table(self.number, columns)
        cells = {
            name: _files(column.combine_chunks()) if name in IMAGE_COLUMNS else column.to_pylist()
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


class Release:
    """A release that `ocsod build` wrote. `path` is its folder, or the workspace that holds it."""

    def __init__(self, path: Path | str, *, missing_ok: bool = False) -> None:
        """With `missing_ok`, a folder that holds no release yet is an empty one."""
        path = Path(path)
        self.folder = path / "release" if (path / "release").is_dir() else path
        card = self.folder / "README.md"
        if not (card.is_file() or missing_ok):
            raise OcsodError(f"{path} holds no release: {card} is missing. `ocsod build` makes one.")
        self.listed = _listed_shards(card) if card.is_file() else {}
        """The shards of each config and split, as the card names them."""
        self._opened: dict[Path, list[RowGroup]] = {}

    @property
    def digest(self) -> str:
        """A digest of the release's content, since each shard is named by its own."""
        return digest(
            sorted({name for splits in self.listed.values() for s in splits.values() for name in s})
        )

    def shards(self, config: str = PAIRS, split: Split | None = None) -> list[Path]:
        """`config` is `PAIRS`, a mode or `PSEUDO_LABELS`. No `split` means all splits."""
        splits = self.listed.get(config, {})
        return [self.folder / name for each in splits if split in (None, each) for name in splits[each]]

    def require(self, config: str = PAIRS, split: Split | None = None) -> None:
        """Refuse a release that has no such rows, and say what it does have."""
        if self.shards(config, split):
            return
        what = {PAIRS: "pairs", PSEUDO_LABELS: "pseudo-labels"}.get(config, f"{config} pairs")
        if others := [name for name, shards in self.listed.get(config, {}).items() if shards]:
            raise OcsodError(
                f"{self.folder} has no {what} in its {split} split, only in {', '.join(others)}."
            )
        advice = (
            "Build from a duts, masks or boxes source, with pseudo_labels.enabled left on"
            if config == PSEUDO_LABELS
            else "Its README.md says why; pairs that await review need `ocsod build --include-unreviewed`"
        )
        raise OcsodError(f"{self.folder} has no {what}. {advice}.")

    def groups(self, config: str = PAIRS, split: Split | None = None) -> list[RowGroup]:
        """List the row groups. Their shards stay open, so a later build cannot take them away."""
        shards = self.shards(config, split)
        if new := [shard for shard in shards if shard not in self._opened]:
            allow_open_files(len(self._opened) + len(new))
            self._opened.update((shard, OpenShard(shard).groups()) for shard in new)
        return [group for shard in shards for group in self._opened[shard]]

    def count(self, config: str = PAIRS, split: Split | None = None) -> int:
        return sum(group.rows for group in self.groups(config, split))

    def rows(
        self, config: str = PAIRS, split: Split | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[Row]:
        """Read one row group at a time. Within a mode, the rows of one photo follow each other."""
        return (row for group in self.groups(config, split) for row in group.read(columns))


def _listed_shards(card: Path) -> dict[str, dict[Split, list[str]]]:
    try:
        header = next(yaml.load_all(card.read_text(encoding="utf-8"), yaml.CSafeLoader))
        if header["ocsod_format"] > FORMAT_VERSION:
            raise OcsodError(f"{card.parent} was written by a newer ocsod. Upgrade ocsod.")
        return {
            config["config_name"]: {
                files["split"]: [_shard_name(name) for name in files["path"] if name != NO_PAIRS]
                for files in config["data_files"]
            }
            for config in header["configs"]
        }
    except (yaml.YAMLError, LookupError, TypeError, ValueError, StopIteration):
        raise OcsodError(f"{card} is not a card that ocsod wrote, so {card.parent} is no release.") from None


def _shard_name(name: str) -> str:
    if Path(name).parent != Path("data"):
        raise ValueError(name)
    return name


def _files(column: pa.StructArray) -> list[PackedFile]:
    contents, names = column.field("bytes"), column.field("path").to_pylist()
    distinct = contents.dictionary.to_pylist()
    return [
        PackedFile(name, distinct[i]) for name, i in zip(names, contents.indices.to_pylist(), strict=True)
    ]
