"""Files found by their stem, as predictions and their truth share it."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from ocsod.core.images.folders import PHOTO_SUFFIXES, image_names
from ocsod.schemas.errors import OcsodError

_NAMED = 10


class StemFolder:
    """The files directly in a folder. A stem is found as it is spelt, or else in any letter case."""

    def __init__(self, folder: Path, suffixes: Container[str] = PHOTO_SUFFIXES) -> None:
        self.folder = folder
        self._names: dict[str, str] = {}
        self._rivals: dict[str, str] = {}
        # A JPEG beside another file of its stem is the photo, as among the masks of DUTS.
        for name in sorted(image_names(folder, suffixes), key=_is_jpeg):
            stem = name.rpartition(".")[0]
            first = self._names.setdefault(stem, name)
            if first != name and _is_jpeg(first) == _is_jpeg(name):
                self._rivals[stem] = name
        self._spellings: dict[str, list[str]] | None = None

    def __len__(self) -> int:
        return len(self._names)

    @property
    def stems(self) -> list[str]:
        return sorted(self._names)

    def __contains__(self, stem: str) -> bool:
        return self._spelling(stem) is not None

    def __getitem__(self, stem: str) -> Path:
        spelling = self._spelling(stem)
        if spelling is None:
            raise KeyError(stem)
        name = self._names[spelling]
        if rival := self._rivals.get(spelling):
            raise OcsodError(f"{self.folder} holds both {name} and {rival}. Remove the one not to be scored.")
        return self.folder / name

    def require(self, stems: Iterable[str], what: str = "prediction") -> None:
        """Refuse a folder that lacks any of `stems`, and name them."""
        if missing := [stem for stem in stems if stem not in self]:
            has = f" It holds files such as {min(self._names.values())}." if self._names else ""
            raise OcsodError(
                f"{self.folder} has no {what} for {listed(missing)}.{has} "
                f"Add a file for each, named like {missing[0]}.png."
            )

    def _spelling(self, stem: str) -> str | None:
        if stem in self._names:
            return stem
        if self._spellings is None:
            self._spellings = {}
            for each in self._names:
                self._spellings.setdefault(each.casefold(), []).append(each)
        found = self._spellings.get(stem.casefold(), [])
        return found[0] if len(found) == 1 else None


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(name if name.isprintable() else ascii(name) for name in names[:_NAMED]) + more


def _is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))
