"""Finding the photo that an annotation file names, without ever leaving the source."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from ocsod.core.files import stamp
from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.layout import MASK_FOLDER, PHOTO_FOLDER
from ocsod.core.names import NameIndex
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError

_SPLIT_FOLDER = re.compile(r"(?<![a-z])(train|val|test)|^duts", re.IGNORECASE)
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
        if (path := PureWindowsPath(unquote(url[1]) if url else name)).name not in ("", ".."):
            # If a path is from another machine, or leads out of the dataset, only its last parts are used.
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


def refuse_stray_links(path: Path, folders: Sequence[Path], source: SourceConfig) -> None:
    """Raise `ItemError` if the path to a photo or mask in one of `folders` leaves the source through a link.

    People link a whole folder of photos or masks, or fill a folder with links, so those links are followed.
    """
    roots = [root for root in (source.path, source.photos) if root]
    for step in (path, *path.parents):
        if step in roots or (step in folders and not any(map(step.is_relative_to, roots))):
            return
        if not step.is_symlink() or _has_only_links(step.parent, stamp(step.parent)):
            continue
        if step != path and any(
            name.search(step.name) for name in (PHOTO_FOLDER, MASK_FOLDER, _SPLIT_FOLDER)
        ):
            continue
        homes = (home.resolve() for home in (*roots, *folders) if not home.is_relative_to(step))
        if not any(map(step.resolve().is_relative_to, homes)):
            raise ItemError(
                "outside_source", f"{step} is a link that leads out of the source. Put a copy in its place."
            )


def _in_any_case(folder: Path, name: str) -> Path:
    for part in name.split("/"):
        try:
            folder /= _names_in(folder, stamp(folder)).find(part) or part
        except (OSError, ValueError):
            folder /= part
    return folder


@lru_cache(64)
def _names_in(folder: Path, version: object) -> NameIndex[str]:
    """The `version` changes with the folder's content, so that a changed folder is read again."""
    return NameIndex((name, name) for name in os.listdir(folder))  # noqa: PTH208


@lru_cache(64)
def _has_only_links(folder: Path, version: object) -> bool:
    """Whether all the photos, and all the folders that could hold photos, are links."""
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".")]
    # A file with the stem of a link is the mask of a linked photo, or the photo of a linked mask.
    linked = {Path(entry.name).stem for entry in entries if entry.is_symlink()}
    return not any(
        not MASK_FOLDER.search(entry.name)
        if entry.is_dir()
        else Path(entry.name).suffix.lower() in PHOTO_SUFFIXES
        for entry in entries
        if Path(entry.name).stem not in linked
    )
