"""Finding the photo that an annotation file names, without ever leaving the source."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.names import NameIndex
from ocsod.schemas.errors import ItemError

PHOTO_FOLDER = re.compile(r"image|img|photo|jpe?g|rgb|(?<![a-z])im(?![a-z])", re.IGNORECASE)
SPLIT_WORD = re.compile(r"train|val|test")

_PLAIN_PATH = re.compile(r"[\w-]+(?:/[\w-]+)?\.\w+")
_URL = re.compile(r"\w{2,}://[^/]*([^?#]*)")


def relative_names(given: Iterable[str | None]) -> tuple[str, ...]:
    """Give each name as a path that stays below its folder, and then as the bare file name."""
    names = []
    for name in filter(None, given):
        if _PLAIN_PATH.fullmatch(name):
            names += [name, name.rpartition("/")[2]]
            continue
        url = _URL.match(name := name.strip())
        if (path := PureWindowsPath(unquote(url[1]) if url else name)).suffix:
            # A path from another machine, or out of the dataset, counts by its last parts alone.
            foreign = path.anchor or ".." in path.parts
            tail = [part for part in path.parts[-2:] if part not in ("..", path.anchor)]
            names += ["/".join(tail) if foreign else path.as_posix(), path.name]
    return tuple(dict.fromkeys(names))


def find_photo(folders: Sequence[Path], names: Sequence[str]) -> Path | None:
    """Find the first name that exists in one of the folders. If none does, ignore letter case."""
    for find in (Path.joinpath, _in_any_case):
        for name in names:
            for folder in folders:
                # Unlike `Path.is_file`, this raises nothing for a name that no file could have.
                if os.path.isfile(path := find(folder, name)):  # noqa: PTH113
                    return path
    return None


def refuse_stray_links(path: Path, folders: Sequence[Path]) -> None:
    """Refuse a lone link that leaves the source. A linked folder of photos, or a folder of links, passes."""
    for step in (path, *path.parents):
        if step in folders:
            return
        if not step.is_symlink() or _has_only_links(step.parent, _modified(step.parent)):
            continue
        if step != path and (PHOTO_FOLDER.search(step.name) or SPLIT_WORD.search(step.name.lower())):
            continue
        if not any(step.resolve().is_relative_to(folder.resolve()) for folder in folders):
            raise ItemError(
                "outside_source", f"{step} is a link that leads out of the source. Put a copy in its place."
            )


def _in_any_case(folder: Path, name: str) -> Path:
    for part in name.split("/"):
        try:
            folder /= _names_in(folder, _modified(folder)).find(part) or part
        except (OSError, ValueError):
            folder /= part
    return folder


def _modified(folder: Path) -> int:
    """The cached functions below take this time, so that they read a changed folder again."""
    return folder.stat().st_mtime_ns


@lru_cache(64)
def _names_in(folder: Path, modified: int) -> NameIndex[str]:
    return NameIndex((name, name) for name in os.listdir(folder))  # noqa: PTH208


@lru_cache(64)
def _has_only_links(folder: Path, modified: int) -> bool:
    """Whether all the photos and folders in the folder are links."""
    with os.scandir(folder) as entries:
        own = (entry for entry in entries if not (entry.is_symlink() or entry.name.startswith(".")))
        return not any(entry.is_dir() or Path(entry.name).suffix.lower() in PHOTO_SUFFIXES for entry in own)
