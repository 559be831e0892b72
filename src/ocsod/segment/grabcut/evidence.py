"""What speaks for a cell being object, besides the colour mixtures.

Cells are numbered row by row. `weights`, 2 x N, says how much each counts as object and as background.
"""

import math

import numpy as np

from ocsod.schemas.geometry import Box
from ocsod.segment.grabcut.colours import squared_distance
from ocsod.segment.grabcut.kernel import Floats, Ints, kernel
from ocsod.segment.grabcut.tuning import Tuning

PALETTE = 64
GRAINS = 16
NEXT_PATCH = 0.6
"""What a patch's histogram takes from the one beside it."""


@kernel
def gradients(colours: Floats, height: int, width: int) -> Floats:
    """Each cell's mean distance in colour from the four next to it."""
    total = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for row, column in ((y, max(x - 1, 0)), (max(y - 1, 0), x)):
                step = math.sqrt(squared_distance(colours, y * width + x, row * width + column)) / 4
                total[y, x] += step
                total[row, column] += step
    return total


@kernel
def grains(gradient: Floats, usual: float) -> Ints:
    """How busy each cell's surroundings are, on a log scale. It tells a sharp object from a blur behind."""
    height, width = gradient.shape
    grain = np.empty(height * width, np.int32)
    for y in range(height):
        for x in range(width):
            total = 0.0
            for row in (max(y - 1, 0), y, min(y + 1, height - 1)):
                total += (
                    gradient[row, max(x - 1, 0)] + gradient[row, x] + gradient[row, min(x + 1, width - 1)]
                )
            level = 9 + 2.5 * math.log(np.float32(total / (9 * usual) + 0.02))
            grain[y * width + x] = min(max(int(level), 0), GRAINS - 1)
    return grain


@kernel
def grain_odds(grain: Ints, weights: Floats) -> Floats:
    """The log odds of each grain."""
    counts, totals = np.full((2, GRAINS), 5, np.float32), np.full(2, 5 * GRAINS, np.float32)
    for side in range(2):
        for cell in range(len(grain)):
            weight = min(weights[side, cell], np.float32(1))
            counts[side, grain[cell]] += weight
            totals[side] += weight
    odds = np.empty(GRAINS, np.float32)
    for level in range(GRAINS):
        odds[level] = math.log(counts[0, level] / totals[0] * totals[1] / counts[1, level])
    return odds


@kernel
def nearby_colour_odds(palette: Ints, weights: Floats, width: int, patch: int, tuning: Tuning) -> Floats:
    """For each square patch of cells, the log odds of each colour of the palette in and around it."""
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
def box_odds(chance: Floats, box: Box, tuning: Tuning) -> tuple[Floats, Floats]:
    """Log odds for each row and each column of the box, from what a box says of its object.

    An object that touches all four sides crosses every row and column, so one that lacks it is pushed to.
    But an object that falls short on every side has a loose box, and is let off by about that much.
    """
    rows, columns = np.zeros(box.y1 - box.y0, np.float32), np.zeros(box.x1 - box.x0, np.float32)
    area = 0.0
    for y in range(len(rows)):
        for x in range(len(columns)):
            here = chance[box.y0 + y, box.x0 + x]
            rows[y], columns[x] = max(rows[y], here), max(columns[x], here)
            area += here
    (top, bottom), (left, right) = _gaps(rows), _gaps(columns)
    slack = tuning.slack * min(top, bottom, left, right)
    top, bottom, left, right = min(top, slack), min(bottom, slack), min(left, slack), min(right, slack)
    room = (1 - top - bottom) * len(rows) * (1 - left - right) * len(columns)
    surplus = math.log(0.02 + 2 * area / (room + 1))
    for lines, start, end in ((rows, top, 1 - bottom), (columns, left, 1 - right)):
        for line in range(len(lines)):
            lack = -math.log(lines[line] + 0.01) if start < (line + 0.5) / len(lines) < end else 0
            lines[line] = tuning.tightness * lack - tuning.balance * surplus / 2
    return rows, columns


@kernel
def _gaps(peaks: Floats) -> tuple[float, float]:
    """The share of the lines, at each end, that the object does not reach."""
    first, last = 0, len(peaks)
    while first < last and peaks[first] < 0.5:
        first += 1
    while first < last and peaks[last - 1] < 0.5:
        last -= 1
    return first / len(peaks), 1 - last / len(peaks)
