"""The default method: GrabCut on a coarse grid over each box, and then one fine cut along the outline."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ocsod.core.images.drawing import shrunk
from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.boxes import filled, resized
from ocsod.segment.cutouts import Calibration, Cutout
from ocsod.segment.grabcut.coarse import CoarseCut, coarse_cut
from ocsod.segment.grabcut.colours import mixture_costs, opponent, tempered
from ocsod.segment.grabcut.kernel import Float32s, kernel
from ocsod.segment.grabcut.mincut import UNIT, minimum_cut, pixel_graph
from ocsod.segment.grabcut.tuning import Tuning

MAX_SIDE = 1024
"""A larger box is cut at this size, and its mask is then enlarged."""
LOOSE_BOX_WEIGHT = 0.3
"""The weight of the priors that assume a tight box, when the box holds the whole photo."""
CLEAR_OF_OUTLINE = 0.9
"""The blurred coarse mask is at least this far from zero where no outline is near."""
TUNED = Tuning()
CALIBRATION = Calibration(base=-0.28, uncertainty=-1.04, span=0, border_contact=-2.15, thinness=-0.17)


def cut_out(
    pixels: Pixels, groups: Sequence[Sequence[Box]], tuning: Tuning = TUNED
) -> Iterator[list[Cutout]]:
    for boxes in groups:
        yield [_cut_out(pixels, box, boxes, tuning) for box in boxes]


def _cut_out(pixels: Pixels, box: Box, boxes: Sequence[Box], tuning: Tuning) -> Cutout:
    cells, inner, background = _grid(pixels, box, boxes, tuning)
    enough = inner.width + inner.height
    if np.count_nonzero(background) < enough:
        # Other boxes surround this one, so their objects are its background.
        background = ~filled([inner], cells.shape)
    if np.count_nonzero(background) < enough:
        # A box around the whole photo leaves no background to learn from, and is often not meant to be tight.
        background[[0, -1]] = background[:, [0, -1]] = True
        tuning = tuning._replace(tightness=LOOSE_BOX_WEIGHT, balance=LOOSE_BOX_WEIGHT)
    coarse = coarse_cut(cells.reshape(-1, 3), inner, background, tuning)
    # This is always a copy, because Numba would compile again for an array that is strided or read-only.
    bitmap = _refine(np.array(shrunk(pixels[box.region], MAX_SIDE), order="C"), inner, coarse, tuning)
    estimate = CALIBRATION.confidence(bitmap, _uncertainty(coarse, inner))
    return Cutout(resized(bitmap, (box.height, box.width)), estimate)


def _grid(pixels: Pixels, box: Box, boxes: Sequence[Box], tuning: Tuning) -> tuple[Pixels, Box, Bitmap]:
    """Shrink the box and its surroundings to a grid of cells.

    Return the cells, the place of the box among them, and a mask of the cells that lie in no box.
    """
    height, width = pixels.shape[:2]
    scale = min(1, math.sqrt(tuning.cells / (box.width * box.height)))
    columns, rows = max(2, round(box.width * scale)), max(2, round(box.height * scale))
    dx, dy = box.width / columns, box.height / rows
    margin = 3 + int(tuning.margin * math.sqrt(columns * rows))
    space = box.x0 / dx, box.y0 / dy, (width - box.x1) / dx, (height - box.y1) / dy
    left, top, right, bottom = (min(margin, round(cells)) for cells in space)
    x0, y0 = max(0, round(box.x0 - left * dx)), max(0, round(box.y0 - top * dy))
    view = pixels[y0 : round(box.y1 + bottom * dy), x0 : round(box.x1 + right * dx)]
    cells = cv2.resize(view, (left + columns + right, top + rows + bottom), interpolation=cv2.INTER_AREA)

    corners = (np.array(boxes) - [box.x0, box.y0] * 2) / ([dx, dy] * 2) + [left, top] * 2
    on_grid = map(Box._make, corners.round().astype(int).tolist())
    return np.asarray(cells), Box(left, top, left + columns, top + rows), ~filled(on_grid, cells.shape)


def _uncertainty(coarse: CoarseCut, box: Box) -> float:
    """Return one minus the soft IoU of the coarse cut and the cells' own probabilities."""
    cut, probability = coarse.bitmap[box.region], 1 / (1 + np.exp(-coarse.odds[box.region]))
    return 1 - float((cut * probability).sum() / np.maximum(cut, probability).sum())


def _refine(pixels: Pixels, box: Box, coarse: CoarseCut, tuning: Tuning) -> Bitmap:
    """Cut again at the photo's own resolution, among the pixels that the coarse cut leaves uncertain.

    `pixels` is the content of the box, and `box` is its place in the coarse grid.
    """
    blurred = cv2.GaussianBlur(2 * coarse.bitmap.astype(np.float32) - 1, (0, 0), tuning.band)
    soft, odds = (
        np.asarray(cv2.resize(field[box.region], pixels.shape[1::-1]), np.float32)
        for field in (blurred, coarse.odds)
    )
    return _cut_band(pixels.reshape(-1, 3), soft, odds, coarse, tuning)


@kernel
def _cut_band(pixels: Pixels, soft: Float32s, odds: Float32s, coarse: CoarseCut, tuning: Tuning) -> Bitmap:
    """`soft` is the blurred coarse mask. It runs from -1 for the background to 1 for the object."""
    height, width = soft.shape
    free, bitmap = np.empty((height, width), np.bool_), np.empty((height, width), np.bool_)
    places = np.empty((height * width, 2), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            bitmap[y, x] = soft[y, x] > 0
            free[y, x] = abs(soft[y, x]) < CLEAR_OF_OUTLINE or soft[y, x] * odds[y, x] < tuning.weak_odds
            places[count, 0], places[count, 1] = y, x
            count += free[y, x]

    colours = opponent(pixels, tuning.chroma)
    band = np.empty((3, count), np.float32)
    for node in range(count):
        for channel in range(3):
            band[channel, node] = colours[channel, places[node, 0] * width + places[node, 1]]
    object_costs, _ = mixture_costs(band, coarse.object_mixture)
    background_costs, _ = mixture_costs(band, coarse.background_mixture)

    graph = pixel_graph(
        colours, free, bitmap, tuning.fine_smoothness, tuning.fine_contrast / coarse.gradient**2
    )
    for node in range(count):
        prior = soft[places[node, 0], places[node, 1]]
        colour = tempered(background_costs[node] - object_costs[node])
        total = tuning.fine_bias + tuning.fine_coarse * prior + tuning.fine_colour * colour
        graph.excess[node] += int(UNIT * total)
    kept = minimum_cut(graph.neighbours, graph.capacity, graph.excess)
    for node in range(count):
        bitmap[places[node, 0], places[node, 1]] = kept[node]
    return bitmap
