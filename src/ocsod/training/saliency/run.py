"""A run's folder, which belongs to one recipe and one set of labels for good."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from ocsod.core.files import exclusively, replacing, sweep
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.release import PSEUDO_LABELS

FORMAT_VERSION = 1
"""Of the folder, its model and its state."""
MODEL = "model.safetensors"


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION


S = TypeVar("S", bound=Stored)


class Result(msgspec.Struct, frozen=True):
    photos: int
    steps: int
    kept_step: int
    validation_iou: float | None
    """None if there were too few validation photos to choose by."""
    device: str
    encoding_seconds: float
    training_seconds: float
    """Of the updates alone, like the two figures below."""
    images_per_second: float
    data_wait: float


class Origin(Stored, frozen=True, kw_only=True):
    recipe: dict[str, Any]
    release: str
    labels: str
    """A digest of the shards that the run reads. Unlike the release's, a review leaves it as it is."""


class _Card(Stored, frozen=True, kw_only=True):
    origin: Origin
    result: Result | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    origin: Origin

    @classmethod
    def of(cls, release: Release, config: SaliencyConfig, workspace: Workspace) -> Self:
        release.require(PSEUDO_LABELS, "train")
        shards = *release.shards(PSEUDO_LABELS, "train"), *release.shards(PSEUDO_LABELS, "validation")
        labels, recipe = digest([shard.name for shard in shards]), config.recipe.model_dump()
        name = f"{config.preset}-{digest(recipe, labels, length=8)}"
        origin = Origin(recipe=recipe, release=release.digest, labels=labels)
        return cls(config.out or workspace.root / "models" / name, origin)

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def state(self) -> Path:
        return self.folder / "state.safetensors"

    @property
    def card(self) -> Path:
        return self.folder / "run.json"

    def result(self) -> Result | None:
        """None until the run has finished. A folder that is not this run's is refused."""
        # In this order, as another process of the run may be writing the card.
        occupied = any(not path.name.startswith(".") for path in self.folder.glob("*"))
        if not self.card.exists():
            if occupied:
                raise OcsodError(f"{self.folder} holds other files. Name a new folder with --out.")
            return None
        card = decoded(self.card.read_bytes(), _Card, self.card)
        # Before it saves its state a run has nothing to lose, and may be what ran out of memory.
        if (card.result or self.state.exists()) and (difference := _difference(card.origin, self.origin)):
            raise OcsodError(
                f"{self.folder} holds a run {difference}. Name a new folder with --out, or delete that one."
            )
        if card.result and not self.model.exists():
            raise OcsodError(f"{self.model} is missing. Delete {self.folder} to train it again.")
        return card.result

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with exclusively(self.folder / ".lock", f"Another run is training in {self.folder}. Wait for it."):
            if self.result():
                raise OcsodError(f"Another run has just finished in {self.folder}.")
            sweep(self.folder)
            if not self.state.exists():
                self.model.unlink(missing_ok=True)
            self._write(None)
            yield

    def finish(self, result: Result) -> None:
        self._write(result)
        self.state.unlink(missing_ok=True)

    def _write(self, result: Result | None) -> None:
        content = msgspec.json.encode(_Card(origin=self.origin, result=result))
        with replacing(self.card) as scratch:
            scratch.write_bytes(msgspec.json.format(content) + b"\n")


def decoded(content: bytes | str, kind: type[S], path: Path) -> S:
    try:
        if msgspec.json.decode(content, type=Stored).format > FORMAT_VERSION:
            raise OcsodError(f"{path} was written by a newer ocsod. Upgrade ocsod.")
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} is damaged, or is another kind of file: {error}.") from None


def _difference(there: Origin, here: Origin) -> str:
    if there.labels != here.labels:
        return f"on other labels, those of the release {there.release}"
    changed = [
        f"{key} = {value} (now {here.recipe.get(key)})"
        for key, value in there.recipe.items()
        if value != here.recipe.get(key)
    ]
    return f"with {', '.join(changed)}" if changed else ""
