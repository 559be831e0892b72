"""Labelling many photos on all cores, with a cache so that no photo is labelled twice."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import msgspec

from ocsod.core.cache import DiskCache
from ocsod.core.checkpoints import weights_digest
from ocsod.core.concurrency import Cluster, Threads, cores
from ocsod.core.files import transaction
from ocsod.core.images.files import read_photo
from ocsod.core.progress import Progress
from ocsod.schemas.config.pseudolabels import Method, PseudoLabelConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Photo, PseudoLabel
from ocsod.segment.cutouts import Labeller
from ocsod.segment.methods import VERSIONS, label_pixels, load_labeller

LabelResult = tuple[PseudoLabel, ...] | ItemError

STAGE = "Making pseudo-labels"
_LOADING = Lock()


class LabelJob(NamedTuple):
    photo: Photo
    groups: tuple[tuple[Box, ...], ...]
    """Each group gets one label: the union of its boxes' objects."""


class LabelCache(DiskCache[tuple[PseudoLabel, ...]]):
    """The labels of earlier runs. A SAM 2 folder is known by its content, and a Hub model by its name."""

    def __init__(self, folder: Path, config: PseudoLabelConfig) -> None:
        path, name = folder / "pseudo-labels.sqlite", config.sam2_model
        last_written = path.stat().st_mtime if path.exists() else 0
        super().__init__(path, tuple[PseudoLabel, ...])
        weights = weights_digest(name)
        # ocsod 0.2 knew a folder by its path. Its labels hold for the weights that were there at the time.
        path_had_these_weights = digest(name, weights, length=32)
        if self._import_table_of_0_2() and all(
            file.stat().st_ctime < last_written for file in Path(name).glob("*")
        ):
            self[path_had_these_weights] = ()
        self._sam2 = name if not weights or path_had_these_weights in self else weights

    def key(self, job: LabelJob, method: str) -> str:
        version = f"{method}/{VERSIONS.get(method)}" + (f"/{self._sam2}" if method == "sam2" else "")
        return digest(job.photo.id, job.groups, version, length=32)

    def _import_table_of_0_2(self) -> bool:
        """Labels can take hours to make, so they are carried over. Return whether there was such a table."""
        if not self._database.execute("SELECT 1 FROM sqlite_master WHERE name = 'labels'").fetchall():
            return False
        with transaction(self._database):
            for key, labels in self._database.execute("SELECT key, labels FROM labels"):
                self[key] = msgspec.json.decode(labels, type=tuple[PseudoLabel, ...])
            self._database.execute("DROP TABLE labels")
        return True


def label_photos(
    jobs: Sequence[LabelJob],
    method: Method,
    config: PseudoLabelConfig,
    cache: Path,
    progress: Progress,
    cluster: Cluster | None = None,
) -> Iterator[LabelResult]:
    """Yield each job's labels or its error, in order. The labels are cached in the folder `cache`."""
    progress(STAGE, 0, len(jobs))
    with closing(label_stream(jobs, method, config, cache, cluster)) as results:
        for done, result in enumerate(results, 1):
            progress(STAGE, done, len(jobs))
            yield result


def label_stream(
    jobs: Iterable[LabelJob],
    method: Method,
    config: PseudoLabelConfig,
    cache: Path,
    cluster: Cluster | None = None,
) -> Generator[LabelResult, None, None]:
    """This is `label_photos` for a stream of jobs. It takes each job only when a worker needs one."""
    workers = cluster.workers(gpu=method == "sam2") if cluster else Threads(worker_count(config))
    with LabelCache(cache, config) as cached:
        keyed = ((cached.key(job, method), job) for job in jobs)
        looked_up, ahead = tee((key, job, key in cached) for key, job in keyed)
        new_jobs = (job for _, job, known in ahead if not known)
        with closing(workers.map(_Labelling(method, config), new_jobs)) as new:
            for key, _, known in looked_up:
                result = cached[key] if known else next(new)
                # An error is not cached, because the user may repair the file.
                if not known and not isinstance(result, ItemError):
                    cached[key] = result
                yield result


def worker_count(config: PseudoLabelConfig) -> int:
    return config.workers or cores()


@dataclass
class _Labelling:
    """A worker's function. It loads the labeller at its first job, on the machine that runs it."""

    method: Method
    config: PseudoLabelConfig
    labeller: Labeller | None = None

    def __call__(self, job: LabelJob) -> LabelResult:
        with _LOADING:
            self.labeller = self.labeller or load_labeller(self.method, self.config)
        try:
            return label_pixels(read_photo(job.photo), job.groups, self.method, self.labeller)
        except ItemError as error:
            return error
