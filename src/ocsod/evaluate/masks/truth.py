"""The true masks: a folder of them, or a set of pairs."""

from pathlib import Path

from ocsod.core.images.folders import image_names, is_jpeg
from ocsod.core.images.masks import MaskReader
from ocsod.core.layout import photos_beside_masks
from ocsod.core.names import StemFolder
from ocsod.evaluate.pairs.layout import holds_pairs
from ocsod.evaluate.pairs.records import PairSet
from ocsod.metrics.mask_scores import TRUTH_THRESHOLD
from ocsod.schemas.geometry import Bitmap
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split


class FolderTruth:
    def __init__(self, folder: Path, foreground: str) -> None:
        beside = photos_beside_masks(image_names(folder))
        # Any other file with a mask's stem may be a second mask, which `StemFolder` refuses.
        photos = {name for name in beside if is_jpeg(name) or name.lower().endswith(".png")}
        self._files = StemFolder(folder, without=photos)
        self._reader = MaskReader.for_folder(self._files.paths, foreground)

    @property
    def stems(self) -> list[str]:
        return self._files.stems

    def read(self, stem: str) -> Bitmap:
        return self._reader.read(self._files[stem], TRUTH_THRESHOLD)


MaskTruth = FolderTruth | PairSet


def open_truth(path: Path, split: Split | None, mode: Mode | None, foreground: str) -> MaskTruth:
    if not holds_pairs(path):
        return FolderTruth(path, foreground)
    # Arrow is slow to import, and a folder of masks does without it.
    from ocsod.evaluate.pairs.sets import open_pairs

    return open_pairs(path, split, [mode] if mode else [], foreground=foreground)
