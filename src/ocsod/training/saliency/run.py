"""The folder of a saliency run, which belongs to one recipe and one set of labels."""

from typing import Any

import msgspec

from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.release import PSEUDO_LABELS
from ocsod.training.run_folder import RunFolder

FORMAT_VERSION = 1
"""The version of the folder's record, its model and its state."""
MODEL = "model.safetensors"


class TrainingResult(msgspec.Struct, frozen=True):
    photos: int
    steps: int
    kept_step: int
    validation_iou: float | None
    """It is None if there were too few validation photos to choose a step by."""
    device: str
    encoding_seconds: float
    training_seconds: float
    """This and the two figures below cover the updates alone."""
    images_per_second: float
    data_wait: float


class TrainingInputs(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    recipe: dict[str, Any]
    release: str
    labels: str
    """A digest of the shards that the run reads. A review changes the release's digest, but not this one."""


class SaliencyRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    origin: TrainingInputs
    result: TrainingResult | None = None

    @property
    def finished(self) -> bool:
        return self.result is not None

    def settings(self) -> dict[str, Any]:
        return {"the labels' digest": self.origin.labels, **self.origin.recipe}


class SaliencyRun(RunFolder[SaliencyRecord]):
    def __init__(self, release: Release, config: SaliencyConfig, workspace: Workspace) -> None:
        release.require(PSEUDO_LABELS, "train")
        shards = *release.shards(PSEUDO_LABELS, "train"), *release.shards(PSEUDO_LABELS, "validation")
        labels, recipe = digest([shard.name for shard in shards]), config.recipe.model_dump()
        name = f"{config.preset}-{digest(recipe, labels, length=8)}"
        record = SaliencyRecord(origin=TrainingInputs(recipe=recipe, release=release.digest, labels=labels))
        super().__init__(config.out or workspace.root / "models" / name, "run.json", record)
        self.release = release
        self.model = self.folder / MODEL
        self.state = self.folder / "state.safetensors"

    @property
    def can_resume(self) -> bool:
        return self.state.exists()

    def result(self) -> TrainingResult | None:
        """Return None until the run has finished. Refuse a folder that is not this run's."""
        result = stored.result if (stored := self.stored()) else None
        if result and not self.model.exists():
            raise OcsodError(f"{self.model} is missing. Delete {self.folder} to train it again.")
        return result

    def finish(self, result: TrainingResult) -> None:
        self._write(msgspec.structs.replace(self.record, result=result))
        self.state.unlink(missing_ok=True)

    def _prepare(self) -> None:
        """A run that starts over must not compare its scores with those of an earlier model."""
        if not self.can_resume:
            self.model.unlink(missing_ok=True)
