"""Scoring pseudo-labels against true masks, and showing the best and the worst on a contact sheet."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import cv2
import numpy as np

from ocsod.core.files import replacing
from ocsod.core.images.drawing import WHITE, outlined, shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import read_photo
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask, Pixels
from ocsod.schemas.records import Photo, PseudoLabel

SHOWN = 6
"""The sheet shows this many of the best labels, and as many of the worst."""
TILE = 240
CAPTION = 24
GAP = 6
BACKGROUND = 40
BOX_COLOUR = (255, 220, 0)


class ScoredLabel(NamedTuple):
    photo: Photo
    label: PseudoLabel
    truth: Mask

    @property
    def iou(self) -> float:
        return self.label.mask.iou(self.truth)


class LabelQuality(NamedTuple):
    mean_iou: float
    median_iou: float
    confidence_correlation: float | None
    """Spearman's correlation of confidence and IoU. It is None if either is the same for all labels."""
    confident_half_iou: float
    """The mean IoU of the half of the labels with the higher confidence."""


def quality(confidences: Sequence[float], ious: Sequence[float]) -> LabelQuality:
    """Summarize the scores of one label or more."""
    # Importing this takes half a second, and a build does not need it.
    from scipy.stats import spearmanr

    by_confidence = sorted(zip(confidences, ious, strict=True), key=lambda label: label[0])
    varied = len(set(confidences)) > 1 and len(set(ious)) > 1
    correlation = float(spearmanr(confidences, ious).statistic) if varied else None
    confident_half = [iou for _, iou in by_confidence[len(ious) // 2 :]]
    return LabelQuality(fmean(ious), median(ious), correlation, fmean(confident_half))


def write_contact_sheet(path: Path, labels: Sequence[ScoredLabel]) -> None:
    """Write a JPEG of the best labels beside the worst, each with its photo, its boxes and its true mask.

    If there are no labels, remove the sheet of an earlier run.
    """
    if not labels:
        path.unlink(missing_ok=True)
        return
    ranked = sorted(labels, key=lambda scored: (-scored.iou, scored.photo.id))
    best = ranked[: min(SHOWN, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:SHOWN]
    width, height = 2 * (TILE + GAP) + 3 * GAP, TILE + CAPTION + GAP
    sheet = np.full((CAPTION + GAP + len(best) * height, 2 * width, 3), BACKGROUND, np.uint8)
    for column, (title, shown) in enumerate((("Best", best), ("Worst", worst))):
        left = column * width + GAP
        _write(sheet[:, left:], f"{title}: the label in red, then the true mask")
        for row, scored in enumerate(shown):
            _paint(sheet[CAPTION + GAP + row * height :, left : left + width - 3 * GAP], scored)
    with replacing(path) as scratch:
        scratch.write_bytes(jpeg_bytes(sheet))


def _paint(canvas: Pixels, scored: ScoredLabel) -> None:
    photo, label, truth = scored
    _write(canvas, f"IoU {scored.iou:.2f}, confidence {label.confidence:.2f}: {Path(photo.path).stem}")
    try:
        small = read_photo(photo.path, TILE).copy()
    except ItemError:  # Its label came from the cache, and the file has gone since.
        return
    height, width = small.shape[:2]
    for box in label.boxes:
        x0, y0, x1, y1 = (round(edge * width / photo.width) for edge in box)
        cv2.rectangle(small, (x0, y0), (x1 - 1, y1 - 1), BOX_COLOUR)
    tiles = canvas[CAPTION : CAPTION + height]
    tiles[:, :width] = outlined(small, label.mask)
    tiles[:, TILE + GAP :][:, :width] = shrunk(truth.bitmap().view(np.uint8) * np.uint8(255), TILE)[..., None]


def _write(canvas: Pixels, text: str) -> None:
    cv2.putText(canvas, text, (0, CAPTION - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.45, WHITE, 1, cv2.LINE_AA)
