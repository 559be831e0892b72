"""The first pass: GrabCut on a grid of a few thousand cells over the box and its surroundings."""

import math
from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.grabcut.colours import GAUSSIANS, fit_mixture, mixture_costs, opponent, quantise, tempered
from ocsod.segment.grabcut.evidence import (
    PALETTE,
    box_odds,
    gradients,
    grain_odds,
    grains,
    nearby_colour_odds,
)
from ocsod.segment.grabcut.graph import UNIT, Graph, pixel_graph
from ocsod.segment.grabcut.kernel import Floats, Ints, kernel
from ocsod.segment.grabcut.mincut import minimum_cut
from ocsod.segment.grabcut.tuning import Tuning

MAX_ODDS = 12.0


class Draft(NamedTuple):
    bitmap: Bitmap
    odds: Floats
    """Each cell's log odds of being object, before the cut smoothed them."""
    object_mixture: Floats
    background_mixture: Floats
    gradient: float
    """The usual step in colour from one cell of the box to the next."""


@kernel
def draft(cells: Pixels, box: Box, background: Bitmap, tuning: Tuning) -> Draft:
    """`cells` is N x 3. Only those in `box` can be object, and `background` marks known background."""
    height, width = background.shape
    side = math.sqrt((box.x1 - box.x0) * (box.y1 - box.y0))
    scale = side / math.sqrt(tuning.cells)
    patch = max(2, round(side / tuning.patches))
    colours = opponent(cells, tuning.chroma)
    palette = quantise(colours, PALETTE)
    object_members = background_members = quantise(colours, GAUSSIANS)
    gradient = gradients(colours, height, width)
    inside, usual = _inside(box, gradient)
    grain = grains(gradient, usual)
    prior, chance = _priors(box, gradient, usual, scale, tuning)

    bitmap = np.zeros((height, width), np.bool_)
    odds = np.zeros((height, width), np.float32)
    graph = pixel_graph(colours, inside, bitmap, tuning.smoothness * scale, tuning.contrast / usual**2)
    in_graph = np.zeros(len(graph.excess), np.int32)
    for turn in range(tuning.soft_rounds + tuning.cuts):
        weights = _weights(chance, inside, background, tuning)
        object_mixture = fit_mixture(colours, weights[0], object_members, tuning.noise)
        background_mixture = fit_mixture(colours, weights[1], background_members, tuning.noise)
        object_costs, object_members = mixture_costs(colours, object_mixture)
        background_costs, background_members = mixture_costs(colours, background_mixture)
        by_patch = nearby_colour_odds(palette, weights, width, patch, tuning)
        by_grain = grain_odds(grain, weights)
        by_row, by_column = box_odds(chance, box, tuning)

        soft = turn < tuning.soft_rounds
        for y in range(box.y0, box.y1):
            for x in range(box.x0, box.x1):
                cell = y * width + x
                total = (
                    prior[y, x]
                    + by_row[y - box.y0]
                    + by_column[x - box.x0]
                    + tuning.colour * tempered(background_costs[cell] - object_costs[cell])
                    + tuning.nearby_colour * by_patch[y // patch, x // patch, palette[cell]]
                    + tuning.grain * by_grain[grain[cell]]
                    + tuning.soft_bias * soft
                )
                odds[y, x] = min(max(total, -MAX_ODDS), MAX_ODDS)
                if soft:
                    chance[y, x] = _chance(odds[y, x])
        if not soft and not _cut(graph, in_graph, box, odds, bitmap, chance):
            break
    return Draft(bitmap, odds, object_mixture, background_mixture, usual)


@kernel
def _inside(box: Box, gradient: Floats) -> tuple[Bitmap, float]:
    """The box's cells and their mean gradient, which has a floor for the sake of flat photos."""
    inside = np.zeros(gradient.shape, np.bool_)
    total = 0.0
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            inside[y, x] = True
            total += gradient[y, x]
    return inside, 2 + total / ((box.x1 - box.x0) * (box.y1 - box.y0))


@kernel
def _priors(box: Box, gradient: Floats, usual: float, scale: float, tuning: Tuning) -> tuple[Floats, Floats]:
    """The odds that no round changes, and the chances that the first one starts from."""
    prior, chance = np.zeros(gradient.shape, np.float32), np.zeros(gradient.shape, np.float32)
    bias = tuning.bias + tuning.size * math.log(scale)
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            u = ((2 * x + 1 - box.x0 - box.x1) / (box.x1 - box.x0)) ** 2
            v = ((2 * y + 1 - box.y0 - box.y1) / (box.y1 - box.y0)) ** 2
            texture = math.log(np.float32(2 * gradient[y, x] / usual + 0.3))
            prior[y, x] = (
                bias + tuning.off_centre * (u + v) - tuning.rim * max(u, v) ** 4 + tuning.texture * texture
            )
            chance[y, x] = _chance(np.float32(tuning.start - tuning.start_falloff * (u + v)))
    return prior, chance


@kernel
def _weights(chance: Floats, inside: Bitmap, background: Bitmap, tuning: Tuning) -> Floats:
    """Squared, so that a cell in doubt teaches neither side much."""
    height, width = chance.shape
    weights = np.empty((2, height * width), np.float32)
    for y in range(height):
        for x in range(width):
            weights[0, y * width + x] = chance[y, x] ** 2
            weights[1, y * width + x] = (
                tuning.outside if background[y, x] else inside[y, x] * (1 - chance[y, x]) ** 2
            )
    return weights


@kernel
def _cut(graph: Graph, in_graph: Ints, box: Box, odds: Floats, bitmap: Bitmap, chance: Floats) -> bool:
    """Put the new cut into `bitmap` and `chance`, and say whether it moved.

    The graph still holds the last cut's flow, so it is told only how the odds differ from those `in_graph`.
    """
    width = box.x1 - box.x0
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            node, wanted = (y - box.y0) * width + x - box.x0, int(UNIT * odds[y, x])
            graph.excess[node] += wanted - in_graph[node]
            in_graph[node] = wanted
    kept = minimum_cut(graph.neighbours, graph.capacity, graph.excess)
    moved = False
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            bitmap[y, x] = kept[(y - box.y0) * width + x - box.x0]
            moved |= chance[y, x] != bitmap[y, x]
            chance[y, x] = bitmap[y, x]
    return moved


@kernel
def _chance(odds: np.float32) -> float:
    return 1 / (1 + math.exp(-odds))
