"""The second pass: one cut at the photo's own resolution, among the pixels that the draft leaves in doubt."""

import cv2
import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.boxes import region
from ocsod.segment.grabcut.coarse import Draft
from ocsod.segment.grabcut.colours import mixture_costs, opponent, tempered
from ocsod.segment.grabcut.graph import UNIT, pixel_graph
from ocsod.segment.grabcut.kernel import Floats, kernel
from ocsod.segment.grabcut.mincut import minimum_cut
from ocsod.segment.grabcut.tuning import Tuning

SETTLED = 0.9
"""How far from zero the blurred draft is, where it is clear of the outline."""


def refine(pixels: Pixels, box: Box, draft: Draft, tuning: Tuning) -> Bitmap:
    """`pixels` show what `box` holds of the draft's grid."""
    blurred = cv2.GaussianBlur(2 * draft.bitmap.astype(np.float32) - 1, (0, 0), tuning.band)
    lean, odds = (
        np.asarray(cv2.resize(field[region(box)], pixels.shape[1::-1]), np.float32)
        for field in (blurred, draft.odds)
    )
    return _cut_band(pixels.reshape(-1, 3), lean, odds, draft, tuning)


@kernel
def _cut_band(pixels: Pixels, lean: Floats, odds: Floats, draft: Draft, tuning: Tuning) -> Bitmap:
    """`lean` runs from -1, where the draft has background, to 1."""
    height, width = lean.shape
    free, bitmap = np.empty((height, width), np.bool_), np.empty((height, width), np.bool_)
    places = np.empty((height * width, 2), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            bitmap[y, x] = lean[y, x] > 0
            free[y, x] = abs(lean[y, x]) < SETTLED or lean[y, x] * odds[y, x] < tuning.doubt
            places[count, 0], places[count, 1] = y, x
            count += free[y, x]

    colours = opponent(pixels, tuning.chroma)
    band = np.empty((3, count), np.float32)
    for node in range(count):
        for channel in range(3):
            band[channel, node] = colours[channel, places[node, 0] * width + places[node, 1]]
    object_costs, _ = mixture_costs(band, draft.object_mixture)
    background_costs, _ = mixture_costs(band, draft.background_mixture)

    graph = pixel_graph(
        colours, free, bitmap, tuning.fine_smoothness, tuning.fine_contrast / draft.gradient**2
    )
    for node in range(count):
        drafted = lean[places[node, 0], places[node, 1]]
        colour = tempered(background_costs[node] - object_costs[node])
        total = tuning.fine_bias + tuning.fine_draft * drafted + tuning.fine_colour * colour
        graph.excess[node] += int(UNIT * total)
    kept = minimum_cut(graph.neighbours, graph.capacity, graph.excess)
    for node in range(count):
        bitmap[places[node, 0], places[node, 1]] = kept[node]
    return bitmap
