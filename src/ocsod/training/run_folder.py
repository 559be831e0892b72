"""The folder of a training run, for both trainers. It belongs to one run, which can stop and resume."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, sweep
from ocsod.core.versioned import decode_versioned, write_json
from ocsod.schemas.errors import OcsodError


def world_size() -> int:
    """Return the number of processes that torchrun or Accelerate has started for this run."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    """Only the main process writes the run's folder and prints its messages."""
    return os.environ.get("RANK", "0") == "0"


class RunRecord(Protocol):
    """The JSON file that says which run a folder holds."""

    @property
    def format(self) -> int: ...

    @property
    def finished(self) -> bool: ...

    def settings(self) -> dict[str, Any]:
        """Return the settings that a resumed run must keep."""


RecordT = TypeVar("RecordT", bound=RunRecord)


class RunFolder(ABC, Generic[RecordT]):
    """`record` describes the run that is asked for. It is stored in the file `record_name`."""

    def __init__(self, folder: Path, record_name: str, record: RecordT) -> None:
        self.folder, self.record = folder, record
        self._record_file = folder / record_name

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
            changed = [key for key in before if before[key] != now.get(key)]
            if changes := "; ".join(f"{key} was {before[key]} and is {now.get(key)}" for key in changed):
                advice = "Delete it" if stored.finished else "Put that back to resume it"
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
            self._write(self.record)
            self._prepare()
            yield

    @abstractmethod
    def _prepare(self) -> None:
        """Make the folder ready for training, once it is claimed."""

    def _write(self, record: RecordT) -> None:
        write_json(self._record_file, record)

    def _require_unfinished(self) -> None:
        if (stored := self.stored()) and stored.finished:
            raise OcsodError(f"{self.folder} holds a finished run. Name a new folder with --out.")
