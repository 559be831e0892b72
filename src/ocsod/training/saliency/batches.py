"""A release's rows as tensors, and their augmentation."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Row
from ocsod.schemas.config.training import Recipe
from ocsod.segment.boxes import filled
from ocsod.training.saliency.network import squared

COLUMNS = "image_id", "image", "mask", "boxes", "confidence"
_BEYOND_THE_PHOTO = 0.5


class Batch(NamedTuple):
    ids: Sequence[str]
    planes: Tensor
    """Photos x 5 x side x side: red, green, blue, the target and the filled boxes. They move as one."""
    confidence: Tensor
    features: Sequence[Tensor] = ()
    """The backbone's, if they are known already."""

    @classmethod
    def decode(cls, rows: Sequence[Row], recipe: Recipe) -> Self:
        """In bytes, which are a quarter of the size to send to another process or to a GPU."""
        planes = torch.stack([_planes(row, recipe) for row in rows])
        return cls([row["image_id"] for row in rows], planes, torch.tensor([r["confidence"] for r in rows]))

    def on(self, device: torch.device) -> Self:
        """On the device, and from 0 to 1."""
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
    """Half of the photos mirrored, and all zoomed and moved. Known features can be mirrored, not zoomed."""
    mirror = torch.rand(len(batch.planes), 1, 1, 1, device=batch.planes.device) < 0.5
    planes, *features = (torch.where(mirror, each.flip(-1), each) for each in (batch.planes, *batch.features))
    if zoom > 1:
        return batch._replace(planes=_zoomed(planes, zoom), features=())
    return batch._replace(planes=planes, features=features)


def _zoomed(planes: Tensor, most: float) -> Tensor:
    """An enlarged photo still fills the square, and a shrunk one lies wholly within it, on grey."""
    draws = torch.rand(len(planes), 3, 1, device=planes.device) * 2 - 1
    window = most ** draws[:, :1]
    transform = torch.cat([window * torch.eye(2, device=planes.device), draws[:, 1:] * (1 - window)], dim=2)
    grid = functional.affine_grid(transform, list(planes.shape), align_corners=False)
    beyond = planes.new_zeros(planes.shape[1], 1, 1)
    beyond[:3] = _BEYOND_THE_PHOTO
    return functional.grid_sample(planes - beyond, grid, align_corners=False) + beyond


def _planes(row: Row, recipe: Recipe) -> Tensor:
    photo = read_photo(row["image"])
    boxes = filled(row["boxes"], photo.shape) * np.uint8(255)
    target = boxes if recipe.target == "boxes" else read_mask(row["mask"]) * np.uint8(255)
    return torch.cat([squared(each, recipe.side) for each in (photo, target, boxes)])
