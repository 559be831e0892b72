"""The work of `ocsod train saliency` and its flow. Bad input is refused before torch is imported."""

from pathlib import Path
from typing import NamedTuple

from ocsod.core.environment import let_torch_threads_sleep, require_extra
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.config import BuildConfig
from ocsod.training.run_folder import is_main_process
from ocsod.training.saliency.run import SaliencyRun, TrainingResult


class TrainedModel(NamedTuple):
    folder: Path
    result: TrainingResult

    def summary(self) -> list[str]:
        """Return the lines to print when the run has finished."""
        result = self.result
        kept = "the last is kept"
        if (score := result.validation_iou) is not None:
            kept = (
                f"step {result.kept_step:,} is kept, with a soft IoU of {score:.3f} on the validation labels"
            )
        encoding = f", after {result.encoding_seconds:,.0f} s of encoding" * (result.encoding_seconds >= 1)
        return [
            f"{result.steps:,} steps on {result.photos:,} photos; {kept}.",
            f"{result.training_seconds:,.0f} s on {result.device}{encoding}: {result.images_per_second:,.1f} "
            f"images a second, and {result.data_wait:.1%} of the time waiting for data.",
            f"The model, its curves and its samples are in {self.folder}.",
        ]


def train_saliency(config: BuildConfig, release: Path | None, progress: Progress) -> TrainedModel | None:
    """`release` is the workspace's by default. Of torchrun's processes, only the main one gets a result."""
    workspace = Workspace(config.workspace)
    run = SaliencyRun(Release(release or workspace.root), config.saliency, workspace)
    if not run.result():
        require_extra("train", "Training")
        let_torch_threads_sleep()
        from ocsod.training.saliency.trainer import train

        train(run, config.saliency, workspace.cache / "features", progress)
    elif is_main_process():
        log.print("A model is already trained on these labels with these settings.")
    return TrainedModel(run.folder, result) if is_main_process() and (result := run.result()) else None
