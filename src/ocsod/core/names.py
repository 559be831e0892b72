"""Matching names to files, as people and their tools really spell the names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

from ocsod.core.images.folders import PHOTO_SUFFIXES, image_names, is_jpeg
from ocsod.core.text import listed
from ocsod.schemas.errors import OcsodError

T = TypeVar("T")

_SUFFIXES = "|".join(map(re.escape, sorted(PHOTO_SUFFIXES)))
_FILE_NAME = re.compile(
    rf"(?P<folder>.*[/\\])?(?P<stem>.*?)({_SUFFIXES})?(\.txt|\.xml|\.json)?", re.IGNORECASE | re.DOTALL
)
_MASK_ENDING = re.compile(r"[_.-](masks?|gt|label|seg|segmentation|jpe?g|png)$")
_SPLIT_FOLDER = re.compile(r"(train|val|test)(?:ing|id|idation)?\d*")


def folded(name: str) -> str:
    """Remove the differences of letter case, and of how accents are stored, which macOS does its own way."""
    return unicodedata.normalize("NFC", name).casefold()


def unpadded(name: str) -> str:
    """Fold a name, and drop the leading zeros of a number, since a spreadsheet turns 0042 into 42."""
    return name.lstrip("0") or "0" if name.isdecimal() else folded(name)


def without_ending(stem: str) -> str:
    """Fold a stem, and drop an ending such as `_mask`."""
    return _MASK_ENDING.sub("", folded(stem))


def bare_stem(stem: str) -> str:
    """Give a photo's stem and its label's one spelling: `0042` and `42_mask` both become `42`."""
    return unpadded(without_ending(stem))


class NameIndex(Generic[T]):
    """Finds a value by its exact name, or else by each of the looser `spellings` in turn."""

    def __init__(
        self, items: Iterable[tuple[str, T]], spellings: Sequence[Callable[[str], str]] = (folded,)
    ) -> None:
        self._items = list(items)
        self._spellings = (str, *spellings)
        self._tables: dict[int, dict[str, list[T]]] = {}

    def matches(self, name: str) -> list[T]:
        """Return all values that have this name, under the strictest spelling that finds any."""
        for level, spelling in enumerate(self._spellings):
            if found := self._table(level).get(spelling(name)):
                return found
        return []

    def find(self, name: str) -> T | None:
        """Return the value that has this name, or None if there is none or more than one."""
        found = self.matches(name)
        return found[0] if len(found) == 1 else None

    def _table(self, level: int) -> dict[str, list[T]]:
        """A loose table is built only when an exact name is missing, which is rare."""
        if level not in self._tables:
            table = defaultdict(list)
            for name, value in self._items:
                table[self._spellings[level](name)].append(value)
            self._tables[level] = table
        return self._tables[level]


class FileName(NamedTuple):
    """A photo's name as an annotation file gives it, perhaps with a path from another machine."""

    folders: tuple[str, ...]
    """The folders before the name, folded."""
    stem: str

    @classmethod
    def parse(cls, name: str) -> Self:
        match = _FILE_NAME.fullmatch(name.strip())
        assert match  # Every part of the pattern may be empty.
        folders = re.split(r"[/\\]", folded(match["folder"] or ""))
        return cls(tuple(folder for folder in folders if folder not in ("", ".", "..")), match["stem"])


class FileMatcher:
    """Finds the file that a name in an annotation file stands for.

    The suffix never matters, and letter case and leading zeros matter only where they tell two files apart.
    A name's folders are often those of another machine, so they need not match. But `val/0002.jpg` never
    stands for a file in `train/`. And if any of `all_names`, the names in the same annotation file, has the
    file's own folder, then a name with another folder means another file.
    """

    def __init__(self, files: Iterable[Path], all_names: Iterable[str] = ()) -> None:
        files = list(files)
        self._index = NameIndex(((file.stem, file) for file in files), (folded, unpadded))
        self._in_folder = NameIndex((f"{folded(file.parent.name)}/{file.stem}", file) for file in files)
        named = {FileName.parse(name).folders for name in all_names}
        self._named_endings = {folders[start:] for folders in named for start in range(len(folders))}
        self._folders: dict[Path, tuple[tuple[str, ...], int]] = {}

    def matches(self, name: str) -> list[Path]:
        """Return the files that fit the name best. More than one means that the name is ambiguous."""
        folders, stem = FileName.parse(name)
        # Every clip of a video dataset has the same stems, so the name's own folder is tried first.
        near = self._in_folder.matches(f"{folders[-1]}/{stem}") if folders else []
        fits = {file: self._fit(folders, file.parent) for file in near or self._index.matches(stem)}
        best = max([0, *fits.values()])
        return [file for file, fit in fits.items() if fit == best]

    def find(self, name: str) -> Path | None:
        """Return the file that the name stands for, or None if there is none or more than one."""
        found = self.matches(name)
        return found[0] if len(found) == 1 else None

    def _fit(self, named: tuple[str, ...], folder: Path) -> int:
        """Count the last folders of a name that lead to `folder`. Return -1 if it means another folder."""
        if folder not in self._folders:
            parts = tuple(map(folded, folder.absolute().parts))
            depths = (
                len(parts) - start for start in range(len(parts)) if parts[start:] in self._named_endings
            )
            self._folders[folder] = parts, max(depths, default=0)
        parts, best_depth = self._folders[folder]
        depth = _shared_depth(named, parts)
        other_split = len({_split_of(named), _split_of(parts)} - {None}) > 1
        return -1 if depth < len(named) and (other_split or depth < best_depth) else depth


def _shared_depth(named: Sequence[str], actual: Sequence[str]) -> int:
    same = [one == other for one, other in zip(reversed(named), reversed(actual), strict=False)]
    return [*same, False].index(False)


def _split_of(folders: Sequence[str]) -> str | None:
    """Read the split from a path such as `images/train` or `train/images`."""
    return next((found[1] for name in folders[:-3:-1] if (found := _SPLIT_FOLDER.fullmatch(name))), None)


class StemFolder:
    """The files directly in a folder, found by their stem. A prediction and its truth share a stem."""

    def __init__(
        self, folder: Path, suffixes: Container[str] = PHOTO_SUFFIXES, without: Container[str] = ()
    ) -> None:
        """The files that `without` names are left out."""
        self.folder = folder
        self._names: dict[str, str] = {}
        self._rivals: dict[str, str] = {}
        # A JPEG beside another file of its stem is the photo, as among the masks of DUTS.
        for name in sorted(image_names(folder, suffixes), key=is_jpeg):
            if name in without:
                continue
            stem = name.rpartition(".")[0]
            first = self._names.setdefault(stem, name)
            if first != name and is_jpeg(first) == is_jpeg(name):
                self._rivals[stem] = name
        self._index = NameIndex(((stem, stem) for stem in self._names), (folded, without_ending))

    def __len__(self) -> int:
        return len(self._names)

    @property
    def stems(self) -> list[str]:
        return sorted(self._names)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in sorted(self._names.values())]

    def __contains__(self, stem: str) -> bool:
        return self._index.find(stem) is not None

    def __getitem__(self, stem: str) -> Path:
        own_stem = self._index.find(stem)
        if own_stem is None:
            raise KeyError(stem)
        name = self._names[own_stem]
        if rival := self._rivals.get(own_stem):
            raise OcsodError(f"{self.folder} holds both {name} and {rival}. Remove the one not to be scored.")
        return self.folder / name

    def require(self, stems: Iterable[str], what: str = "prediction") -> None:
        """Refuse a folder that lacks any of `stems`, and name them."""
        if missing := [stem for stem in stems if stem not in self]:
            example = f" It holds files such as {min(self._names.values())}." if self._names else ""
            raise OcsodError(
                f"{self.folder} has no {what} for {listed(missing)}.{example} "
                f"Add a file for each, named like {missing[0]}.png."
            )
