"""A published release, read straight from its shards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from schemas.errors import OcsodError, first_line
from schemas.hashing import digest
from schemas.records import Split
from schemas.release import FORMAT_VERSION, NO_PAIRS, PAIRS, PSEUDO_LABELS
from tasks.imaging.files import PackedFile

Row = dict[str, Any]


@dataclass(frozen=True)
class Release:
    folder: Path
    listed: dict[str, dict[Split, list[str]]]
    """The shards of each config and split, as the card names them."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """`path` is a release, or the workspace that holds one."""
        folder = path / "release" if (path / "release").is_dir() else path
        card = folder / "README.md"
        if not card.is_file():
            raise OcsodError(f"{path} holds no release: {card} is missing. `ocsod build` makes one.")
        try:
            header = next(yaml.load_all(card.read_text(encoding="utf-8"), yaml.CSafeLoader))
            if header["ocsod_format"] > FORMAT_VERSION:
                raise OcsodError(f"{folder} was written by a newer ocsod. Upgrade ocsod.")
            listed = {
                config["config_name"]: {
                    files["split"]: [_shard_name(name) for name in files["path"] if name != NO_PAIRS]
                    for files in config["data_files"]
                }
                for config in header["configs"]
            }
        except (yaml.YAMLError, LookupError, TypeError, ValueError, StopIteration):
            raise OcsodError(f"{card} is not a card that ocsod wrote, so {folder} is no release.") from None
        return cls(folder, listed)

    @property
    def digest(self) -> str:
        """Shards are named by their content, so this names the release's."""
        return digest(
            sorted({name for splits in self.listed.values() for s in splits.values() for name in s})
        )

    def shards(self, config: str = PAIRS, split: Split | None = None) -> list[Path]:
        """`config` is `PAIRS`, a mode or `PSEUDO_LABELS`. Without a `split`, those of all splits."""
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

    def count(self, config: str = PAIRS, split: Split | None = None) -> int:
        total = 0
        for shard in self.shards(config, split):
            with opened_shard(shard) as file:
                total += file.metadata.num_rows
        return total

    def rows(
        self, config: str = PAIRS, split: Split | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[Row]:
        """One row group at a time. Within a mode, the rows of one photo follow each other."""
        for shard in self.shards(config, split):
            with opened_shard(shard) as file:
                for group in range(file.num_row_groups):
                    yield from read_group(file, group, columns)


def published(folder: Path) -> Release:
    """What a build finds in its release folder, which may be nothing yet."""
    return Release.open(folder) if (folder / "README.md").is_file() else Release(folder, {})


@contextmanager
def opened_shard(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # As dictionaries, a photo's bytes are in memory once, however many pairs it has.
        file = pq.ParquetFile(
            path, read_dictionary=["image.bytes", "mask.bytes"], page_checksum_verification=True
        )
    except (OSError, pa.ArrowException) as error:
        raise _damaged(path, error) from None
    with file:
        file.path = path
        yield file


def read_group(file: pq.ParquetFile, group: int, columns: Sequence[str] | None = None) -> list[Row]:
    """`image` and `mask` come as `PackedFile`s, which `read_photo` and `read_mask` take."""
    try:
        table = file.read_row_group(group, columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise _damaged(file.path, error) from None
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


def _shard_name(name: str) -> str:
    if Path(name).parent != Path("data"):
        raise ValueError(name)
    return name


def _damaged(path: Path, error: Exception) -> OcsodError:
    return OcsodError(
        f"{path} is missing or damaged: {first_line(error)}. Copy it again, or delete it and build again."
    )
