"""A run's folder: whose it is, where it stands, and its checkpoints."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ocsod.agent.model_folder import TEMPLATES, Stamp, read_stamp
from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, replacing
from ocsod.dataset.examples import ExampleBuilder
from ocsod.dataset.reading import Release
from ocsod.prompts import PromptName
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.training.processes import leads, processes

LOG = "log.jsonl"
_STAGES: tuple[PromptName, ...] = "predict", "reflect"
_FREE_TO_CHANGE = {"checkpoint_steps", "validation_examples", "gradient_checkpointing", "workers"}


@dataclass(frozen=True)
class Run:
    folder: Path
    stamp: Stamp

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def checkpoint(self) -> Path | None:
        """The last one that was written whole."""
        return self.checkpoints / self._pointer.read_text() if self._pointer.is_file() else None

    def keep(self, checkpoint: str) -> None:
        """Go on from this checkpoint, and drop all others."""
        with replacing(self._pointer) as scratch:
            scratch.write_text(checkpoint)
        for other in self.checkpoints.glob("checkpoint-*"):
            if other.name != checkpoint:
                shutil.rmtree(other)

    def finish(self) -> None:
        msgspec.structs.replace(self.stamp, finished=True).write(self.folder)
        shutil.rmtree(self.checkpoints)

    @property
    def _pointer(self) -> Path:
        return self.checkpoints / "latest"


@contextmanager
def open_run(folder: Path, release: Release, tutor: ExampleBuilder) -> Iterator[Run]:
    """Begin a run in an empty folder, or take up the same run where it stopped."""
    run = Run(folder, _stamp(release, tutor))
    _check(run)
    if not leads():
        yield run
        return
    busy = f"Another `ocsod train agent` is writing {folder}. Let it finish."
    with writing_in(folder), exclusively(folder / ".lock", busy):
        _check(run)
        run.stamp.write(folder)
        # A later ocsod may word its built-in templates otherwise.
        (folder / TEMPLATES).mkdir(exist_ok=True)
        for name in _STAGES:
            (folder / TEMPLATES / f"{name}.jinja").write_text(tutor.prompts.sources[name], encoding="utf-8")
        yield run


def _stamp(release: Release, tutor: ExampleBuilder) -> Stamp:
    model = tutor.agent.model
    return Stamp(
        model=str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name,
        prompt_set=model.prompt_set,
        templates=digest([tutor.prompts.sources[name] for name in _STAGES]),
        image_side=model.image_side,
        segmenter=tutor.agent.segmenter if tutor.segments else None,
        release=release.digest,
        processes=processes(),
        finetune=tutor.config.model_dump(mode="json"),
    )


def _check(run: Run) -> None:
    folder, found = run.folder, read_stamp(run.folder)
    if not found:
        if any(folder.glob("[!.]*")):
            raise OcsodError(f"{folder} holds other files. Name a new folder with --out.")
    elif found.finished:
        raise OcsodError(
            f"{folder} holds a finished run. Name a new folder with --out. To train it further, "
            "also give it as --model."
        )
    # Before its first checkpoint a run has nothing to lose, and may be what ran out of memory.
    elif run.checkpoint:
        then, now = _settings(found), _settings(run.stamp)
        if changes := [
            f"{key} was {then.get(key)} and is {now[key]}" for key in now if then.get(key) != now[key]
        ]:
            raise OcsodError(
                f"{folder} holds another run: {'; '.join(changes)}. Put that back to resume it, or name "
                "a new folder with --out."
            )


def _settings(stamp: Stamp) -> dict[str, Any]:
    settings = msgspec.structs.asdict(stamp)
    settings |= settings.pop("finetune")
    # How an update is divided does not change it, so a run may move to other GPUs.
    settings["batch_size x accumulation x GPUs"] = math.prod(
        settings.pop(key) for key in ("batch_size", "accumulation", "processes")
    )
    return {key: value for key, value in settings.items() if key not in _FREE_TO_CHANGE}
