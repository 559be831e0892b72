"""A release's pseudo-labels: their order, their tensors and their augmentation."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release, Row
from ocsod.schemas.config.training import Recipe
from ocsod.schemas.records import Split
from ocsod.schemas.release import PSEUDO_LABELS
from ocsod.segment.boxes import filled
from ocsod.training.order import windows
from ocsod.training.saliency.network import squared

COLUMNS = "image_id", "image", "mask", "boxes", "confidence"
WINDOW = 16
"""The number of row groups in memory at once. A group has up to 100 photos or about 16 MB."""
_PADDING_GREY = 0.5


class Batch(NamedTuple):
    ids: Sequence[str]
    planes: Tensor
    """Photos x 5 x side x side: red, green, blue, the target and the filled boxes."""
    confidence: Tensor
    features: Sequence[Tensor] = ()
    """The backbone's features, if they are cached."""

    @classmethod
    def decode(cls, rows: Sequence[Row], recipe: Recipe) -> Self:
        """The planes stay bytes, which take a quarter of the time to send to another process or a GPU."""
        planes = torch.stack([_planes(row, recipe) for row in rows])
        return cls([row["image_id"] for row in rows], planes, torch.tensor([r["confidence"] for r in rows]))

    def on(self, device: torch.device) -> Self:
        """Move the batch to the device, and scale its planes to run from 0 to 1."""
        planes, confidence, *features = (
            each.to(device, non_blocking=True) for each in (self.planes, self.confidence, *self.features)
        )
        return self._replace(
            planes=planes / 255, confidence=confidence, features=[f.float() for f in features]
        )

    @property
    def photo(self) -> Tensor:
        return self.planes[:, :3]

    @property
    def target(self) -> Tensor:
        return self.planes[:, 3:4]

    @property
    def boxes(self) -> Tensor:
        return self.planes[:, 4:]


def augmented(batch: Batch, zoom: float) -> Batch:
    """Mirror half of the photos, and zoom and move them all. Zooming drops the cached features."""
    mirror = torch.rand(len(batch.planes), 1, 1, 1, device=batch.planes.device) < 0.5
    planes, *features = (torch.where(mirror, each.flip(-1), each) for each in (batch.planes, *batch.features))
    if zoom > 1:
        return batch._replace(planes=_zoomed(planes, zoom), features=())
    return batch._replace(planes=planes, features=features)


def _zoomed(planes: Tensor, most: float) -> Tensor:
    """An enlarged photo still fills the square, and a shrunk one lies wholly within it, on grey."""
    noise = torch.rand(len(planes), 3, 1, device=planes.device) * 2 - 1
    window = most ** noise[:, :1]
    transform = torch.cat([window * torch.eye(2, device=planes.device), noise[:, 1:] * (1 - window)], dim=2)
    grid = functional.affine_grid(transform, list(planes.shape), align_corners=False)
    beyond = planes.new_zeros(planes.shape[1], 1, 1)
    beyond[:3] = _PADDING_GREY
    return functional.grid_sample(planes - beyond, grid, align_corners=False) + beyond


def _planes(row: Row, recipe: Recipe) -> Tensor:
    photo = read_photo(row["image"])
    boxes = filled(row["boxes"], photo.shape) * np.uint8(255)
    target = boxes if recipe.target == "boxes" else read_mask(row["mask"]) * np.uint8(255)
    return torch.cat([torch.from_numpy(squared(each, recipe.side)) for each in (photo, target, boxes)])


class LabelIndex(NamedTuple):
    """Where a pseudo-label is in its split."""

    group: int
    row: int
    image_id: str


class LabelSplit:
    """One split of the pseudo-labels, which can be read in any order with bounded memory."""

    def __init__(self, release: Release, split: Split) -> None:
        groups = release.groups(PSEUDO_LABELS, split)
        self._groups = [
            [LabelIndex(number, at, row["image_id"]) for at, row in enumerate(group.read(["image_id"]))]
            for number, group in enumerate(groups)
        ]
        self._rows = lru_cache(WINDOW)(lambda number: groups[number].read(COLUMNS))
        self.indexes = [index for group in self._groups for index in group]

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, index: LabelIndex) -> Row:
        return self._rows(index.group)[index.row]

    def shuffled(self, seed: int) -> Iterator[LabelIndex]:
        """Yield every photo in a new order, epoch after epoch."""
        for window in windows([len(group) for group in self._groups], WINDOW, seed):
            yield from (self._groups[group][at] for group, at in window.examples)
