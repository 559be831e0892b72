"""Labelling many photos on all cores, each photo once."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from schemas.config.pseudolabels import Method, PseudoLabelConfig
from schemas.errors import ItemError
from schemas.geometry import Box
from schemas.hashing import digest
from schemas.records import Photo, PseudoLabel
from tasks.concurrency import cores
from tasks.imaging.files import read_photo
from tasks.progress import Progress
from tasks.pseudolabels.flagging import label_pixels
from tasks.pseudolabels.methods import Labeller, load_labeller, require_method, version
from tasks.workspace.files import open_database

__all__ = ["STAGE", "Job", "label_photos", "label_stream", "require_method", "worker_count"]

Result = tuple[PseudoLabel, ...] | ItemError

STAGE = "Making pseudo-labels"
LOOKAHEAD = 16
"""Photos queued for each further worker, so that one slow photo keeps no other worker waiting."""
_TABLES = "CREATE TABLE labels (key TEXT PRIMARY KEY, labels BLOB NOT NULL)"


class Job(NamedTuple):
    photo: Photo
    groups: tuple[tuple[Box, ...], ...]
    """Each group gets one label: the union of its boxes' objects."""


def label_photos(
    jobs: Sequence[Job], method: Method, config: PseudoLabelConfig, cache: Path, progress: Progress
) -> Iterator[Result]:
    """Each job's labels, or why it has none, in order. Labels are kept in the folder `cache`."""
    progress(STAGE, 0, len(jobs))
    with closing(label_stream(jobs, method, config, cache)) as results:
        for done, result in enumerate(results, 1):
            progress(STAGE, done, len(jobs))
            yield result


def label_stream(
    jobs: Iterable[Job], method: Method, config: PseudoLabelConfig, cache: Path
) -> Generator[Result, None, None]:
    """As `label_photos`, for jobs that are still being made. They are taken as the workers need them.

    Threads are enough, as every method leaves the GIL for its work; and they die with the process.
    """
    workers = worker_count(config)
    pool = ThreadPoolExecutor(workers, "pseudo-label")
    kept = _Kept(cache)
    queue: deque[tuple[str, Future[Result] | None]] = deque()
    labeller, running = None, 0

    def first() -> Result:
        nonlocal running
        key, future = queue.popleft()
        running -= future is not None
        return kept.add(key, future.result()) if future else kept[key]

    try:
        for job in jobs:
            key = digest(job.photo.id, job.groups, version(method, config), length=32)
            if key in kept:
                queue.append((key, None))
            else:
                labeller = labeller or load_labeller(method, config)
                queue.append((key, pool.submit(_label, job, method, labeller)))
                running += 1
            # A lone worker has no queue: it takes turns with this thread, on one core.
            while queue and (queue[0][1] is None or running > LOOKAHEAD * (workers - 1)):
                yield first()
        while queue:
            yield first()
    finally:
        pool.shutdown(cancel_futures=True)
        kept.close()


def worker_count(config: PseudoLabelConfig) -> int:
    return config.workers or cores()


def _label(job: Job, method: Method, labeller: Labeller) -> Result:
    try:
        return label_pixels(read_photo(job.photo), job.groups, method, labeller)
    except ItemError as error:
        return error


class _Kept:
    """The labels of earlier runs."""

    def __init__(self, cache: Path) -> None:
        self._database = open_database(cache / "pseudo-labels.sqlite", _TABLES, version=1)

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM labels WHERE key = ?", (key,)).fetchone())

    def __getitem__(self, key: str) -> tuple[PseudoLabel, ...]:
        (labels,) = self._database.execute("SELECT labels FROM labels WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(labels, type=tuple[PseudoLabel, ...])

    def add(self, key: str, result: Result) -> Result:
        """A failure is not kept, as the file may be mended."""
        if not isinstance(result, ItemError):
            self._database.execute("REPLACE INTO labels VALUES (?, ?)", (key, msgspec.json.encode(result)))
        return result

    def close(self) -> None:
        self._database.close()
