"""The pictures of a run: its curves and its sample predictions."""

from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from ocsod.core.files import replacing, write_records
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.training.saliency.batches import Batch
from ocsod.training.saliency.run import CurvePoint

TILE = 224


def write_curves(folder: Path, points: Sequence[CurvePoint]) -> None:
    write_records(folder / "curves.jsonl", points)
    figure = Figure((10, 3.6))
    losses, scores = figure.subplots(1, 2, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.14})
    for name in points[0].losses:
        losses.plot([each.step for each in points], [each.losses[name] for each in points], label=name)
    losses.set(title="Training loss", xlabel="step", ylim=0)
    losses.legend()
    scored = [each for each in points if each.validation_iou is not None]
    scores.plot([each.step for each in scored], [each.validation_iou for each in scored], marker="o")
    scores.set(title="Soft IoU with the validation labels", xlabel="step")
    with replacing(folder / "curves.png") as scratch:
        figure.savefig(scratch, format="png")


def write_samples(folder: Path, batch: Batch, saliency: Tensor) -> None:
    """Paint three rows: the photos, dimmed around their boxes; their targets; and the model's maps."""
    rows = batch.photo * (0.4 + 0.6 * batch.boxes), batch.target, saliency
    tiles = torch.cat(
        [functional.interpolate(row, TILE, mode="area").expand(-1, 3, -1, -1) for row in rows], 2
    )
    sheet = torch.cat(list(functional.pad(tiles, (2, 2), value=0.5)), dim=2).movedim(0, -1)
    with replacing(folder / "samples.jpg") as scratch:
        scratch.write_bytes(jpeg_bytes((sheet * 255).byte().cpu().numpy()))
