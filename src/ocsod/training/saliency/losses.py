"""The losses. Each takes maps of photos x 1 x height x width, and gives one number a photo."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ocsod.schemas.config.training import Recipe
from ocsod.training.saliency.batches import Batch

LOG_OF_ZERO = -4
"""The reverse cross-entropy takes the log of the label, which is mostly 0 or 1."""
EDGE_SHARPNESS = 10
"""The alpha of the smoothness loss, for intensities from 0 to 1."""


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return _mean(functional.binary_cross_entropy_with_logits(logits, target, reduction="none"))


def reverse_cross_entropy(saliency: Tensor, target: Tensor) -> Tensor:
    inside, outside = (share.clamp(min=math.exp(LOG_OF_ZERO)).log() for share in (target, 1 - target))
    return -_mean(saliency * inside + (1 - saliency) * outside)


def soft_iou(saliency: Tensor, target: Tensor) -> Tensor:
    """The IoU is 1 if both maps are empty."""
    shared = _mean(saliency * target)
    return (shared + 1e-5) / (_mean(saliency + target) - shared + 1e-5)


def smoothness(saliency: Tensor, photo: Tensor, boxes: Tensor) -> Tensor:
    """Penalize the map's edges, except where the photo, blacked out around the boxes, has an edge too."""
    gated = boxes * photo.mean(dim=1, keepdim=True)

    def along(axis: int) -> Tensor:
        edges = saliency.diff(dim=axis) * torch.exp(-EDGE_SHARPNESS * gated.diff(dim=axis).abs())
        return _mean(torch.sqrt(edges**2 + 1e-6))

    return along(-1) + along(-2)


def background(logits: Tensor, boxes: Tensor) -> Tensor:
    """Return the cross-entropy of the pixels outside the boxes, or 0 if there are none."""
    outside = 1 - boxes
    return _mean(functional.softplus(logits) * outside) / _mean(outside).clamp(min=1e-6)


def corrected(target: Tensor, logits: Tensor, boxes: Tensor, share: float) -> Tensor:
    """Move the target towards the model's own map, which is sharpened and cut to the boxes."""
    return torch.lerp(target, boxes * (2 * logits.detach()).sigmoid(), share)


def weighted_losses(logits: Tensor, batch: Batch, recipe: Recipe, correction: float = 0) -> dict[str, Tensor]:
    """Return the terms that the recipe uses, each weighted and averaged over the batch."""
    boxes, saliency = resized(batch.boxes, logits), logits.sigmoid()
    target = corrected(resized(batch.target, logits), logits, boxes, correction)
    terms = {"cross_entropy": cross_entropy(logits, target)}
    if weight := recipe.reverse_loss:
        terms["reverse"] = weight * reverse_cross_entropy(saliency, target)
    if weight := recipe.iou_loss:
        terms["iou"] = weight * (1 - soft_iou(saliency, target))
    if weight := recipe.smoothness_loss:
        terms["smoothness"] = weight * smoothness(saliency, resized(batch.photo, logits), boxes)
    if weight := recipe.background_loss:
        terms["background"] = weight * background(logits, boxes)
    photo_weights = (recipe.confidence_power * batch.confidence.clamp(min=0.01).log()).softmax(dim=0)
    return {name: (term * photo_weights).sum() for name, term in terms.items()}


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return (
        maps
        if maps.shape[2:] == like.shape[2:]
        else functional.interpolate(maps, like.shape[2:], mode="bilinear")
    )


def _mean(maps: Tensor) -> Tensor:
    return maps.mean(dim=(1, 2, 3))
