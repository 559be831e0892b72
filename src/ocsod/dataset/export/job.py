"""What all formats share: converting the chosen rows on all cores, and writing their photos."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

from ocsod.core.concurrency import Threads
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import PackedFile, read_orientation, read_photo
from ocsod.core.images.metadata import with_colour_profile, without_metadata
from ocsod.core.images.orientation import UPRIGHT
from ocsod.core.progress import Progress
from ocsod.dataset.reading import IMAGE_COLUMNS, Release, Row, RowGroup, Sample, samples
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Split

if TYPE_CHECKING:
    from ocsod.dataset.examples import ExampleBuilder

T = TypeVar("T")

_JPEG = b"\xff\xd8\xff"
_QUALITY = 97
_FILE_NAME = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class ExportJob:
    release: Release
    configs: Sequence[str]
    """The release's configs to take rows from."""
    wanted: Sequence[Split]
    """The splits to export. If it is empty, all are exported."""
    folder: Path
    open_builder: Callable[[], "ExampleBuilder"]
    """Only a format that holds the agent's examples calls it, so no other depends on its settings."""
    threads: Threads
    progress: Progress
    written: Counter[Split] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    """The id of each row that is left out, and the reason."""

    @property
    def splits(self) -> list[Split]:
        """The wanted splits that have rows."""
        return [split for split, groups in self._groups.items() if groups]

    def convert(self, split: Split, work: Callable[[Sample], T]) -> Iterator[T]:
        """Yield `work` of each row of the split. Many threads call `work` at once."""

        def of_group(group: RowGroup) -> list[tuple[str, T | ItemError]]:
            return [(id_of(sample.row), _tried(work, sample)) for sample in samples(group.read())]

        done, total = 0, sum(group.rows for group in self._groups[split])
        with closing(self.threads.map(of_group, self._groups[split])) as groups:
            for results in groups:
                for id, result in results:
                    if isinstance(result, ItemError):
                        self.skipped[id] = result.detail
                    else:
                        self.written[split] += 1
                        yield result
                self.progress(f"Exporting {split}", done := done + len(results), total)

    @cached_property
    def _groups(self) -> dict[Split, list[RowGroup]]:
        """All splits are opened at once, as a build may replace the release during the export."""
        return {
            split: [group for config in self.configs for group in self.release.groups(config, split)]
            for split in get_args(Split)
            if split in self.wanted or not self.wanted
        }


def id_of(row: Row) -> str:
    """A pseudo-label has no id of its own, and takes its photo's."""
    return str(row.get("id", row["image_id"]))


def described(row: Row) -> Row:
    """Return the row without its photo and mask."""
    return {name: value for name, value in row.items() if name not in IMAGE_COLUMNS}


def upright_jpeg(row: Row) -> bytes:
    """Return a JPEG that lines up with the mask whether or not its reader obeys EXIF.

    It has no metadata, even if the release is of version 1, whose photos still have theirs.
    """
    photo: PackedFile = row["image"]
    if photo.content.startswith(_JPEG) and read_orientation(photo) == UPRIGHT:
        return without_metadata(photo).content
    return with_colour_profile(jpeg_bytes(read_photo(photo), _QUALITY), photo)


def write_photo(row: Row, folder: Path) -> Path:
    if not (path := folder / f"{row['image_id']}.jpg").exists():
        write_once(path, upright_jpeg(row))
    return path


def write_once(path: Path, content: bytes) -> None:
    """Write a file that is named by its content, unless another thread has done so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("xb") as file:
        file.write(content)


def _tried(work: Callable[[Sample], T], sample: Sample) -> T | ItemError:
    if not _FILE_NAME.fullmatch(id_of(sample.row) + sample.row["image_id"]):
        return ItemError("bad_id", "its id or image_id is not a valid file name.")
    try:
        return work(sample)
    except ItemError as error:
        return ItemError(error.reason, error.detail)  # Its traceback would keep the whole group alive.
