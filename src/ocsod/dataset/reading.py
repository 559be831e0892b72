"""Read a release straight from its Parquet shards."""

import json
import operator
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from io import BytesIO
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, get_args

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import ExifTags, Image, ImageOps

from ocsod.core.environment import allow_open_files
from ocsod.core.images.files import PackedFile
from ocsod.core.images.png import decode_unfiltered
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES, Mode, in_order
from ocsod.schemas.records import Split
from ocsod.schemas.release import (
    FORMAT_VERSION,
    NO_PAIRS,
    NO_TARGET,
    PAIRS,
    PSEUDO_LABELS,
    ReleasedPhoto,
    Withheld,
    is_mode,
)

Row = dict[str, Any]
ShardListing = Mapping[str, Mapping[Split, Sequence[str]]]
"""The shards of each config and split, as paths in the release's folder."""

CARD = "README.md"
IMAGE_COLUMNS = "image", "mask"
WITHHELD_KEY = b"ocsod_withheld"
CACHED_GROUPS = 512
"""A `ReleaseRows` keeps the text and masks of this many row groups, which is about 100 MB."""


class OpenShard:
    """A shard that stays readable when a build deletes its file. Threads and forks can share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reporting_damage():
            self._file = pa.OSFile(bytes(path))
            self._metadata = pq.read_metadata(self._file)

    def __reduce__(self) -> tuple[type["OpenShard"], tuple[Path]]:
        return OpenShard, (self._path,)

    @cached_property
    def schema(self) -> pa.Schema:
        return pq.ParquetFile(self._file, metadata=self._metadata).schema_arrow

    @cached_property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @cached_property
    def withheld(self) -> frozenset[str]:
        """The columns that `ocsod publish` has left null."""
        return frozenset(json.loads((self._metadata.metadata or {}).get(WITHHELD_KEY, b"[]")))

    def require(self, columns: Sequence[str] | None) -> None:
        absent = self.withheld if columns is None else self.withheld.intersection(columns)
        folder = self._path.parents[1]
        if absent - {"image"}:
            raise OcsodError(
                f"{folder} was published with --hide-test, so its test split has no answers. Choose another "
                "split, or use the hidden folder, which its authors keep."
            )
        if absent:
            raise OcsodError(
                f"{folder} was published without its photos. Restore them first: ocsod hydrate {folder} "
                "--photos FOLDER --out NEW_FOLDER"
            )

    def groups(self) -> list["RowGroup"]:
        listed = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [RowGroup(self, at, each.num_rows, each.total_byte_size) for at, each in enumerate(listed)]

    def table(self, group: int | None, columns: Sequence[str] | None) -> pa.Table:
        """Read one row group, or all of them. A column that an older format lacks is left out."""
        groups = range(self._metadata.num_row_groups) if group is None else [group]
        with self._reporting_damage():
            return pq.ParquetFile(
                self._file,
                metadata=self._metadata,
                # A dictionary holds a photo's bytes in memory once, however many pairs the photo has.
                read_dictionary=[f"{name}.bytes" for name in IMAGE_COLUMNS],
                page_checksum_verification=True,
            ).read_row_groups(groups, columns, use_threads=False)

    def values(self, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """Read small columns, such as `text` or `mask.path`, of all rows. A missing column is empty."""
        table = self.table(None, columns).flatten()
        cells = dict.fromkeys(columns, [""] * len(table)) | table.to_pydict()
        return zip(*cells.values(), strict=True)

    def photo_spans(self, group: int) -> list[range] | None:
        """Return where each row's photo is in the file, or None if another program has compressed them."""
        chunks = map(self._metadata.row_group(group).column, range(self._metadata.num_columns))
        chunk = next(each for each in chunks if each.path_in_schema == "image.bytes")
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        stored = self.read_span(range(start, start + chunk.total_compressed_size))
        photos = self.table(group, ["image"])["image"].combine_chunks().field("bytes")
        spans, end = [], 0
        for content in photos.dictionary.to_pylist():
            # Parquet puts each value after its length, in four bytes. Only the first has to be searched for.
            found = end + 4 if stored.startswith(content, end + 4) else stored.find(content, end)
            if found < 0:
                return None
            end = found + len(content)
            spans.append(range(start + found, start + end))
        return [spans[index] for index in photos.indices.to_pylist()]

    def read_span(self, span: range) -> bytes:
        with self._reporting_damage():
            return bytes(self._file.read_at(len(span), span.start))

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
        """`image` and `mask` come as `PackedFile`s. A column that an older format lacks is left out."""
        self.shard.require(columns)
        return self.read_with_nulls(columns)

    def read_with_nulls(self, columns: Sequence[str] | None = None) -> list[Row]:
        """Do what `read` does, but give None in a column that `ocsod publish` has withheld."""
        table = self.shard.table(self.number, columns)
        cells = {
            name: _files(column.combine_chunks()) if name in IMAGE_COLUMNS else column.to_pylist()
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


class Sample(NamedTuple):
    """A row of the release, with the other rows of its photo."""

    row: Row
    neighbours: Sequence[Row]


def samples(rows: Sequence[Row]) -> Iterator[Sample]:
    for _, of_photo in groupby(rows, key=operator.itemgetter("image_id")):
        neighbours = list(of_photo)
        yield from (Sample(row, neighbours) for row in neighbours)


class ReleaseRows:
    """Rows of a release, as `datasets.load_dataset` gives them. It has a length, and takes an index.

    It writes no cache. A row group is read whole and checked once, and after that each photo is read alone,
    so a shuffled order costs no more than any other.
    """

    def __init__(self, groups: Sequence[RowGroup]) -> None:
        self._groups = groups
        self._starts = [0, *accumulate(group.rows for group in groups)]
        self._spans = lru_cache(None)(lambda at: groups[at].shard.photo_spans(groups[at].number))
        self._cells = lru_cache(CACHED_GROUPS)(lambda at: _without_photos(groups[at]))

    def __reduce__(self) -> tuple[type["ReleaseRows"], tuple[Sequence[RowGroup]]]:
        return ReleaseRows, (self._groups,)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: SupportsIndex) -> Row:
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError(f"There is no row {position:,}, as there are {len(self):,} rows.")
        position %= len(self)
        at = bisect_right(self._starts, position) - 1
        group, number = self._groups[at], position - self._starts[at]
        packed, mask = self._cells(at)[number]
        row: Row = msgspec.msgpack.decode(packed) | {"mask": mask and _decoded_mask(mask.content)}
        if "image" in group.shard.withheld:
            return row
        if spans := self._spans(at):
            photo = group.shard.read_span(spans[number])
        else:
            photo = group.read(["image"])[number]["image"].content
        return row | {"image": _opened_photo(photo)}


class Release:
    """A release that `ocsod build` wrote. `path` is its folder, or the workspace that holds it."""

    def __init__(self, path: Path | str, *, missing_ok: bool = False) -> None:
        """With `missing_ok`, a folder that holds no release yet is an empty one."""
        path = Path(path)
        self.folder = path / "release" if (path / "release").is_dir() else path
        card = self.folder / CARD
        if not (card.is_file() or missing_ok):
            raise OcsodError(f"{path} holds no release: {card} is missing. `ocsod build` makes one.")
        self.card = card.read_bytes() if card.is_file() else b""
        parsed = _parse_card(self.card, card) if card.is_file() else (FORMAT_VERSION, frozenset(), {})
        self.format, self.withheld, self.listed = parsed
        self._opened: dict[Path, list[RowGroup]] = {}

    @classmethod
    def draft(
        cls,
        folder: Path,
        files: ShardListing,
        format: int = FORMAT_VERSION,
        withheld: Collection[Withheld] = (),
    ) -> "Release":
        """Open shards that no card lists yet. `files` does not have the default config."""
        release = cls(folder, missing_ok=True)
        own = {name: {split: [*each[split]] for split in each if each[split]} for name, each in files.items()}
        modes = [splits for name, splits in own.items() if is_mode(name)]
        union = {split: [name for each in modes for name in each.get(split, ())] for split in get_args(Split)}
        release.listed = {PAIRS: union} | {name: splits for name, splits in own.items() if splits}
        release.card, release.format, release.withheld = b"", format, frozenset(withheld)
        return release

    def pairs(self, split: Split | None = None, mode: Mode | None = None) -> ReleaseRows:
        """Return the pairs of one split and one mode. All splits and all modes are the default."""
        if mode is None:
            self.require(PAIRS, split)
        else:
            self.require_mode(mode, split)
        return ReleaseRows(self.groups(mode or PAIRS, split))

    @property
    def modes(self) -> list[Mode]:
        """The modes that it has pairs in, with those that its build's config added."""
        return in_order(filter(is_mode, self.stored))

    def no_target(self, split: Split | None = None) -> ReleaseRows:
        """Return the observers for whom nothing in the photo fits. Their masks are empty."""
        self.require(NO_TARGET, split)
        return ReleaseRows(self.groups(NO_TARGET, split))

    def pseudo_labels(self, split: Split | None = None) -> ReleaseRows:
        """Return the photos of one split, or of all, with their boxes and the masks made from those."""
        self.require(PSEUDO_LABELS, split)
        return ReleaseRows(self.groups(PSEUDO_LABELS, split))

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

    def require_mode(self, mode: Mode, split: Split | None = None) -> None:
        if mode not in (known := in_order([*MODES, *self.modes])):
            raise OcsodError(f"There is no mode {mode!r}. The modes are {', '.join(known)}.")
        self.require(mode, split)

    def require(self, config: str = PAIRS, split: Split | None = None) -> None:
        """Refuse a release that has no such rows, and say what it does have."""
        if self.shards(config, split):
            return
        what = {PAIRS: "pairs", PSEUDO_LABELS: "pseudo-labels"}.get(config, f"{config} pairs")
        if others := [name for name, shards in self.listed.get(config, {}).items() if shards]:
            raise OcsodError(
                f"{self.folder} has no {what} in its {split} split, only in {', '.join(others)}."
            )
        advice = {
            PSEUDO_LABELS: "Build from a duts, masks or boxes source, with pseudo_labels.enabled left on",
            NO_TARGET: "They need a proven blind reader, and annotation.no_target left on",
        }.get(
            config, "Its README.md says why; pairs that await review need `ocsod build --include-unreviewed`"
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

    def tally(self, config: str, split: Split | None, columns: Sequence[str]) -> Counter[tuple[Any, ...]]:
        """Count the rows that have each set of values. A column that an older format lacks is empty."""
        counts: Counter[tuple[Any, ...]] = Counter()
        for shard in dict.fromkeys(group.shard for group in self.groups(config, split)):
            counts.update(shard.values(columns))
        return counts

    def photos(self) -> dict[str, ReleasedPhoto]:
        """Return the photos of all configs by their ids. A photo that two sources share names the first."""
        columns = ReleasedPhoto.__struct_fields__
        rows = (row for config in self.stored for row in self.tally(config, None, columns))
        return {row[0]: ReleasedPhoto(*row) for row in sorted(rows, reverse=True)}

    @property
    def stored(self) -> list[str]:
        """The configs that have shards of their own. The default config only lists those of the modes."""
        return [config for config in self.listed if config != PAIRS]


def readable_rows(shards: Iterable[Path], columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yield the values of each row, as `OpenShard.values` does.

    A damaged shard is skipped. Its rows are lost already, and the build writes it again.
    """
    for shard in shards:
        with suppress(OcsodError):
            yield from OpenShard(shard).values(columns)


def _parse_card(
    content: bytes, card: Path
) -> tuple[int, frozenset[Withheld], dict[str, dict[Split, list[str]]]]:
    """Return the format's version, what was withheld, and the shards of each config and split."""
    try:
        header = next(yaml.load_all(content.decode(), yaml.CSafeLoader))
        if header["ocsod_format"] > FORMAT_VERSION:
            raise OcsodError(f"{card.parent} was written by a newer ocsod. Upgrade ocsod.")
        return (
            header["ocsod_format"],
            frozenset(header.get("ocsod_withheld", ())),
            {
                _word(config["config_name"]): {
                    _word(files["split"]): [_shard_name(name) for name in files["path"] if name != NO_PAIRS]
                    for files in config["data_files"]
                }
                for config in header["configs"]
            },
        )
    except (yaml.YAMLError, LookupError, TypeError, ValueError, StopIteration):
        raise OcsodError(f"{card} is not a card that ocsod wrote, so {card.parent} is no release.") from None


def _word(name: str) -> Any:
    """The names of configs and splits become parts of file names."""
    if not str.isidentifier(name):
        raise ValueError(name)
    return name


def _shard_name(name: str) -> str:
    if Path(name).parent != Path("data"):
        raise ValueError(name)
    return name


def _without_photos(group: RowGroup) -> list[tuple[bytes, PackedFile | None]]:
    """Return each row's values as MessagePack, which takes little memory, and its mask's PNG."""
    columns, empty = group.shard.columns, dict.fromkeys(IMAGE_COLUMNS)
    rows = group.read_with_nulls([name for name in columns if name != "image"])
    return [(msgspec.msgpack.encode(dict.fromkeys(columns) | row | empty), row["mask"]) for row in rows]


def _decoded_mask(content: bytes) -> Image.Image:
    levels = decode_unfiltered(content)
    return _opened_photo(content) if levels is None else Image.fromarray(levels)


def _opened_photo(content: bytes) -> Image.Image:
    """Pillow decodes an upright photo when its pixels are first used, so an unused one costs nothing."""
    image = Image.open(BytesIO(content))
    if ExifTags.Base.Orientation in image.getexif():
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _files(column: pa.StructArray) -> Sequence[PackedFile | None]:
    if column.null_count == len(column):
        return [None] * len(column)
    contents, names = column.field("bytes"), column.field("path").to_pylist()
    distinct = contents.dictionary.to_pylist()
    return [
        PackedFile(name, distinct[i]) for name, i in zip(names, contents.indices.to_pylist(), strict=True)
    ]
