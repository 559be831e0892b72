"""A frozen backbone's features, made once for each photo and kept on disk."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ocsod.core.files import replacing
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.hashing import digest
from ocsod.training.saliency.batches import Batch
from ocsod.training.saliency.network import Network

FORMAT_VERSION = 1
"""Part of the folder's name. Raise it whenever the same weights would give other features."""


class FeatureCache:
    """It depends on no label, so all runs with one backbone and side share it."""

    def __init__(self, root: Path, network: Network) -> None:
        weights = save({name: each.contiguous() for name, each in network.backbone.state_dict().items()})
        key = digest(FORMAT_VERSION, hashlib.sha256(weights).hexdigest(), network.side)
        self.folder = root / f"{network.architecture}-{network.side}-{key}"
        self.folder.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            features = network.encode(torch.zeros(1, 3, network.side, network.side))
        self.photo_bytes = sum(each.half().nbytes for each in features)
        self._layers = len(features)

    def __contains__(self, image_id: str) -> bool:
        return self._path(image_id).exists()

    def has_room_for(self, photos: int) -> bool:
        return photos * self.photo_bytes <= shutil.disk_usage(self.folder).free / 2

    @torch.no_grad()
    def add(self, batch: Batch, network: Network) -> None:
        features = network.encode(batch.photo)
        for index, image_id in enumerate(batch.ids):
            # Channels last, as the decoder takes them.
            layers = {
                str(at): each[index].movedim(0, -1).half().contiguous() for at, each in enumerate(features)
            }
            with replacing(self._path(image_id)) as scratch:
                scratch.write_bytes(save(layers))

    def read(self, image_ids: Sequence[str]) -> list[Tensor]:
        try:
            photos = [load_file(self._path(image_id)) for image_id in image_ids]
        except (OSError, SafetensorError) as error:
            raise OcsodError(
                f"The features in {self.folder} are damaged: {first_line(error)}. "
                "Delete that folder, and run the command again."
            ) from None
        return [torch.stack([each[str(at)] for each in photos]).movedim(-1, 1) for at in range(self._layers)]

    def _path(self, image_id: str) -> Path:
        # The id comes from a shard, which may be anyone's.
        return self.folder / f"{digest(image_id)}.safetensors"
