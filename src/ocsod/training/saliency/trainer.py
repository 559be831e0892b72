"""Train a saliency model on a release's pseudo-labels."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import torch
from accelerate import Accelerator
from msgspec.structs import replace

from ocsod.core.progress import Progress, log, silent
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.errors import OcsodError
from ocsod.training.saliency.batches import Batch
from ocsod.training.saliency.checkpoints import ModelHeader, load_state, read_header, save_model, save_state
from ocsod.training.saliency.learner import Learner, open_accelerator
from ocsod.training.saliency.loader import MIN_VALIDATION_PHOTOS, Loader
from ocsod.training.saliency.plots import write_curves, write_samples
from ocsod.training.saliency.run import CurvePoint, History, SaliencyRun, TrainingResult

POINTS, VALIDATIONS = 200, 10
"""The points on the curves and the validations in a whole run. Each validation falls on a point."""


def train(run: SaliencyRun, config: SaliencyConfig, features: Path, progress: Progress) -> None:
    """Under torchrun each process calls this, and the main one alone writes the run's folder."""
    accelerator = open_accelerator()
    if config.batch_size % accelerator.num_processes:
        raise OcsodError(
            f"{accelerator.num_processes} processes cannot share a batch of {config.batch_size} photos. "
            "Set saliency.batch_size to a multiple of their number."
        )
    # These come before the folder is claimed, so that a mistyped setting leaves no run behind.
    trainer = _Trainer(
        run, Loader(run.release, config, accelerator), Learner(config, accelerator), accelerator
    )
    if accelerator.is_main_process:
        with run.claimed():
            trainer.train_and_record(features, config.save_seconds, progress)
    else:
        trainer.train()
    accelerator.end_training()


class _Trainer:
    def __init__(self, run: SaliencyRun, loader: Loader, learner: Learner, accelerator: Accelerator) -> None:
        self.run, self.loader, self.learner, self.accelerator = run, loader, learner, accelerator
        self.schedule = loader.schedule
        resumes = run.state.exists()
        self.history = load_state(run.state, learner.network, learner.optimizer) if resumes else History()

    def train_and_record(self, features: Path, save_seconds: float, progress: Progress) -> None:
        run, learner, history = self.run, self.learner, self.history
        log.print(self._plan())
        began = time.monotonic()
        self.loader.encode(learner.network, features, progress)
        history.encoding_seconds += (saved_at := time.monotonic()) - began
        validation = self.loader.validation_batches()
        with closing(self.loader.batches(history.step)) as batches:
            for point in self._points(batches, progress):
                due = self.schedule.is_due(point.step, VALIDATIONS)
                history.points.append(
                    replace(point, validation_iou=self._keep_best(validation) if due else None)
                )
                if time.monotonic() - saved_at >= save_seconds:
                    save_state(run.state, learner.network, learner.optimizer, history)
                    self._plot(validation[0])
                    saved_at = time.monotonic()
        self._plot(validation[0])
        run.finish(self._result())

    def train(self) -> None:
        with closing(self.loader.batches(self.history.step)) as batches:
            for _ in self._points(batches, silent):
                pass

    def _points(self, batches: Iterator[Batch], progress: Progress) -> Iterator[CurvePoint]:
        """Train to the end, and pause at each point of the curves."""
        history, schedule = self.history, self.schedule
        while history.step < schedule.steps:
            began, waited = time.monotonic(), 0.0
            losses: list[dict[str, torch.Tensor]] = []
            while not (losses and schedule.is_due(history.step, POINTS)):
                asked = time.monotonic()
                batch = next(batches)
                waited += time.monotonic() - asked
                losses.append(self.learner.learn(batch, history.step, schedule))
                history.step += 1
                progress("Training", history.step, schedule.steps)
            means = {name: torch.stack([each[name] for each in losses]).mean().item() for name in losses[0]}
            if not all(map(math.isfinite, means.values())):
                raise OcsodError(
                    f"The loss is no longer a number at step {history.step:,}. Lower saliency.learning_rate."
                )
            seconds = time.monotonic() - began
            history.training_seconds += seconds
            history.waiting_seconds += waited
            yield CurvePoint(history.step, schedule.learning_rate(history.step - 1), means, waited / seconds)

    def _keep_best(self, validation: list[Batch]) -> float | None:
        """Without validation photos, the latest weights count as the best."""
        run, score = self.run, None
        if self.loader.validates:
            score = self.learner.score(batch.on(self.accelerator.device) for batch in validation)
            best = read_header(run.model, ModelHeader).validation_iou if run.model.exists() else None
            if best is not None and not score > best:
                return score
        save_model(run.model, self.learner.network, run.record.origin, self.history.step, score)
        return score

    def _plot(self, batch: Batch) -> None:
        batch = batch.on(self.accelerator.device)
        write_samples(self.run.folder, batch, self.learner.saliency(batch))
        write_curves(self.run.folder, self.history.points)

    def _plan(self) -> str:
        schedule = self.schedule
        lines = [
            f"Training {self.run.folder} on {self._device()}: {schedule.steps:,} steps, "
            f"which are {schedule.epochs:,.1f} epochs of {schedule.photos:,} photos."
        ]
        if schedule.epochs < 1:
            lines.append("The model will not see every photo. Raise --epochs to 1 or more.")
        if not self.loader.validates:
            lines.append(
                f"There are fewer than {MIN_VALIDATION_PHOTOS} validation photos, so the last step is kept."
            )
        if self.history.step:
            lines.append(f"Resuming after step {self.history.step:,}.")
        return "\n".join(lines)

    def _device(self) -> str:
        device, count = self.accelerator.device, self.accelerator.num_processes
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        return f"{count} x {name}" if count > 1 else name

    def _result(self) -> TrainingResult:
        history, kept = self.history, read_header(self.run.model, ModelHeader)
        return TrainingResult(
            photos=self.schedule.photos,
            steps=history.step,
            kept_step=kept.step,
            validation_iou=kept.validation_iou,
            device=self._device(),
            encoding_seconds=history.encoding_seconds,
            training_seconds=history.training_seconds,
            images_per_second=history.step * self.schedule.recipe.batch_size / history.training_seconds,
            data_wait=history.waiting_seconds / history.training_seconds,
        )
