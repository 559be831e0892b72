"""What a build has done so far, kept on disk so that other commands can watch it or look at its remains."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import msgspec

from ocsod.core.files import exclusively, read_records, write_records
from ocsod.core.workspace import Workspace
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Annotation, Photo, Record, Scene
from ocsod.schemas.summary import ModelProof, Usage
from ocsod.tasks.annotation.worksheet import pending

_SECONDS_BETWEEN_WRITES = 2


class BuildState(Record, frozen=True):
    stage: str
    done: int
    total: int
    usage: dict[str, Usage]
    reader: ModelProof | None = None
    seconds_left: float | None = None
    """For this stage, at the rate of its photos that needed a call."""


class _SceneHead(Record, frozen=True):
    photo: Photo


class _EntryHead(Record, frozen=True):
    """The part of an entry that says whose it is. It is much quicker to decode than the whole."""

    scene: _SceneHead


_ENTRY = msgspec.json.Decoder(_EntryHead)


class Journal:
    """A photo is entered after each stage that it passes. Its last entry counts."""

    def __init__(self, workspace: Workspace, file: BinaryIO, usage: Callable[[], dict[str, Usage]]) -> None:
        self._workspace, self._file, self._usage = workspace, file, usage
        self.reader: ModelProof | None = None
        self._stage, self._done, self._total, self._written_at = "Starting", 0, 0, 0.0
        self._calls, self._first_paid = 0, (0.0, 0)

    def add(self, annotation: Annotation) -> None:
        self._file.write(msgspec.json.encode(annotation) + b"\n")
        self._file.flush()

    def progress(self, stage: str, done: int, total: int) -> None:
        is_new = stage != self._stage
        self._stage, self._done, self._total = stage, done, total
        if is_new or time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.write_state(restart_clock=is_new)

    def write_state(self, *, restart_clock: bool = False) -> None:
        usage, now = self._usage(), time.monotonic()
        calls = sum(each.calls for each in usage.values())
        if restart_clock or calls == self._calls:  # Stored replies are no measure of the model's speed.
            self._first_paid, self._calls = (now, self._done), calls
        since, before = self._first_paid
        left = (
            (now - since) / (self._done - before) * (self._total - self._done)
            if self._done > before
            else None
        )
        state = BuildState(self._stage, self._done, self._total, usage, self.reader, left)
        write_records(self._workspace.build_state, [state])
        self._written_at = now


@contextmanager
def open_journal(workspace: Workspace, usage: Callable[[], dict[str, Usage]]) -> Iterator[Journal]:
    workspace.journal.unlink(missing_ok=True)  # A command that is reading the old one keeps it whole.
    with _locked(workspace, wait=60), workspace.journal.open("wb") as file:
        journal = Journal(workspace, file, usage)
        journal.write_state()
        try:
            yield journal
        finally:
            with suppress(OSError):  # A full disk must not hide the error that stopped the build.
                journal.write_state()


def delete_journal(workspace: Workspace) -> None:
    """Call this once a ledger holds all that the journal does."""
    for path in workspace.build_state, workspace.journal:
        path.unlink(missing_ok=True)


def read_state(workspace: Workspace) -> BuildState | None:
    """Return None unless the last build has begun to annotate and has not ended."""
    try:
        return msgspec.json.decode(workspace.build_state.read_bytes(), type=BuildState)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def read_journal(workspace: Workspace) -> Iterator[Annotation]:
    """Yield each photo's last entry, and then each photo that has none as pending."""
    places: dict[str, int] = {}
    # The build may be writing a line, may have been killed in one, or may have just ended.
    with suppress(FileNotFoundError), workspace.journal.open("rb") as file:
        with suppress(msgspec.DecodeError):
            for line in iter(file.readline, b""):
                places[_ENTRY.decode(line).scene.photo.id] = file.tell() - len(line)
        for place in places.values():
            file.seek(place)
            yield msgspec.json.decode(file.readline(), type=Annotation)
    for scene in read_records(workspace.scenes, Scene):
        if scene.photo.id not in places:
            yield pending(scene, "not_reached")


def is_running(workspace: Workspace) -> bool:
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(workspace, wait=0))
        except OcsodError:
            return True
    return False


@contextmanager
def _locked(workspace: Workspace, wait: float) -> Iterator[None]:
    """This is not the workspace's own lock, so a look at it never keeps a build from starting."""
    with exclusively(
        workspace.build / "journal.lock", f"Another build is running in {workspace.root}.", wait
    ):
        yield
