"""A network with its optimizer, on whatever devices there are."""

from collections.abc import Iterable

import torch
from accelerate import Accelerator
from timm.layers.norm_act import convert_sync_batchnorm
from torch import Tensor

from ocsod.schemas.config.training import Recipe
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.training.saliency.batches import Batch, augmented
from ocsod.training.saliency.losses import resized, soft_iou, weighted_losses
from ocsod.training.saliency.network import Network, gpu_precision
from ocsod.training.saliency.schedule import Schedule


def open_accelerator() -> Accelerator:
    precision = {torch.bfloat16: "bf16", torch.float16: "fp16", None: "no"}[gpu_precision()]
    return Accelerator(cpu=not torch.cuda.is_available(), mixed_precision=precision)


class Learner:
    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self._recipe, self._accelerator = recipe, accelerator
        torch.manual_seed(recipe.seed)
        self.network = Network.pretrained(recipe.backbone, recipe.side).to(accelerator.device).eval()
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
        self._replica, self._stepper = accelerator.prepare(self.network, self.optimizer)

    def learn(self, batch: Batch, step: int, schedule: Schedule) -> dict[str, Tensor]:
        """One update. Its draws depend on the step alone, so a resumed run makes the same ones."""
        recipe, accelerator = self._recipe, self._accelerator
        torch.manual_seed(int(digest(recipe.seed, step, accelerator.process_index), 16))
        batch = augmented(batch.on(accelerator.device), recipe.zoom)
        self._set_mode(training=True)
        try:
            logits = self._replica(batch.photo, batch.features)
            losses = weighted_losses(logits, batch, recipe, schedule.correction(step))
            accelerator.backward(sum(losses.values()))
        except torch.OutOfMemoryError:
            raise OcsodError(
                f"The GPU has no memory for {len(batch.ids)} photos of {recipe.side} pixels a side. "
                "Lower --batch-size or --side."
            ) from None
        if recipe.max_grad_norm:
            accelerator.clip_grad_norm_(self._replica.parameters(), recipe.max_grad_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = schedule.learning_rate(step) * group["share"]
        self._stepper.step()
        self._stepper.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    @torch.no_grad()
    def saliency(self, batch: Batch) -> Tensor:
        """As large as the batch's photos."""
        self._set_mode(training=False)
        with self._accelerator.autocast():
            return resized(self.network(batch.photo, batch.features), batch.photo).sigmoid()

    def score(self, batches: Iterable[Batch]) -> float:
        return torch.cat([soft_iou(self.saliency(each), each.target) for each in batches]).mean().item()

    def _set_mode(self, *, training: bool) -> None:
        if self.network.training != training:
            self.network.train(training)
            self.network.backbone.train(training and self._recipe.backbone_rate > 0)
