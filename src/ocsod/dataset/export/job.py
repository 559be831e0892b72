"""What the formats share: the chosen rows, converted on all cores, and their photos."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar, get_args

from ocsod.core.concurrency import Threads
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import PackedFile, read_orientation, read_photo
from ocsod.core.images.orientation import UPRIGHT
from ocsod.core.progress import Progress
from ocsod.dataset.examples import Case, ExampleBuilder, cases
from ocsod.dataset.reading import Release, Row, RowGroup
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Split

T = TypeVar("T")

_JPEG = b"\xff\xd8\xff"
_QUALITY = 97
_FILE_NAME = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class Job:
    release: Release
    configs: Sequence[str]
    """The release's configs to take rows from."""
    wanted: Sequence[Split]
    """All splits, if empty."""
    folder: Path
    tutor: ExampleBuilder
    threads: Threads
    progress: Progress
    written: Counter[Split] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    """Each row that is left out, and why."""

    @property
    def splits(self) -> list[Split]:
        """Those that have rows."""
        return [split for split, groups in self._groups.items() if groups]

    def convert(self, split: Split, work: Callable[[Case], T]) -> Iterator[T]:
        """What `work`, which many threads call, makes of each row of a split."""

        def of_group(group: RowGroup) -> list[tuple[str, T | ItemError]]:
            return [(id_of(case.row), _tried(work, case)) for case in cases(group.read())]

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
        """Those of all splits at once, as a build may replace the last one while the first is written."""
        return {
            split: [group for config in self.configs for group in self.release.groups(config, split)]
            for split in get_args(Split)
            if split in self.wanted or not self.wanted
        }


def id_of(row: Row) -> str:
    """A pseudo-label goes by its photo's id."""
    return str(row.get("id", row["image_id"]))


def described(row: Row) -> Row:
    """The row without its pictures."""
    return {name: value for name, value in row.items() if name not in ("image", "mask")}


def upright_jpeg(row: Row) -> bytes:
    """The photo, so that it lines up with the mask whether or not its reader obeys EXIF."""
    photo: PackedFile = row["image"]
    plain = photo.content.startswith(_JPEG) and read_orientation(photo) == UPRIGHT
    return photo.content if plain else jpeg_bytes(read_photo(photo), _QUALITY)


def write_photo(row: Row, folder: Path) -> Path:
    if not (path := folder / f"{row['image_id']}.jpg").exists():
        write_once(path, upright_jpeg(row))
    return path


def write_once(path: Path, content: bytes) -> None:
    """For a file that is named by its content, and that several threads may reach at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("xb") as file:
        file.write(content)


def _tried(work: Callable[[Case], T], case: Case) -> T | ItemError:
    if not _FILE_NAME.fullmatch(id_of(case.row) + case.row["image_id"]):
        return ItemError("bad_id", "its id or image_id is no file name.")
    try:
        return work(case)
    except ItemError as error:
        return ItemError(error.reason, error.detail)  # Its traceback would keep the whole group alive.
