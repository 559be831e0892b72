"""The default method: GrabCut on a coarse grid over each box, then one cut along the outline."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ocsod.core.images.drawing import shrunk
from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.boxes import filled, region, resized
from ocsod.segment.confidence import Calibration, confidence
from ocsod.segment.grabcut.coarse import Draft, draft
from ocsod.segment.grabcut.fine import refine
from ocsod.segment.grabcut.tuning import Tuning
from ocsod.segment.methods import Cutout

MAX_SIDE = 1024
"""A larger box is cut at this size, and its outline enlarged."""
LAX = 0.3
"""The weight of the box's own priors, where it holds the whole photo."""
TUNED = Tuning()
CALIBRATION = Calibration(base=-0.28, doubt=-1.04, span=0, rim=-2.15, thinness=-0.17)


def cut_out(
    pixels: Pixels, groups: Sequence[Sequence[Box]], tuning: Tuning = TUNED
) -> Iterator[list[Cutout]]:
    for boxes in groups:
        yield [_cut_out(pixels, box, boxes, tuning) for box in boxes]


def _cut_out(pixels: Pixels, box: Box, boxes: Sequence[Box], tuning: Tuning) -> Cutout:
    cells, inner, background = _grid(pixels, box, boxes, tuning)
    enough = inner.width + inner.height
    if np.count_nonzero(background) < enough:
        # Among other boxes on every side, their objects are this one's background.
        background = ~filled([inner], cells.shape)
    if np.count_nonzero(background) < enough:
        # A box around the whole photo leaves no background to learn from, and is often not meant to be tight.
        background[[0, -1]] = background[:, [0, -1]] = True
        tuning = tuning._replace(tightness=LAX, balance=LAX)
    drafted = draft(cells.reshape(-1, 3), inner, background, tuning)
    # Always a copy: Numba would compile again for an array that is strided or read-only.
    bitmap = refine(np.array(shrunk(pixels[region(box)], MAX_SIDE), order="C"), inner, drafted, tuning)
    estimate = confidence(bitmap, _doubt(drafted, inner), CALIBRATION)
    return Cutout(resized(bitmap, (box.height, box.width)), estimate)


def _grid(pixels: Pixels, box: Box, boxes: Sequence[Box], tuning: Tuning) -> tuple[Pixels, Box, Bitmap]:
    """The box and its surroundings as cells, the box among them, and which cells lie in no box."""
    height, width = pixels.shape[:2]
    scale = min(1, math.sqrt(tuning.cells / (box.width * box.height)))
    columns, rows = max(2, round(box.width * scale)), max(2, round(box.height * scale))
    dx, dy = box.width / columns, box.height / rows
    margin = 3 + int(tuning.margin * math.sqrt(columns * rows))
    room = box.x0 / dx, box.y0 / dy, (width - box.x1) / dx, (height - box.y1) / dy
    left, top, right, bottom = (min(margin, round(cells)) for cells in room)
    x0, y0 = max(0, round(box.x0 - left * dx)), max(0, round(box.y0 - top * dy))
    view = pixels[y0 : round(box.y1 + bottom * dy), x0 : round(box.x1 + right * dx)]
    cells = cv2.resize(view, (left + columns + right, top + rows + bottom), interpolation=cv2.INTER_AREA)

    corners = (np.array(boxes) - [box.x0, box.y0] * 2) / ([dx, dy] * 2) + [left, top] * 2
    on_grid = map(Box._make, corners.round().clip(0).astype(int).tolist())
    return np.asarray(cells), Box(left, top, left + columns, top + rows), ~filled(on_grid, cells.shape)


def _doubt(drafted: Draft, box: Box) -> float:
    """How far the cut went against the cells' own odds: one less their soft IoU."""
    cut, chance = drafted.bitmap[region(box)], 1 / (1 + np.exp(-drafted.odds[region(box)]))
    return 1 - float((cut * chance).sum() / np.maximum(cut, chance).sum())
