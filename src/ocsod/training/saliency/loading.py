"""A run's batches, decoded in other processes while the model works."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from torch.utils.data import DataLoader, Dataset

from ocsod.core.concurrency import cores
from ocsod.core.progress import Progress, log
from ocsod.dataset.reading import Release, Row
from ocsod.schemas.config.training import Recipe, SaliencyConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.training.saliency.batches import Batch
from ocsod.training.saliency.features import FeatureCache
from ocsod.training.saliency.labels import Labels, Place
from ocsod.training.saliency.network import Network
from ocsod.training.saliency.schedule import Schedule

FEWEST_TO_VALIDATE, MOST_TO_VALIDATE = 20, 200
"""With fewer photos, the best score would be a matter of luck."""
WATCHED_BATCH = 8


class Feed:
    def __init__(self, release: Release, config: SaliencyConfig, accelerator: Accelerator) -> None:
        self._config, self._accelerator = config, accelerator
        self._labels = Labels(release, "train")
        self.schedule = Schedule(config, len(self._labels))
        held_out = Labels(release, "validation")
        self.validates = len(held_out) >= FEWEST_TO_VALIDATE
        self._watched = held_out if self.validates else self._labels
        self._watched_places = self._watched.places[: MOST_TO_VALIDATE if self.validates else WATCHED_BATCH]
        self._cache: FeatureCache | None = None
        self._watched_cache: FeatureCache | None = None

    def encode(self, network: Network, folder: Path, progress: Progress) -> None:
        """Keep a frozen backbone's features of the photos that come back. A GPU makes them as fast anew."""
        config, accelerator = self._config, self._accelerator
        if (
            config.backbone_rate
            or config.zoom > 1
            or accelerator.device.type != "cpu"
            or accelerator.use_distributed
        ):
            return
        self._watched_cache = cache = FeatureCache(folder, network)
        self._fill(cache, network, self._watched, self._watched_places, "Encoding samples", progress)
        if self.schedule.epochs < 2:
            return
        missing = sum(place.image_id not in cache for place in self._labels.places)
        if cache.has_room_for(missing):
            self._fill(cache, network, self._labels, self._labels.places, "Encoding photos", progress)
            self._cache = cache
        else:
            log.print(
                f"warning: {missing * cache.photo_bytes / 1e9:,.1f} GB of features would take over half of "
                f"the free disk at {folder}. Each epoch makes them anew, which is several times slower."
            )

    def batches(self, first_step: int) -> Generator[Batch, None, None]:
        """This process's part of each batch. The order is the same for any number of processes."""
        size, processes = self._config.batch_size, self._accelerator.num_processes
        start = first_step * size + self._accelerator.process_index
        places = islice(
            self._labels.shuffled(self._config.seed), start, self.schedule.steps * size, processes
        )
        workers = self._config.workers
        if workers is None:
            on_cpu = self._accelerator.device.type == "cpu"
            workers = 1 if on_cpu else min(8, max(1, cores() // processes - 1))
        return self._load(self._labels, places, size // processes, self._cache, workers)

    def watched(self) -> list[Batch]:
        """The validation photos; or, if they are too few, some training photos to draw samples of."""
        return list(self._load(self._watched, self._watched_places, WATCHED_BATCH, self._watched_cache))

    def _fill(
        self,
        cache: FeatureCache,
        network: Network,
        labels: Labels,
        places: list[Place],
        stage: str,
        progress: Progress,
    ) -> None:
        """One by one, which on a CPU is as fast as many at once."""
        missing = [place for place in places if place.image_id not in cache]
        for done, batch in enumerate(self._load(labels, missing, 1), len(places) - len(missing) + 1):
            cache.add(batch.on(self._accelerator.device), network)
            progress(stage, done, len(places))

    def _load(
        self,
        labels: Labels,
        places: Iterable[Place],
        size: int,
        cache: FeatureCache | None = None,
        workers: int = 0,
    ) -> Generator[Batch, None, None]:
        """This process reads the shards, so a row group is in memory once however many workers there are."""
        rows = map(labels.__getitem__, places)
        loader: DataLoader[Any] = DataLoader(
            _Decoder(self._config, cache),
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
class _Decoder(Dataset[Batch | OcsodError]):
    recipe: Recipe
    cache: FeatureCache | None

    def __getitem__(self, rows: list[Row]) -> Batch | OcsodError:
        """An error is returned, as the loader would bury a raised one in its worker's traceback."""
        try:
            batch = Batch.decode(rows, self.recipe)
            return batch._replace(features=self.cache.read(batch.ids)) if self.cache else batch
        except ItemError as error:
            return OcsodError(f"The release is damaged: {error}. Copy it again.")
        except OcsodError as error:
            return error
