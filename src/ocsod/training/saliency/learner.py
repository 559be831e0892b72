"""One update of the network: its schedule, its optimizer and its devices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from accelerate import Accelerator
from timm.layers.norm_act import convert_sync_batchnorm
from torch import Tensor

from ocsod.schemas.config.training import Recipe
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.training.saliency.batches import Batch, augmented
from ocsod.training.saliency.losses import resized, soft_iou, weighted_losses
from ocsod.training.saliency.network import SaliencyNetwork
from ocsod.training.saliency.precision import gpu_precision

EPOCHS, MIN_STEPS, MAX_STEPS = 8, 300, 4_000
WARMUP = 0.05
DECAY, DECAY_EPOCHS = 0.9, 20


@dataclass(frozen=True)
class Schedule:
    """The length of a run, and the settings that change during it."""

    recipe: Recipe
    photos: int

    @property
    def steps(self) -> int:
        recipe = self.recipe
        epoch = self.photos / recipe.batch_size
        # The default is shortened on a large release, but it still shows every photo.
        default = max(min(EPOCHS * epoch, MAX_STEPS), MIN_STEPS, epoch)
        return recipe.steps or math.ceil(recipe.epochs * epoch if recipe.epochs else default)

    @property
    def epochs(self) -> float:
        return self.steps * self.recipe.batch_size / self.photos

    def learning_rate(self, step: int) -> float:
        """Return the rate for the update that follows `step` earlier ones."""
        if self.recipe.schedule == "step":
            share = DECAY ** (step * self.recipe.batch_size // self.photos // DECAY_EPOCHS)
        else:
            share = min((step + 1) / self.steps / WARMUP, (1 - step / self.steps) / (1 - WARMUP), 1)
        return self.recipe.learning_rate * share

    def correction(self, step: int) -> float:
        """The correction rises over the run's middle half. Before that, the labels are better."""
        return self.recipe.correction * min(max(2 * step / self.steps - 0.5, 0), 1)

    def is_due(self, step: int, times: int) -> bool:
        """Return True for `times` evenly spaced steps, including the last."""
        return step * times // self.steps > (step - 1) * times // self.steps


def open_accelerator() -> Accelerator:
    precision = {torch.bfloat16: "bf16", torch.float16: "fp16", None: "no"}[gpu_precision()]
    return Accelerator(cpu=not torch.cuda.is_available(), mixed_precision=precision)


class Learner:
    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self._recipe, self._accelerator = recipe, accelerator
        torch.manual_seed(recipe.seed)
        self.network = SaliencyNetwork.pretrained(recipe.backbone, recipe.side).to(accelerator.device).eval()
        self.network.backbone.requires_grad_(recipe.backbone_rate > 0)
        if accelerator.multi_device:
            # Each GPU's share of a batch is too small for statistics of its own.
            convert_sync_batchnorm(self.network)  # type: ignore[no-untyped-call]
        groups = [
            {"params": list(part.parameters()), "share": share}
            for part, share in ((self.network.decoder, 1), (self.network.backbone, recipe.backbone_rate))
            if share
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self._prepared_network, self._prepared_optimizer = accelerator.prepare(self.network, self.optimizer)

    def learn(self, batch: Batch, step: int, schedule: Schedule) -> dict[str, Tensor]:
        """Make one update. Its random numbers depend on the step alone, so a resumed run repeats them."""
        recipe, accelerator = self._recipe, self._accelerator
        torch.manual_seed(int(digest(recipe.seed, step, accelerator.process_index), 16))
        batch = augmented(batch.on(accelerator.device), recipe.zoom)
        self._set_mode(training=True)
        try:
            logits = self._prepared_network(batch.photo, batch.features)
            losses = weighted_losses(logits, batch, recipe, schedule.correction(step))
            accelerator.backward(sum(losses.values()))
        except torch.OutOfMemoryError:
            raise OcsodError(
                f"The GPU has too little memory for {len(batch.ids)} photos of {recipe.side} pixels a side. "
                "Lower --batch-size or --side."
            ) from None
        if recipe.max_grad_norm:
            accelerator.clip_grad_norm_(self._prepared_network.parameters(), recipe.max_grad_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = schedule.learning_rate(step) * group["share"]
        self._prepared_optimizer.step()
        self._prepared_optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    @torch.no_grad()
    def saliency(self, batch: Batch) -> Tensor:
        """Return maps as large as the batch's photos."""
        self._set_mode(training=False)
        with self._accelerator.autocast():
            return resized(self.network(batch.photo, batch.features), batch.photo).sigmoid()

    def score(self, batches: Iterable[Batch]) -> float:
        return torch.cat([soft_iou(self.saliency(each), each.target) for each in batches]).mean().item()

    def _set_mode(self, *, training: bool) -> None:
        if self.network.training != training:
            self.network.train(training)
            self.network.backbone.train(training and self._recipe.backbone_rate > 0)
