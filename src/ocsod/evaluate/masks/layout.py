"""Finding the methods and datasets in the given folders."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ocsod.core.images.folders import image_names, is_jpeg, subfolders
from ocsod.core.layout import PHOTO_FOLDER, contents, mask_twins, survey
from ocsod.core.text import listed
from ocsod.evaluate.maps import MAP_SUFFIXES, folder_name
from ocsod.evaluate.pairs.layout import holds_pairs
from ocsod.schemas.errors import OcsodError

_MASKS = re.compile(r"[-_ ]?(masks?|ground[-_ ]?truths?|(?<![a-z])gts?(?![a-z]))", re.IGNORECASE)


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
    if own := _truths_in(truth, whole=False):
        name = _MASKS.sub("", folder_name(truth)).strip("-_ ") or folder_name(truth / "..")
        found = [DatasetFolder(part if len(own) > 1 else name, path) for part, path in own.items()]
    else:
        inside = {child: _truths_in(child) or {"": child} for child in subfolders(truth)}
        found = [
            DatasetFolder(f"{child.name}-{part}" if len(own) > 1 else child.name, path)
            for child, own in inside.items()
            for part, path in own.items()
        ]
    by_name = {dataset.name.casefold(): dataset for dataset in found}
    if unknown := [name for name in chosen if name.casefold() not in by_name]:
        has = listed([dataset.name for dataset in found]) or "none"
        raise OcsodError(f"{truth} has no dataset {listed(unknown)}. It has {has}.")
    datasets = list(dict.fromkeys(by_name[name.casefold()] for name in chosen)) or found
    for path in [dataset.path for dataset in datasets] or [truth]:
        if not (holds_pairs(path) or image_names(path)):
            raise OcsodError(
                f"{path} holds no masks. {contents(survey(path))} TRUTH is a folder of masks, a release, "
                "or a folder of such datasets."
            )
    return datasets


def find_methods(predictions: Sequence[Path], datasets: Sequence[DatasetFolder]) -> list[MethodFolders]:
    """Each of `predictions` is one method, or holds a folder for each."""
    found: dict[Path, dict[str, Path]] = {}
    for folder in predictions:
        if maps := _maps_in(folder, datasets):
            found |= _by_method(folder, maps)
            continue
        inside = {child: _maps_in(child, datasets) for child in subfolders(folder)}
        if not any(inside.values()):
            names = listed([dataset.name for dataset in datasets])
            raise OcsodError(
                f"{folder} holds no maps for {names}. Save them as STEM.png for one dataset, as "
                "DATASET/STEM.png for several, and as METHOD/DATASET/STEM.png or DATASET/METHOD/STEM.png "
                "for several methods."
            )
        found |= inside

    def name_of(folder: Path) -> str:
        named_for_dataset = folder_name(folder).casefold() == datasets[0].name.casefold()
        return folder_name(folder / ".." if named_for_dataset else folder)

    name_counts = Counter(map(name_of, found))
    return [
        MethodFolders(name_of(folder) if name_counts[name_of(folder)] == 1 else str(folder), maps)
        for folder, maps in found.items()
    ]


def _truths_in(folder: Path, *, whole: bool = True) -> dict[str, Path]:
    """Find one dataset's folders of masks, by the part that each holds.

    `whole` says that the folder is one dataset. Without it, each subfolder may be a dataset of its own.
    """
    if holds_pairs(folder) or image_names(folder):
        return {"": folder}
    # Without photos beside it, a folder such as DUTS-TE-Mask may be one dataset among others.
    others = [
        each for each in subfolders(folder) if _MASKS.search(each.name) or not PHOTO_FOLDER.search(each.name)
    ]
    if len(others) == 1 and _MASKS.search(others[0].name) and image_names(others[0]):
        return {"": others[0]}
    found = {}
    for twins in mask_twins(survey(folder, 4 if whole else 3)):
        photos = twins.photos[0]
        # The numbered masks of two datasets share their stems too.
        if (whole or not twins.home) and (PHOTO_FOLDER.search(str(photos)) or is_jpeg(photos.images[0])):
            found[twins.prefix(photos).strip("/").replace("/", "-") or photos.path.name] = twins.labels.path
    return found


def _by_method(folder: Path, maps: dict[str, Path]) -> dict[Path, dict[str, Path]]:
    """If the datasets' folders hold no maps themselves, they hold a folder for each method."""
    methods: dict[Path, dict[str, Path]] = {}
    if not any(image_names(path, MAP_SUFFIXES) for path in maps.values()):
        for dataset, path in maps.items():
            for child in subfolders(path):
                methods.setdefault(folder / child.name, {})[dataset] = child
    return methods or {folder: maps}


def _maps_in(folder: Path, datasets: Sequence[DatasetFolder]) -> dict[str, Path]:
    children = {child.name.casefold(): child for child in subfolders(folder)}
    maps = {name: children[name.casefold()] for name, _ in datasets if name.casefold() in children}
    if not maps and image_names(folder, MAP_SUFFIXES) and len(datasets) == 1:
        return {datasets[0].name: folder}
    return maps
