"""The folder of a training run, for both trainers. It belongs to one run, which can stop and resume."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, replacing, sweep
from ocsod.core.progress import log
from ocsod.core.versioned import decode_versioned, write_json
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError


def world_size() -> int:
    """Return the number of processes that torchrun or Accelerate has started for this run."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    """Only the main process writes the run's folder and prints its messages."""
    return os.environ.get("RANK", "0") == "0"


def training_shards(release: Release, config: str) -> list[Path]:
    """No trainer reads the test split."""
    return [*release.shards(config, "train"), *release.shards(config, "validation")]


class RunRecord(Protocol):
    """The JSON file that says which run a folder holds."""

    @property
    def format(self) -> int: ...

    @property
    def finished(self) -> bool: ...

    def settings(self) -> dict[str, Any]:
        """Return the settings that a resumed run must keep. One that is not known is left out."""


RecordT = TypeVar("RecordT", bound=RunRecord)


class RunFolder(ABC, Generic[RecordT]):
    """The run's record is stored in the file `record_name`. It trains on the release's config `config`.

    A build may replace the release while a run is stopped. So the folder keeps a snapshot of the shards that
    the run reads, and the run resumes on those.
    """

    def __init__(self, folder: Path, record_name: str, release: Release, config: str) -> None:
        self.folder, self._record_file, self._config = folder, folder / record_name, config
        self._snapshot = folder / ".release"
        self._snapshot_origin = self._snapshot / "origin"
        self.release = self._replaced_release(release) or release
        self.release.require(config, "train")

    @property
    @abstractmethod
    def record(self) -> RecordT:
        """The record of the run that is asked for."""

    @property
    @abstractmethod
    def can_resume(self) -> bool:
        """Whether the folder holds a checkpoint to resume from."""

    def stored(self) -> RecordT | None:
        """Return the folder's record, or None for a new folder. Refuse a folder that is not this run's."""
        folder, path = self.folder, self._record_file
        # The files are listed first, as another process of the run may be writing the record.
        occupied = any(folder.glob("[!.]*"))
        if not path.exists():
            if occupied:
                raise OcsodError(f"{folder} holds other files. Name a new folder with --out.")
            return None
        stored = decode_versioned(path.read_bytes(), type(self.record), self.record.format, path)
        # A run with no checkpoint has nothing to lose. It may be the one that ran out of memory.
        if stored.finished or self.can_resume:
            before, now = stored.settings(), self.record.settings()
            changed = [key for key in before if key in now and before[key] != now[key]]
            if changes := "; ".join(f"{key} was {before[key]} and is {now[key]}" for key in changed):
                advice = "Delete it" if stored.finished else "Restore its settings to resume it"
                raise OcsodError(
                    f"{folder} holds another run: {changes}. {advice}, or name a new folder with --out."
                )
        return stored

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Start this run in the folder, or resume it. No other run can write there meanwhile."""
        self._require_unfinished()
        if not is_main_process():
            yield
            return
        busy = f"Another run is training in {self.folder}. Let it finish."
        with writing_in(self.folder), exclusively(self.folder / ".lock", busy):
            self._require_unfinished()
            sweep(self.folder)
            write_json(self._record_file, self.record)
            if self.release.folder == self._snapshot:
                log.print("A build has changed the release. This run resumes on the rows that it began with.")
            else:
                self._take_snapshot()
            if not self.can_resume:
                self._start()
            yield

    @abstractmethod
    def _start(self) -> None:
        """Make the claimed folder ready for a run that has no checkpoint yet."""

    def _finish(self, record: RecordT) -> None:
        write_json(self._record_file, record)
        shutil.rmtree(self._snapshot)

    def _replaced_release(self, release: Release) -> Release | None:
        """Return the snapshot if it is an earlier state of `release`. Another release gets None."""
        origin = self._snapshot_origin
        if self.can_resume and origin.is_file() and origin.read_bytes() == bytes(release.folder.resolve()):
            snapshot = Release(self._snapshot)
            return snapshot if snapshot.digest != release.digest else None
        return None

    def _take_snapshot(self) -> None:
        """Hard links take no disk space. The shards are copied only where links are not possible."""
        release, data = self.release, self._snapshot / "data"
        for split in "train", "validation":
            release.groups(self._config, split)  # This names a missing or damaged shard.
        data.mkdir(parents=True, exist_ok=True)
        wanted = {data / shard.name: shard for shard in training_shards(release, self._config)}
        present = set(data.iterdir())
        for other in present - wanted.keys():
            other.unlink()
        for link in wanted.keys() - present:
            try:
                link.hardlink_to(wanted[link].resolve())
            except OSError:
                with replacing(link) as scratch:
                    shutil.copyfile(wanted[link], scratch)
        for path, content in (
            (self._snapshot / "README.md", release.card),
            (self._snapshot_origin, bytes(release.folder.resolve())),
        ):
            with replacing(path) as scratch:
                scratch.write_bytes(content)

    def _require_unfinished(self) -> None:
        if (stored := self.stored()) and stored.finished:
            raise OcsodError(f"{self.folder} holds a finished run. Name a new folder with --out.")
