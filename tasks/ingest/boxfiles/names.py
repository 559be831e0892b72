"""Which photo a name in a box file stands for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.tasks.ingest.boxfiles.entries import BoxEntry

_SUFFIXES = "|".join(map(re.escape, sorted(PHOTO_SUFFIXES)))
_NAME = re.compile(
    rf"(?P<folder>.*[/\\])?(?P<stem>.*?)({_SUFFIXES})?(\.txt|\.xml)?", re.IGNORECASE | re.DOTALL
)


class Names:
    """Finds a photo whatever the name's folder and suffix, and if need be its case and leading zeros."""

    def __init__(self, photos: Sequence[Path]) -> None:
        self._exact = {photo.stem: photo for photo in photos}
        namesakes = Counter(map(_loose, self._exact))
        self._loose = {
            _loose(stem): photo for stem, photo in self._exact.items() if namesakes[_loose(stem)] == 1
        }

    def find(self, name: str) -> Path | None:
        _, stem = _parts(name)
        return self._exact.get(stem) or self._loose.get(_loose(stem))


def own_entries(photo: Path, entries: list[BoxEntry]) -> list[BoxEntry]:
    """A file may cover `train/1.jpg` and `val/1.jpg`. The folder that the photo lies in tells them apart."""
    stems = sorted({_parts(entry.photo)[1] for entry in entries})
    if len(stems) > 1 and all(map(str.isdecimal, stems)):
        return [entries[0]._replace(fault=f"{photo.name} could be either {stems[0]} or {stems[1]}")]
    folders = {_parts(entry.photo)[0] for entry in entries} - {()}
    if len(folders) <= 1:
        return entries
    own = [folder for folder in folders if photo.absolute().parent.parts[-len(folder) :] == folder]
    if len(own) == 1:
        return [entry for entry in entries if _parts(entry.photo)[0] == own[0]]
    rivals = " and ".join(sorted("/".join(folder) for folder in folders)[:2])
    return [entries[0]._replace(fault=f"{photo.name} is listed in several folders, such as {rivals}")]


def _parts(name: str) -> tuple[tuple[str, ...], str]:
    match = _NAME.fullmatch(name.strip())
    assert match  # Every part of the pattern may be empty.
    folder = tuple(part for part in re.split(r"[/\\]", match["folder"] or "") if part not in ("", "."))
    return folder, match["stem"]


def _loose(stem: str) -> str:
    # A spreadsheet turns 0042 into 42, and macOS stores an accent apart from its letter.
    return stem.lstrip("0") or "0" if stem.isdecimal() else unicodedata.normalize("NFC", stem).casefold()
