"""The folder of a saliency run, which belongs to one recipe and one set of labels."""

from functools import cached_property
from typing import Any

import msgspec

from ocsod.core.checkpoints import weights_digest
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.release import PSEUDO_LABELS
from ocsod.training.run_folder import RunFolder, training_shards

FORMAT_VERSION = 1
"""The version of the folder's record, its model and its state."""
MODEL = "model.safetensors"


class CurvePoint(msgspec.Struct, frozen=True):
    step: int
    learning_rate: float
    losses: dict[str, float]
    """The mean of each weighted term since the last point."""
    data_wait: float
    validation_iou: float | None = None


class History(msgspec.Struct):
    step: int = 0
    encoding_seconds: float = 0
    training_seconds: float = 0
    waiting_seconds: float = 0
    points: list[CurvePoint] = []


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
    weights: str = ""
    """The backbone's digest, if it is a folder."""


class SaliencyRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    origin: TrainingInputs
    result: TrainingResult | None = None

    @property
    def finished(self) -> bool:
        return self.result is not None

    def settings(self) -> dict[str, Any]:
        digests = {"the labels' digest": self.origin.labels, "the backbone's digest": self.origin.weights}
        return {name: value for name, value in digests.items() if value} | self.origin.recipe


class SaliencyRun(RunFolder[SaliencyRecord]):
    def __init__(self, release: Release, config: SaliencyConfig, workspace: Workspace) -> None:
        self._recipe = config.recipe.model_dump()
        name = f"{config.preset}-{digest(self._recipe, _labels_digest(release), length=8)}"
        folder = config.out or workspace.root / "models" / name
        self.model, self.state = folder / MODEL, folder / "state.safetensors"
        super().__init__(folder, "run.json", release, PSEUDO_LABELS)

    @cached_property
    def record(self) -> SaliencyRecord:
        inputs = TrainingInputs(
            recipe=self._recipe,
            release=self.release.digest,
            labels=_labels_digest(self.release),
            weights=weights_digest(self._recipe["backbone"]),
        )
        return SaliencyRecord(origin=inputs)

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
        self._finish(msgspec.structs.replace(self.record, result=result))
        self.state.unlink(missing_ok=True)

    def _start(self) -> None:
        """A run that starts over must not compare its scores with those of an earlier model."""
        self.model.unlink(missing_ok=True)


def _labels_digest(release: Release) -> str:
    return digest([shard.name for shard in training_shards(release, PSEUDO_LABELS)])
