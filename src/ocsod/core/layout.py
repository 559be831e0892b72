"""Finding which folders of a dataset hold its photos, and which hold their labels.

Every command that takes a dataset's folder finds its layout here. No layout is listed by name. Two folders
belong together if their files share stems, and their paths differ only in words such as `images` and `masks`.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ocsod.core.images.folders import images_among, is_jpeg, subfolders
from ocsod.core.names import bare_stem, folded, without_ending
from ocsod.core.text import listed, printable
from ocsod.schemas.errors import OcsodError

MAX_DEPTH = 12
MAX_FOLDERS = 200_000

PHOTO_FOLDER = re.compile(r"image(?!sets)|img|photo|picture|jpe?g|rgb|(?<![a-z])im(?![a-z])", re.IGNORECASE)
MASK_FOLDER = re.compile(
    r"mask|truth|label|annot|salien|segment|matte|(?<![a-z])(gts?|segs?|anns?)(?![a-z])|(?-i:(?<![A-Z])GT)",
    re.IGNORECASE,
)
LABEL_FOLDER = re.compile(rf"{MASK_FOLDER.pattern}|box|xml|json|txt|yolo|voc", re.IGNORECASE)
SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation|set|data|dataset|(?=val))?(?![a-z])")

_WORKSPACE_MARKS = {"build.lock", "probes.sqlite", "dry-run.html"}
_NOT_DATA = re.compile(
    r"(?i)(.*/)?(__macosx|node_modules|site-packages|wandb|runs/(detect|segment|obb|pose))"
)
"""Tools write these folders beside a dataset. Ultralytics keeps its predictions in `runs`."""


@dataclass(frozen=True, eq=False)
class Folder:
    """The files directly in one folder."""

    path: Path
    parts: tuple[str, ...]
    """The way to it from the folder that was surveyed."""
    names: list[str]
    is_output: bool = False
    """Whether `ocsod pseudolabel` wrote it."""

    @cached_property
    def images(self) -> list[str]:
        return images_among(self.path, self.names)

    @cached_property
    def splits(self) -> frozenset[str]:
        """The split words of the innermost part that has any."""
        return next(filter(None, map(split_words, reversed(self.parts))), frozenset())

    @property
    def holds_photos(self) -> bool:
        return (
            bool(self.images)
            and not self.is_output
            and (_maskness(self.parts) < 2 or is_jpeg(self.images[0]))
        )

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(suffixes)]

    def __str__(self) -> str:
        return "/".join(self.parts) or "."


class Twins(NamedTuple):
    """A folder of labels with one file for each photo, and the folders of those photos."""

    labels: Folder
    photos: tuple[Folder, ...]

    def prefix(self, photos: Folder) -> str:
        """Name the part of the dataset that a folder holds, such as `train/`."""
        several = len(self.photos) > 1
        shared = [
            part for part in photos.parts if part in self.labels.parts or (several and not has_role(part))
        ]
        return "".join(f"{part}/" for part in shared)

    @property
    def home(self) -> tuple[str, ...]:
        """The innermost folder that holds both sides."""
        levels = zip(*(each.parts for each in (self.labels, *self.photos)), strict=False)
        return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def split_words(name: str) -> frozenset[str]:
    return frozenset(SPLIT_WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def survey(root: Path, depth: int = MAX_DEPTH) -> list[Folder]:
    """List the folders with files in and below `root`. Hidden ones and workspaces are left out."""
    folders: list[Folder] = []
    waiting: list[tuple[tuple[str, ...], tuple[Path, ...], bool]] = [((), (root.resolve(),), False)]
    for count, (parts, way, is_output) in enumerate(waiting):
        if count > MAX_FOLDERS:
            raise OcsodError(f"{root} has over {MAX_FOLDERS:,} folders. Name the dataset's own folder.")
        path = root.joinpath(*parts)
        try:
            with os.scandir(path) as scan:
                entries = sorted((each for each in scan if each.name[0] != "."), key=lambda each: each.name)
        except OSError as error:
            if parts:  # Such as a disk's lost+found.
                continue
            raise OcsodError(f"Cannot list {path}: {error.strerror}.") from None
        names = [entry.name for entry in entries if not entry.is_dir()]
        if parts and not _WORKSPACE_MARKS.isdisjoint(names):
            continue
        is_output = is_output or ("labels.jsonl" in names and (path / ".cache").is_dir())
        if names:
            folders.append(Folder(path, parts, names, is_output))
        for entry in entries if len(parts) < depth else ():
            if entry.is_dir() and not _NOT_DATA.fullmatch("/".join((*parts, entry.name))):
                real = Path(entry.path).resolve() if entry.is_symlink() else way[-1] / entry.name
                if not any(step.is_relative_to(real) for step in way):  # A link back up would never end.
                    waiting.append(((*parts, entry.name), (*way, real), is_output))
    return folders


def contents(folders: Sequence[Folder], subject: str = "It") -> str:
    """Say what the folders hold, for a refusal."""

    def files(folder: Folder) -> str:
        kinds = Counter(name.rpartition(".")[2].lower() for name in folder.names).most_common(2)
        first = (next(name for name in folder.names if name.lower().endswith(kind)) for kind, _ in kinds)
        return " and ".join(
            name if count == 1 else f"{count:,} files like {name}"
            for name, (_, count) in zip(first, kinds, strict=True)
        )

    more = f"; and {len(folders) - 6:,} more folders" if len(folders) > 6 else ""
    found = "; ".join(f"{files(each)} in {each}/" if each.parts else files(each) for each in folders[:6])
    return f"{subject} holds {printable(found) or 'no files'}{more}."


def search(path: Path, find: Callable[[list[Folder]], list[Twins]]) -> list[Twins]:
    """Apply `find` to a dataset's folder.

    If `path` is only the labels, such as `masks` or `labels/val`, it may use a neighbour named for photos.
    """
    if found := find(own := survey(path)):
        return found
    for side in (path, path.parent):
        if LABEL_FOLDER.search(side.name) and (side == path or not own_words(side.name)):
            neighbours = [
                each
                for each in subfolders(side.parent)
                if _maskness([each.name]) < 0 and own_words(each.name) <= own_words(side.name)
            ]
            near = [*own, *(each for other in neighbours if other != side for each in survey(other))]
            near = [replace(each, parts=each.path.relative_to(side.parent).parts) for each in near]
            if found := [each for each in find(near) if each.labels.path.is_relative_to(path)]:
                return found
    return []


def across(photos: Path, labels: Path, files: Callable[[Folder], list[str]]) -> list[Twins]:
    """Pair a folder of photos with a folder of labels that the user has named, and their like subfolders."""
    sides = {each.parts: each for each in survey(labels) if files(each)}
    pairs = ((sides.get(each.parts), each) for each in survey(photos) if each.images)
    found = [Twins(side, (each,)) for side, each in pairs if side]
    if not found and () in sides:  # The labels of all subfolders lie together.
        inside = tuple(each for each in survey(photos) if each.holds_photos and each.path != labels)
        return [Twins(sides[()], inside)] if inside else []
    return found


def file_twins(folders: Sequence[Folder], files: Callable[[Folder], list[str]]) -> list[Twins]:
    """Find the folders whose label `files` are named like `STEM.txt`, each with its photos."""
    stems = {each: _stems(files(each)) for each in folders}
    photos = [each for each in folders if each.holds_photos or stems[each]]
    together = [each for each in photos if not stems[each].isdisjoint(_stems(each.images))]
    taken = set(together)
    apart = {each: own for each, own in stems.items() if own and each not in taken}
    found = _matched([each for each in photos if each not in taken], apart, lambda *_: True)
    return _outermost([*(Twins(each, (each,)) for each in together), *found])


def mask_twins(folders: Sequence[Folder]) -> list[Twins]:
    """Find the folders of masks, each with its photos. The two may be one folder."""
    pictured = [each for each in folders if each.images]
    named = {each: _stems(each.images) for each in pictured if any(map(MASK_FOLDER.search, each.parts))}
    found = _matched(pictured, named, _are_masks_of)
    taken = {each for twins in found for each in (twins.labels, *twins.photos)}
    together = [
        Twins(each, (each,)) for each in pictured if each not in taken and photos_beside_masks(each.images)
    ]
    return _outermost([*found, *together])


def photos_beside_masks(names: Sequence[str]) -> set[str]:
    """Pick the photos that have a mask among the same images, as `a.jpg` has in `a.png` or `a_mask.png`."""
    split = [(name, *folded(name).rpartition(".")[::2]) for name in names]
    pngs = {stem for _, stem, suffix in split if suffix == "png"}
    masked = {bare for _, stem, _ in split if (bare := without_ending(stem)) != stem}
    return {name for name, stem, suffix in split if stem in masked or (stem in pngs and suffix != "png")}


def _matched(
    photos: Iterable[Folder], labels: dict[Folder, set[str]], fits: Callable[[Folder, Folder], bool]
) -> list[Twins]:
    """Give each folder of photos the nearest folder of labels that has some of its stems."""
    by_key: dict[tuple[str, ...], list[Folder]] = defaultdict(list)
    for folder in labels:
        by_key[_key(folder)].append(folder)
        if folder.parts and not any(map(LABEL_FOLDER.search, folder.parts)):
            by_key[_key(folder)[:-1]].append(folder)
    stems = {folder: _stems(folder.images) for folder in photos}
    users: dict[Folder, list[Folder]] = defaultdict(list)
    for folder, own in stems.items():
        for key in _keys(folder):
            if near := [
                each
                for each in by_key.get(key, ())
                if not own.isdisjoint(labels[each]) and not _other_split(folder, each) and fits(folder, each)
            ]:
                users[_nearest(folder, near, "labels")].append(folder)
                break
    twins = []
    for side, near in users.items():
        # Edge maps are neither masks nor photos, but could pass for either.
        kept = [each for each in near if each not in users]
        shared = Counter(stem for folder in kept for stem in stems[folder] & labels[side])
        # Folders that mostly repeat each other's stems hold other pictures of the same photos, such as depth.
        if len(kept) > 1 and shared.total() >= 1.5 * len(shared):
            kept = [_nearest(side, list(filter(_names_photos, kept)) or kept, "photos")]
        if kept:
            twins.append(Twins(side, tuple(kept)))
    return twins


def _nearest(folder: Folder, others: Sequence[Folder], what: str) -> Folder:
    def likeness(other: Folder) -> tuple[int, int]:
        words = [set(re.findall(r"[^\W_]+", str(each))) for each in (folder, other)]
        return len(set(folder.parts) & set(other.parts)), len(words[0] & words[1])

    best = max(map(likeness, others))
    first, *rivals = dict.fromkeys(other for other in others if likeness(other) == best)
    if rivals:
        advice = (
            "Name one of them in place of the folder above them."
            if what == "labels"
            else f"In a config, set the source's `path` to {folder.path} and its `photos` to one of them."
        )
        names = listed([str(each.path) for each in (first, *rivals)])
        raise OcsodError(f"Several folders could hold the {what} of {folder.path}: {names}. {advice}")
    return first


def _outermost(found: Sequence[Twins]) -> list[Twins]:
    """What lies deeper in a dataset with folders for photos and labels is a copy, unless it is a split."""
    homes = {each.home for each in found if each.labels not in each.photos and each.labels.parts}

    def is_copy(home: tuple[str, ...]) -> bool:
        return any(home[:depth] in homes and not split_words(part) for depth, part in enumerate(home))

    kept = (each for each in found if not is_copy(each.home))
    return sorted(kept, key=lambda each: each.photos[0].parts)


def _key(folder: Folder) -> tuple[str, ...]:
    """`images/train` and `labels/train` have one key."""
    return tuple(part.casefold() for part in folder.parts if not has_role(part))


def _keys(photos: Folder) -> Iterator[tuple[str, ...]]:
    """The name of a folder of photos may be any word, such as `frames`."""
    yield (key := _key(photos))
    for place in reversed(range(len(key))):
        yield key[:place] + key[place + 1 :]


def own_words(name: str) -> set[str]:
    """Return the words that name neither a role nor a split. Only these can tell two datasets apart."""
    words = re.findall(r"[^\W_]+", name)
    return {word.casefold() for word in words if not (has_role(word) or split_words(word))}


def has_role(name: str) -> bool:
    return bool(PHOTO_FOLDER.search(name) or LABEL_FOLDER.search(name))


def _names_photos(folder: Folder) -> bool:
    return _maskness(folder.parts) < 0


def _maskness(parts: Sequence[str]) -> int:
    """Score the innermost part that says anything: `masks` 2, `image_masks` 1, `images` -1. Otherwise, 0."""
    scores = (
        2 * bool(MASK_FOLDER.search(part)) - bool(PHOTO_FOLDER.search(part)) for part in reversed(parts)
    )
    return next(filter(None, scores), 0)


def _are_masks_of(photos: Folder, masks: Folder) -> bool:
    one, other = (
        _maskness([part for part in own.parts if part not in twin.parts])
        for own, twin in ((photos, masks), (masks, photos))
    )
    return other > max(one, 0)


def _other_split(one: Folder, other: Folder) -> bool:
    return bool(one.splits and other.splits and one.splits.isdisjoint(other.splits))


def _stems(names: Iterable[str]) -> set[str]:
    return {bare_stem(name.rpartition(".")[0] or name) for name in names}
