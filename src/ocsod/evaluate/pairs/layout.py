"""Which kind of pairs a path holds. This imports no reader, since a folder of masks needs none."""

import re
from collections.abc import Sequence
from pathlib import Path

from ocsod.core.images.folders import image_names, subfolders
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split

_SHARD = re.compile(r"\w+-(train|validation|test)-[0-9a-f]{16}")
_SPLITS: dict[str, Split] = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}


def holds_pairs(path: Path) -> bool:
    return is_release(path) or bool(reasonseg_folders(path) or parquet_files(path))


def is_release(path: Path) -> bool:
    shards = (file for file in path.glob("data/*.parquet") if _SHARD.fullmatch(file.stem))
    return (path / "release" / "README.md").is_file() or any(shards)


def reasonseg_folders(path: Path) -> list[Path]:
    """Return the folder itself, or the folders of its splits."""
    roots = [root for root in (path, path / "ReasonSeg", path / "reason_seg/ReasonSeg") if root.is_dir()]
    if roots and _is_reasonseg(path):
        return [path]
    return [each for root in roots for each in _split_folders(root) if _is_reasonseg(each)]


def parquet_files(path: Path) -> list[Path]:
    """Return the file itself, or the files of a dataset in one of the Hugging Face Hub's layouts."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".parquet" else []
    folders = [] if image_names(path) else [path, path / "data", *_split_folders(path)]
    return sorted(file for folder in folders for file in folder.glob("[!.]*.parquet"))


def of_split(root: Path, parts: Sequence[Path], split: Split | None) -> list[Path]:
    """Choose by the names of the files or folders in `root`. A set that names no split is a test set."""
    named = {part: _split_in(str(part.relative_to(root))) for part in parts}
    if not any(named.values()):
        named = dict.fromkeys(parts, split if split == _split_in(root.name) else "test")
    if chosen := [part for part in parts if split in (None, named[part])]:
        return chosen
    others = ", ".join(dict.fromkeys(filter(None, named.values())))
    raise OcsodError(f"{root} has no {split} split, only {others}. Name one with --split.")


def _split_in(name: str) -> Split | None:
    return next((_SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLITS), None)


def _split_folders(root: Path) -> list[Path]:
    return [folder for folder in subfolders(root) if folder.name.lower() in _SPLITS]


def _is_reasonseg(folder: Path) -> bool:
    if not any(folder.glob("*.json")):
        return False
    beside = ((folder / name).with_suffix(".json") for name in image_names(folder))
    first = next(filter(Path.is_file, beside), None)
    return first is not None and all(key in first.read_bytes() for key in (b'"shapes"', b'"text"'))
