"""From a release's pseudo-labels to a model."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import torch
from accelerate import Accelerator
from msgspec.structs import replace

from ocsod.core.progress import Progress, log, silent
from ocsod.dataset.reading import Release
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.errors import OcsodError
from ocsod.training.saliency.batches import Batch
from ocsod.training.saliency.checkpoints import ModelStamp, load_state, read_stamp, save_model, save_state
from ocsod.training.saliency.journal import Journal, Point, write_curves, write_samples
from ocsod.training.saliency.learner import Learner, open_accelerator
from ocsod.training.saliency.loading import FEWEST_TO_VALIDATE, Feed
from ocsod.training.saliency.run import Result, Run

POINTS, VALIDATIONS = 200, 10
"""In a whole run. Each validation falls on a point."""


def train(run: Run, release: Release, config: SaliencyConfig, features: Path, progress: Progress) -> None:
    """Under torchrun each process calls this, and the first alone writes the run's folder."""
    accelerator = open_accelerator()
    if config.batch_size % accelerator.num_processes:
        raise OcsodError(
            f"{accelerator.num_processes} processes cannot share a batch of {config.batch_size} photos. "
            "Set saliency.batch_size to a multiple of their number."
        )
    # These come before the folder is claimed, so that a mistyped setting leaves no run behind.
    trainer = _Trainer(run, Feed(release, config, accelerator), Learner(config, accelerator), accelerator)
    if accelerator.is_main_process:
        with run.claimed():
            trainer.lead(features, config.save_seconds, progress)
    else:
        trainer.follow()
    accelerator.end_training()


class _Trainer:
    def __init__(self, run: Run, feed: Feed, learner: Learner, accelerator: Accelerator) -> None:
        self.run, self.feed, self.learner, self.accelerator = run, feed, learner, accelerator
        self.schedule = feed.schedule
        resumes = run.state.exists()
        self.journal = load_state(run.state, learner.network, learner.optimizer) if resumes else Journal()

    def lead(self, features: Path, save_seconds: float, progress: Progress) -> None:
        run, learner, journal = self.run, self.learner, self.journal
        log.print(self._plan())
        began = time.monotonic()
        self.feed.encode(learner.network, features, progress)
        journal.encoding_seconds += (saved_at := time.monotonic()) - began
        watched = self.feed.watched()
        with closing(self.feed.batches(journal.step)) as batches:
            for point in self._points(batches, progress):
                due = self.schedule.is_due(point.step, VALIDATIONS)
                journal.points.append(
                    replace(point, validation_iou=self._keep_best(watched) if due else None)
                )
                if time.monotonic() - saved_at >= save_seconds:
                    save_state(run.state, learner.network, learner.optimizer, journal)
                    self._draw(watched[0])
                    saved_at = time.monotonic()
        self._draw(watched[0])
        run.finish(self._result())

    def follow(self) -> None:
        with closing(self.feed.batches(self.journal.step)) as batches:
            for _ in self._points(batches, silent):
                pass

    def _points(self, batches: Iterator[Batch], progress: Progress) -> Iterator[Point]:
        """Train to the end, and pause at each point of the curves."""
        journal, schedule = self.journal, self.schedule
        while journal.step < schedule.steps:
            began, waited = time.monotonic(), 0.0
            losses: list[dict[str, torch.Tensor]] = []
            while not (losses and schedule.is_due(journal.step, POINTS)):
                asked = time.monotonic()
                batch = next(batches)
                waited += time.monotonic() - asked
                losses.append(self.learner.learn(batch, journal.step, schedule))
                journal.step += 1
                progress("Training", journal.step, schedule.steps)
            means = {name: torch.stack([each[name] for each in losses]).mean().item() for name in losses[0]}
            if not all(map(math.isfinite, means.values())):
                raise OcsodError(
                    f"The loss is no longer a number at step {journal.step:,}. Lower saliency.learning_rate."
                )
            seconds = time.monotonic() - began
            journal.training_seconds += seconds
            journal.waiting_seconds += waited
            yield Point(journal.step, schedule.learning_rate(journal.step - 1), means, waited / seconds)

    def _keep_best(self, watched: list[Batch]) -> float | None:
        """Without validation photos, the latest weights count as the best."""
        run, score = self.run, None
        if self.feed.validates:
            score = self.learner.score(batch.on(self.accelerator.device) for batch in watched)
            best = read_stamp(run.model, ModelStamp).validation_iou if run.model.exists() else None
            if best is not None and not score > best:
                return score
        save_model(run.model, self.learner.network, run.origin, self.journal.step, score)
        return score

    def _draw(self, batch: Batch) -> None:
        batch = batch.on(self.accelerator.device)
        write_samples(self.run.folder, batch, self.learner.saliency(batch))
        write_curves(self.run.folder, self.journal.points)

    def _plan(self) -> str:
        schedule = self.schedule
        lines = [
            f"Training {self.run.folder} on {self._device()}: {schedule.steps:,} steps, "
            f"which are {schedule.epochs:,.1f} epochs of {schedule.photos:,} photos."
        ]
        if schedule.epochs < 1:
            lines.append("Some photos are never shown. Ask for more with --epochs.")
        if not self.feed.validates:
            lines.append(f"There are under {FEWEST_TO_VALIDATE} validation photos, so the last step is kept.")
        if self.journal.step:
            lines.append(f"Going on from step {self.journal.step:,}.")
        return "\n".join(lines)

    def _device(self) -> str:
        device, count = self.accelerator.device, self.accelerator.num_processes
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        return f"{count} x {name}" if count > 1 else name

    def _result(self) -> Result:
        journal, kept = self.journal, read_stamp(self.run.model, ModelStamp)
        return Result(
            photos=self.schedule.photos,
            steps=journal.step,
            kept_step=kept.step,
            validation_iou=kept.validation_iou,
            device=self._device(),
            encoding_seconds=journal.encoding_seconds,
            training_seconds=journal.training_seconds,
            images_per_second=journal.step * self.schedule.recipe.batch_size / journal.training_seconds,
            data_wait=journal.waiting_seconds / journal.training_seconds,
        )
