"""`ocsod train saliency` and its flow. What can be refused is, before torch takes its seconds to load."""

from pathlib import Path
from typing import NamedTuple

from ocsod.core.disk_space import writing_in
from ocsod.core.environment import let_torch_threads_sleep, require_extra
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.config import BuildConfig
from ocsod.training.processes import leads
from ocsod.training.saliency.run import Result, Run


class Trained(NamedTuple):
    folder: Path
    result: Result

    def account(self) -> list[str]:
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


def train_saliency(config: BuildConfig, release: Path | None, progress: Progress) -> Trained | None:
    """`release` is the workspace's by default. Of torchrun's processes, only the first gets an answer."""
    workspace = Workspace(config.workspace)
    opened = Release(release or workspace.root)
    run = Run.of(opened, config.saliency, workspace)
    if not run.result():
        require_extra("train", "Training")
        let_torch_threads_sleep()
        from ocsod.training.saliency.trainer import train

        with writing_in(run.folder):
            train(run, opened, config.saliency, workspace.cache / "features", progress)
    elif leads():
        log.print("These labels and settings have their model already.")
    return Trained(run.folder, result) if leads() and (result := run.result()) else None
