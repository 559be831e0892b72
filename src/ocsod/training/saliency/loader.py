"""Load a run's batches in other processes, and cache a frozen backbone's features on disk."""

import hashlib
import shutil
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ocsod.core.concurrency import cores
from ocsod.core.files import replacing
from ocsod.core.progress import Progress, log
from ocsod.dataset.reading import Release, Row
from ocsod.schemas.config.training import Recipe, SaliencyConfig
from ocsod.schemas.errors import ItemError, OcsodError, first_line
from ocsod.schemas.hashing import digest
from ocsod.training.saliency.batches import Batch, LabelIndex, LabelSplit
from ocsod.training.saliency.learner import Schedule
from ocsod.training.saliency.network import SaliencyNetwork

MIN_VALIDATION_PHOTOS, MAX_VALIDATION_PHOTOS = 20, 200
"""With fewer photos, the best score would be a matter of luck."""
VALIDATION_BATCH = 8
FEATURES_VERSION = 1
"""It is part of the cache folder's name. Raise it whenever the same weights would give other features."""


class FeatureCache:
    """The features depend on no label, so all runs with one backbone and side share them."""

    def __init__(self, root: Path, network: SaliencyNetwork) -> None:
        weights = save({name: each.contiguous() for name, each in network.backbone.state_dict().items()})
        key = digest(FEATURES_VERSION, hashlib.sha256(weights).hexdigest(), network.side)
        self.folder = root / f"{network.architecture}-{network.side}-{key}"
        self.folder.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            features = network.encode(torch.zeros(1, 3, network.side, network.side))
        self.photo_bytes = sum(each.half().nbytes for each in features)
        self._layers = len(features)

    def __contains__(self, image_id: str) -> bool:
        return self._path(image_id).exists()

    def fits_on_disk(self, photos: int) -> bool:
        return photos * self.photo_bytes <= shutil.disk_usage(self.folder).free / 2

    @torch.no_grad()
    def add(self, batch: Batch, network: SaliencyNetwork) -> None:
        features = network.encode(batch.photo)
        for index, image_id in enumerate(batch.ids):
            # The decoder takes the channels last.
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
        # The id is hashed, because in another person's release it could be a path.
        return self.folder / f"{digest(image_id)}.safetensors"


class Loader:
    def __init__(self, release: Release, config: SaliencyConfig, accelerator: Accelerator) -> None:
        self._config, self._accelerator = config, accelerator
        self._labels = LabelSplit(release, "train")
        self.schedule = Schedule(config, len(self._labels))
        held_out = LabelSplit(release, "validation")
        self.validates = len(held_out) >= MIN_VALIDATION_PHOTOS
        self._validation = held_out if self.validates else self._labels
        self._validation_indexes = self._validation.indexes[
            : MAX_VALIDATION_PHOTOS if self.validates else VALIDATION_BATCH
        ]
        self._cache: FeatureCache | None = None
        self._validation_cache: FeatureCache | None = None

    def encode(self, network: SaliencyNetwork, folder: Path, progress: Progress) -> None:
        """Cache a frozen backbone's features of the photos that repeat. A GPU is as fast with no cache."""
        config, accelerator = self._config, self._accelerator
        if (
            config.backbone_rate
            or config.zoom > 1
            or accelerator.device.type != "cpu"
            or accelerator.use_distributed
        ):
            return
        self._validation_cache = cache = FeatureCache(folder, network)
        self._fill(cache, network, self._validation, self._validation_indexes, "Encoding samples", progress)
        if self.schedule.epochs < 2:
            return
        missing = sum(index.image_id not in cache for index in self._labels.indexes)
        if cache.fits_on_disk(missing):
            self._fill(cache, network, self._labels, self._labels.indexes, "Encoding photos", progress)
            self._cache = cache
        else:
            log.print(
                f"warning: {missing * cache.photo_bytes / 1e9:,.1f} GB of features would take over half of "
                f"the free disk at {folder}. Each epoch computes them again, which is several times slower."
            )

    def batches(self, first_step: int) -> Generator[Batch, None, None]:
        """Yield this process's part of each batch. The order is the same for any number of them."""
        size, processes = self._config.batch_size, self._accelerator.num_processes
        start = first_step * size + self._accelerator.process_index
        indexes = islice(
            self._labels.shuffled(self._config.seed), start, self.schedule.steps * size, processes
        )
        workers = self._config.workers
        if workers is None:
            on_cpu = self._accelerator.device.type == "cpu"
            workers = 1 if on_cpu else min(8, max(1, cores() // processes - 1))
        return self._load(self._labels, indexes, size // processes, self._cache, workers)

    def validation_batches(self) -> list[Batch]:
        """Return the validation photos. If they are too few, return some training photos to show."""
        return list(
            self._load(self._validation, self._validation_indexes, VALIDATION_BATCH, self._validation_cache)
        )

    def _fill(
        self,
        cache: FeatureCache,
        network: SaliencyNetwork,
        labels: LabelSplit,
        indexes: list[LabelIndex],
        stage: str,
        progress: Progress,
    ) -> None:
        """The photos are encoded one by one, which on a CPU is as fast as in batches."""
        missing = [index for index in indexes if index.image_id not in cache]
        for done, batch in enumerate(self._load(labels, missing, 1), len(indexes) - len(missing) + 1):
            cache.add(batch.on(self._accelerator.device), network)
            progress(stage, done, len(indexes))

    def _load(
        self,
        labels: LabelSplit,
        indexes: Iterable[LabelIndex],
        size: int,
        cache: FeatureCache | None = None,
        workers: int = 0,
    ) -> Generator[Batch, None, None]:
        """This process reads the shards, so a row group is in memory once however many workers there are."""
        rows = map(labels.__getitem__, indexes)
        loader: DataLoader[Any] = DataLoader(
            _BatchDecoder(self._config, cache),
            batch_size=None,
            sampler=iter(lambda: list(islice(rows, size)), []),
            num_workers=workers,
            pin_memory=self._accelerator.device.type == "cuda",
        )
        for batch in loader:
            if isinstance(batch, OcsodError):
                raise batch
            yield batch


@dataclass(frozen=True)
class _BatchDecoder(Dataset[Batch | OcsodError]):
    recipe: Recipe
    cache: FeatureCache | None

    def __getitem__(self, rows: list[Row]) -> Batch | OcsodError:
        """An error is returned, because the loader would add its worker's traceback to a raised one."""
        try:
            batch = Batch.decode(rows, self.recipe)
            return batch._replace(features=self.cache.read(batch.ids)) if self.cache else batch
        except ItemError as error:
            return OcsodError(f"The release is damaged: {error}. Copy it again.")
        except OcsodError as error:
            return error
