"""The first pass: GrabCut on a grid of a few thousand cells over the box and its surroundings.

Cells are numbered row by row. `weights`, 2 x N, says how much each cell counts as object and as background.
All odds are the log odds that a cell belongs to the object.
"""

import math
from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.grabcut.colours import (
    GAUSSIANS,
    fit_mixture,
    mixture_costs,
    opponent,
    quantise,
    squared_distance,
    tempered,
)
from ocsod.segment.grabcut.kernel import Float32s, Int32s, kernel
from ocsod.segment.grabcut.mincut import UNIT, PixelGraph, minimum_cut, pixel_graph
from ocsod.segment.grabcut.tuning import Tuning

MAX_ODDS = 12.0
PALETTE = 64
TEXTURE_LEVELS = 16
NEXT_PATCH = 0.6
"""The weight that a patch's histogram gives to each patch beside it."""


class CoarseCut(NamedTuple):
    bitmap: Bitmap
    odds: Float32s
    """Each cell's odds, before the cut smoothed them."""
    object_mixture: Float32s
    background_mixture: Float32s
    gradient: float
    """The mean difference in colour between neighbouring cells of the box."""


@kernel
def coarse_cut(cells: Pixels, box: Box, background: Bitmap, tuning: Tuning) -> CoarseCut:
    """`cells` is N x 3. Only the cells in `box` can be object. `background` marks the known background."""
    height, width = background.shape
    side = math.sqrt((box.x1 - box.x0) * (box.y1 - box.y0))
    scale = side / math.sqrt(tuning.cells)
    patch = max(2, round(side / tuning.patches))
    colours = opponent(cells, tuning.chroma)
    palette = quantise(colours, PALETTE)
    object_members = background_members = quantise(colours, GAUSSIANS)
    gradient = _gradients(colours, height, width)
    inside, mean_gradient = _inside(box, gradient)
    texture = _texture_levels(gradient, mean_gradient)
    prior, probability = _priors(box, gradient, mean_gradient, scale, tuning)

    bitmap = np.zeros((height, width), np.bool_)
    odds = np.zeros((height, width), np.float32)
    graph = pixel_graph(
        colours, inside, bitmap, tuning.smoothness * scale, tuning.contrast / mean_gradient**2
    )
    in_graph = np.zeros(len(graph.excess), np.int32)
    for step in range(tuning.soft_rounds + tuning.cuts):
        weights = _weights(probability, inside, background, tuning)
        object_mixture = fit_mixture(colours, weights[0], object_members, tuning.noise)
        background_mixture = fit_mixture(colours, weights[1], background_members, tuning.noise)
        object_costs, object_members = mixture_costs(colours, object_mixture)
        background_costs, background_members = mixture_costs(colours, background_mixture)
        by_patch = _nearby_colour_odds(palette, weights, width, patch, tuning)
        by_texture = _texture_odds(texture, weights)
        by_row, by_column = _tightness_odds(probability, box, tuning)

        soft = step < tuning.soft_rounds
        for y in range(box.y0, box.y1):
            for x in range(box.x0, box.x1):
                cell = y * width + x
                total = (
                    prior[y, x]
                    + by_row[y - box.y0]
                    + by_column[x - box.x0]
                    + tuning.colour * tempered(background_costs[cell] - object_costs[cell])
                    + tuning.nearby_colour * by_patch[y // patch, x // patch, palette[cell]]
                    + tuning.texture_histogram * by_texture[texture[cell]]
                    + tuning.soft_bias * soft
                )
                odds[y, x] = min(max(total, -MAX_ODDS), MAX_ODDS)
                if soft:
                    probability[y, x] = _sigmoid(odds[y, x])
        if not soft and not _cut(graph, in_graph, box, odds, bitmap, probability):
            break
    return CoarseCut(bitmap, odds, object_mixture, background_mixture, mean_gradient)


@kernel
def _inside(box: Box, gradient: Float32s) -> tuple[Bitmap, float]:
    """Return a mask of the box's cells, and their mean gradient. The mean stays above 0 in a flat photo."""
    inside = np.zeros(gradient.shape, np.bool_)
    total = 0.0
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            inside[y, x] = True
            total += gradient[y, x]
    return inside, 2 + total / ((box.x1 - box.x0) * (box.y1 - box.y0))


@kernel
def _priors(
    box: Box, gradient: Float32s, mean_gradient: float, scale: float, tuning: Tuning
) -> tuple[Float32s, Float32s]:
    """Return the odds that no round changes, and the probabilities that the first round starts from."""
    prior, probability = np.zeros(gradient.shape, np.float32), np.zeros(gradient.shape, np.float32)
    bias = tuning.bias + tuning.size * math.log(scale)
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1):
            u = ((2 * x + 1 - box.x0 - box.x1) / (box.x1 - box.x0)) ** 2
            v = ((2 * y + 1 - box.y0 - box.y1) / (box.y1 - box.y0)) ** 2
            sharpness = math.log(np.float32(2 * gradient[y, x] / mean_gradient + 0.3))
            prior[y, x] = (
                bias
                + tuning.off_centre * (u + v)
                - tuning.border * max(u, v) ** 4
                + tuning.gradient * sharpness
            )
            probability[y, x] = _sigmoid(np.float32(tuning.start - tuning.start_falloff * (u + v)))
    return prior, probability


@kernel
def _weights(probability: Float32s, inside: Bitmap, background: Bitmap, tuning: Tuning) -> Float32s:
    """The probabilities are squared, so that an uncertain cell counts little for either side."""
    height, width = probability.shape
    weights = np.empty((2, height * width), np.float32)
    for y in range(height):
        for x in range(width):
            weights[0, y * width + x] = probability[y, x] ** 2
            weights[1, y * width + x] = (
                tuning.outside if background[y, x] else inside[y, x] * (1 - probability[y, x]) ** 2
            )
    return weights


@kernel
def _cut(
    graph: PixelGraph, in_graph: Int32s, box: Box, odds: Float32s, bitmap: Bitmap, probability: Float32s
) -> bool:
    """Put the new cut into `bitmap` and `probability`, and say whether it moved.

    The graph still holds the last cut's flow, so only the change from the odds `in_graph` is added to it.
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
            moved |= probability[y, x] != bitmap[y, x]
            probability[y, x] = bitmap[y, x]
    return moved


@kernel
def _sigmoid(odds: np.float32) -> float:
    return 1 / (1 + math.exp(-odds))


@kernel
def _gradients(colours: Float32s, height: int, width: int) -> Float32s:
    """Return each cell's mean difference in colour from its four neighbours."""
    total = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for row, column in ((y, max(x - 1, 0)), (max(y - 1, 0), x)):
                step = math.sqrt(squared_distance(colours, y * width + x, row * width + column)) / 4
                total[y, x] += step
                total[row, column] += step
    return total


@kernel
def _texture_levels(gradient: Float32s, mean_gradient: float) -> Int32s:
    """Quantise the gradient around each cell on a log scale. This tells what is in focus from a blur."""
    height, width = gradient.shape
    texture = np.empty(height * width, np.int32)
    for y in range(height):
        for x in range(width):
            total = 0.0
            for row in (max(y - 1, 0), y, min(y + 1, height - 1)):
                total += (
                    gradient[row, max(x - 1, 0)] + gradient[row, x] + gradient[row, min(x + 1, width - 1)]
                )
            level = 9 + 2.5 * math.log(np.float32(total / (9 * mean_gradient) + 0.02))
            texture[y * width + x] = min(max(int(level), 0), TEXTURE_LEVELS - 1)
    return texture


@kernel
def _texture_odds(texture: Int32s, weights: Float32s) -> Float32s:
    """Return the odds of each texture level."""
    counts, totals = np.full((2, TEXTURE_LEVELS), 5, np.float32), np.full(2, 5 * TEXTURE_LEVELS, np.float32)
    for side in range(2):
        for cell in range(len(texture)):
            weight = min(weights[side, cell], np.float32(1))
            counts[side, texture[cell]] += weight
            totals[side] += weight
    odds = np.empty(TEXTURE_LEVELS, np.float32)
    for level in range(TEXTURE_LEVELS):
        odds[level] = math.log(counts[0, level] / totals[0] * totals[1] / counts[1, level])
    return odds


@kernel
def _nearby_colour_odds(
    palette: Int32s, weights: Float32s, width: int, patch: int, tuning: Tuning
) -> Float32s:
    """Return the odds of each colour of the palette, in and around each square patch of cells."""
    height = len(palette) // width
    rows, columns = height // patch + 1, width // patch + 1
    counts = np.zeros((rows + 2, columns + 2, 2 * PALETTE), np.float32)
    for y in range(height):
        for column in range(columns):
            for cell in range(y * width + column * patch, y * width + min(width, (column + 1) * patch)):
                counts[y // patch + 1, column + 1, palette[cell]] += weights[0, cell]
                counts[y // patch + 1, column + 1, PALETTE + palette[cell]] += weights[1, cell]
    odds = np.empty((rows, columns, PALETTE), np.float32)
    for row in range(rows):
        for column in range(columns):
            around = np.full(2 * PALETTE, tuning.unseen * patch * patch, np.float32)
            for dy in range(3):
                for dx in range(3):
                    share = np.float32(NEXT_PATCH ** (abs(dy - 1) + abs(dx - 1)))
                    for colour in range(2 * PALETTE):
                        around[colour] += share * counts[row + dy, column + dx, colour]
            for colour in range(PALETTE):
                odds[row, column, colour] = math.log(around[colour] / around[PALETTE + colour])
    return odds


@kernel
def _tightness_odds(probability: Float32s, box: Box, tuning: Tuning) -> tuple[Float32s, Float32s]:
    """Return the tightness prior, as odds for each row and each column of the box.

    An object that touches all four sides crosses every row and column, so the odds rise where it is missing.
    If the object falls short of every side, the box is loose, and the prior leaves out a margin.
    """
    rows, columns = np.zeros(box.y1 - box.y0, np.float32), np.zeros(box.x1 - box.x0, np.float32)
    area = 0.0
    for y in range(len(rows)):
        for x in range(len(columns)):
            here = probability[box.y0 + y, box.x0 + x]
            rows[y], columns[x] = max(rows[y], here), max(columns[x], here)
            area += here
    (top, bottom), (left, right) = _gaps(rows), _gaps(columns)
    slack = tuning.slack * min(top, bottom, left, right)
    top, bottom, left, right = min(top, slack), min(bottom, slack), min(left, slack), min(right, slack)
    space = (1 - top - bottom) * len(rows) * (1 - left - right) * len(columns)
    surplus = math.log(0.02 + 2 * area / (space + 1))
    for lines, start, end in ((rows, top, 1 - bottom), (columns, left, 1 - right)):
        for line in range(len(lines)):
            lack = -math.log(lines[line] + 0.01) if start < (line + 0.5) / len(lines) < end else 0
            lines[line] = tuning.tightness * lack - tuning.balance * surplus / 2
    return rows, columns


@kernel
def _gaps(peaks: Float32s) -> tuple[float, float]:
    """Return the share of the rows or columns, at each end, that the object does not reach."""
    first, last = 0, len(peaks)
    while first < last and peaks[first] < 0.5:
        first += 1
    while first < last and peaks[last - 1] < 0.5:
        last -= 1
    return first / len(peaks), 1 - last / len(peaks)
