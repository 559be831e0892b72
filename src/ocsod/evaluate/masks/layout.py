"""Finding the methods and datasets in the given folders. Several of each lie in `METHOD/DATASET/`."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ocsod.core.images.folders import image_names, subfolders
from ocsod.core.text import listed
from ocsod.evaluate.maps import MAP_SUFFIXES
from ocsod.evaluate.pairs.layout import holds_pairs
from ocsod.schemas.errors import OcsodError

_MASKS = re.compile(r"[-_ ]?(masks?|ground[-_ ]?truths?|(?<![a-z])gts?(?![a-z]))", re.IGNORECASE)
_PHOTOS = re.compile(r"image|img|photo|rgb", re.IGNORECASE)


class DatasetFolder(NamedTuple):
    name: str
    path: Path
    """A folder of masks, or a set of pairs."""


class MethodFolders(NamedTuple):
    name: str
    maps: dict[str, Path]
    """Its folder for each dataset that it has one for."""


def find_datasets(truth: Path, chosen: Sequence[str] = ()) -> list[DatasetFolder]:
    """`truth` is one dataset, or holds a folder for each. Return those `chosen` in order, or else all."""
    if path := _truth_in(truth):
        name = folder_name(truth)
        found = [DatasetFolder(_MASKS.sub("", name).strip("-_ ") or folder_name(truth / ".."), path)]
    else:
        found = [DatasetFolder(folder.name, _truth_in(folder) or folder) for folder in subfolders(truth)]
    by_name = {dataset.name.casefold(): dataset for dataset in found}
    if unknown := [name for name in chosen if name.casefold() not in by_name]:
        has = listed([dataset.name for dataset in found]) or "none"
        raise OcsodError(f"{truth} has no dataset {listed(unknown)}. It has {has}.")
    datasets = list(dict.fromkeys(by_name[name.casefold()] for name in chosen)) or found
    for path in [dataset.path for dataset in datasets] or [truth]:
        if not _truth_in(path):
            raise OcsodError(
                f"{path} holds no masks. TRUTH is a folder of masks, a release, or a folder of such datasets."
            )
    return datasets


def find_methods(predictions: Sequence[Path], datasets: Sequence[DatasetFolder]) -> list[MethodFolders]:
    """Each of `predictions` is one method, or holds a folder for each."""
    found: dict[Path, dict[str, Path]] = {}
    for folder in predictions:
        if maps := _maps_in(folder, datasets):
            found[folder] = maps
            continue
        inside = {child: _maps_in(child, datasets) for child in subfolders(folder)}
        if not any(inside.values()):
            names = listed([dataset.name for dataset in datasets])
            raise OcsodError(
                f"{folder} holds no maps for {names}. Save them as STEM.png for one dataset, as "
                "DATASET/STEM.png for several, and as METHOD/DATASET/STEM.png for several methods."
            )
        found |= inside

    def name_of(folder: Path) -> str:
        named_for_dataset = folder_name(folder).casefold() == datasets[0].name.casefold()
        return folder_name(folder / ".." if named_for_dataset else folder)

    namesakes = Counter(map(name_of, found))
    return [
        MethodFolders(name_of(folder) if namesakes[name_of(folder)] == 1 else str(folder), maps)
        for folder, maps in found.items()
    ]


def _truth_in(folder: Path) -> Path | None:
    if holds_pairs(folder) or image_names(folder):
        return folder
    children = subfolders(folder)
    masks = [child for child in children if _MASKS.search(child.name)]
    # Without photos beside it, a folder such as DUTS-TE-Mask may be one dataset among others.
    alone_or_by_photos = len(children) == 1 or any(_PHOTOS.search(child.name) for child in children)
    return masks[0] if len(masks) == 1 and alone_or_by_photos and image_names(masks[0]) else None


def _maps_in(folder: Path, datasets: Sequence[DatasetFolder]) -> dict[str, Path]:
    children = {child.name.casefold(): child for child in subfolders(folder)}
    maps = {name: children[name.casefold()] for name, _ in datasets if name.casefold() in children}
    if not maps and image_names(folder, MAP_SUFFIXES) and len(datasets) == 1:
        return {datasets[0].name: folder}
    return maps


def folder_name(folder: Path) -> str:
    """Return a folder's name, also for `.` and `..`. A link keeps its own name."""
    return Path(os.path.normpath(folder.absolute())).name
