"""The true masks: a folder of them, or the pairs of a release."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ocsod.core.images.masks import MaskReader, read_mask
from ocsod.core.names import StemFolder
from ocsod.evaluate.masks.layout import is_release
from ocsod.metrics.mask_scores import TRUTH_THRESHOLD
from ocsod.schemas.geometry import Bitmap
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS

if TYPE_CHECKING:
    from ocsod.dataset.reading import Release


class TrueMask(NamedTuple):
    stem: str
    """The name of its prediction, which is the file's stem or the pair's id."""
    photo: str
    read: Callable[[], Bitmap]
    subsets: Mapping[str, str]
    """The subsets that it counts in, such as `{"mode": "intent"}`."""


class FolderTruth:
    def __init__(self, folder: Path, foreground: str) -> None:
        self.files = StemFolder(folder)
        self._reader = MaskReader.for_folder(self.files.paths, foreground)

    def __len__(self) -> int:
        return len(self.files)

    def stems(self) -> Iterator[str]:
        return iter(self.files.stems)

    def masks(self) -> Iterator[TrueMask]:
        for stem in self.stems():
            yield TrueMask(stem, stem, partial(self._reader.read, self.files[stem], TRUTH_THRESHOLD), {})


@dataclass(frozen=True)
class ReleaseTruth:
    release: "Release"
    split: Split | None = "test"
    mode: Mode | None = None

    def __post_init__(self) -> None:
        self.release.require(self.mode or PAIRS, self.split)

    def __len__(self) -> int:
        return self.release.count(self.mode or PAIRS, self.split)

    def stems(self) -> Iterator[str]:
        return (row["id"] for row in self.release.rows(self.mode or PAIRS, self.split, ["id"]))

    def masks(self) -> Iterator[TrueMask]:
        columns = ["id", "image_id", "mask", "mode", "source"]
        for row in self.release.rows(self.mode or PAIRS, self.split, columns):
            subsets = {"mode": row["mode"], "source": row["source"]}
            yield TrueMask(row["id"], row["image_id"], partial(read_mask, row["mask"]), subsets)


MaskTruth = FolderTruth | ReleaseTruth


def open_truth(path: Path, split: Split | None, mode: Mode | None, foreground: str) -> MaskTruth:
    if not is_release(path):
        return FolderTruth(path, foreground)
    # Arrow is slow to import, and a folder of masks does without it.
    from ocsod.dataset.reading import Release

    return ReleaseTruth(Release(path), split, mode)
