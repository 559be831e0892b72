"""The folder that `ocsod pseudolabel` writes. It never overwrites a mask that is not its own."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ocsod.core.cache import DiskCache
from ocsod.core.files import read_records, replacing, write_records
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import probe_photo
from ocsod.core.images.folders import claim_folder
from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Photo, PseudoLabel
from ocsod.tasks.pseudolabels.labelling import LabelCache, LabelJob

CACHE = ".cache"
INDEX = "labels.jsonl"
STALE = "report/stale"
EDITED = "edited"


class IndexRow(msgspec.Struct):
    """One line of the index."""

    mask: str
    photo: str
    boxes: tuple[Box, ...]
    method: str
    confidence: float
    flags: tuple[str, ...]
    format: int = 1


class _MaskRecord(NamedTuple):
    """What the command has written under one mask's name."""

    photo_path: bytes
    photo_id: str
    digests: frozenset[str]
    """It holds the digest of every version, so that a run that is killed leaves no mask unaccounted for."""


class MaskFolder:
    """`STEM.png` for each photo, and an index. Opening it raises `OcsodError` if it holds other masks."""

    def __init__(self, root: Path, photos: Mapping[Path, str], config: PseudoLabelConfig) -> None:
        """Each photo comes with its stem, after its subfolder if the photos lie in several."""
        claim_folder(root, CACHE)
        self._stems = photos
        self._root, self._rows = root, _read_index(root / INDEX)
        self.edited: list[str] = []
        """The masks that were left alone, because the user has changed or added them."""
        self.stale = 0
        self._written = DiskCache(root / CACHE / "masks.sqlite", _MaskRecord)
        try:
            masked = [photo for photo in photos if (root / self.name_for(photo)).exists()]
            self._adopt_unrecorded(masked, config)
            self._refuse_namesakes(masked)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._written.close()

    def name_for(self, photo: Path) -> str:
        return f"{self._stems[photo]}.png"

    def write(self, photo: Photo, label: PseudoLabel) -> IndexRow:
        """Write the mask, unless the user has edited it. Return its row in the index."""
        name, content = self.name_for(Path(photo.path)), png_bytes(label.mask.bitmap())
        photo_name = str(PurePosixPath(name).with_name(Path(photo.path).name))
        row = IndexRow(name, photo_name, label.boxes, label.method, label.confidence, label.flags)
        self._record(photo, content)
        self._rows[name] = row
        present = self._content(name)
        if present is not None and self._keep_if_edited(name, present):
            return self._rows[name]
        if present != content:
            with replacing(self._root / name) as scratch:
                scratch.write_bytes(content)
        return row

    def set_aside(self, photos: Iterable[Path]) -> None:
        """A photo that has lost its boxes would otherwise keep the mask that was made from them."""
        for name in map(self.name_for, photos):
            if (present := self._content(name)) is not None and not self._keep_if_edited(name, present):
                (self._root / STALE / name).parent.mkdir(parents=True, exist_ok=True)
                (self._root / name).replace(self._root / STALE / name)
                self.stale += 1

    def write_index(self) -> None:
        """A row of an earlier run stays as long as its mask does, so the index covers the whole folder."""
        names = (name for name in sorted(self._rows) if (self._root / name).exists())
        write_records(self._root / INDEX, (self._rows[name] for name in names))

    def _content(self, name: str) -> bytes | None:
        return (self._root / name).read_bytes() if (self._root / name).exists() else None

    def _record(self, photo: Photo, content: bytes) -> None:
        name = self.name_for(Path(photo.path))
        before = self._written.get(name)
        digests = frozenset({_digest(content), *(before.digests if before else ())})
        if (after := _MaskRecord(bytes(Path(photo.path).absolute()), photo.id, digests)) != before:
            self._written[name] = after

    def _keep_if_edited(self, name: str, content: bytes) -> bool:
        if (written := self._written.get(name)) and _digest(content) in written.digests:
            return False
        self.edited.append(name)
        if row := self._rows.get(name):
            self._rows[name] = replace(row, flags=tuple(sorted({*row.flags, EDITED})))
        return True

    def _adopt_unrecorded(self, photos: Sequence[Path], config: PseudoLabelConfig) -> None:
        """ocsod 0.2 kept no record of its masks, but its index and its cached labels show what it wrote."""
        rows = {path: row for path in photos if (row := self._rows.get(self.name_for(path)))}
        with LabelCache(self._root / CACHE, config) as labels:
            for path, row in rows.items():
                with suppress(ItemError):
                    if row.mask not in self._written:
                        photo = probe_photo(path)
                        if found := labels.get(labels.key(LabelJob(photo, (row.boxes,)), row.method)):
                            self._record(photo, png_bytes(found[0].mask.bitmap()))
        made = [row.mask for row in rows.values() if EDITED not in row.flags]
        if made and not any(name in self._written for name in made):
            raise OcsodError(
                f"{self._root / made[0]} is the mask of another photo, or is from another model. "
                "Name a new folder with --out."
            )

    def _refuse_namesakes(self, photos: Sequence[Path]) -> None:
        """A mask may be of the same path, of the same bytes, or of a photo whose whole folder has moved."""
        moved, namesakes = False, []
        for photo in photos:
            if written := self._written.get(self.name_for(photo)):
                earlier = Path(os.fsdecode(written.photo_path))
                if earlier.parent == photo.absolute().parent:
                    continue
                with suppress(ItemError):
                    if probe_photo(photo).id == written.photo_id:
                        moved = True
                        continue
                namesakes.append((photo, earlier))
        for photo, earlier in namesakes:
            if not moved or (earlier.exists() and not earlier.samefile(photo)):
                raise OcsodError(
                    f"{self._root / self.name_for(photo)} is the mask of {earlier}, and the mask of {photo} "
                    "would overwrite it. Name a new folder with --out."
                )


def _read_index(path: Path) -> dict[str, IndexRow]:
    try:
        return {row.mask: row for row in read_records(path, IndexRow)} if path.exists() else {}
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} has been edited ({error}). Delete it, and run again.") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
