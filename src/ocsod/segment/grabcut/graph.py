"""GrabCut's energy as a graph: it costs to cut between like pixels, and to go against a pixel's odds."""

from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap
from ocsod.segment.grabcut.colours import squared_distance
from ocsod.segment.grabcut.kernel import Floats, Ints, kernel

UNIT = 128
"""The capacity that stands for log odds of 1."""

STEPS = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)


class Graph(NamedTuple):
    neighbours: Ints
    capacity: Ints
    excess: Ints


@kernel
def pixel_graph(colours: Floats, free: Bitmap, fixed: Bitmap, smoothness: float, contrast: float) -> Graph:
    """One node for each `free` pixel, row by row. Of the others, the `fixed` ones are object."""
    height, width = free.shape
    nodes = np.empty((height, width), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            nodes[y, x] = count
            count += free[y, x]
    neighbours = np.full((count + 1, 8), count, np.int32)
    capacity = np.zeros((count + 1, 8), np.int32)
    excess = np.zeros(count + 1, np.int32)
    for y in range(height):
        for x in range(width):
            for way in range(8 if free[y, x] else 0):
                row, column = y + STEPS[way][0], x + STEPS[way][1]
                if not (0 <= row < height and 0 <= column < width) or (way & 1 and free[row, column]):
                    continue
                node, other = nodes[y, x], nodes[row, column]
                difference = squared_distance(colours, y * width + x, row * width + column)
                cost = int(UNIT * smoothness * (1 if way < 4 else 0.5**0.5) / (1 + contrast * difference))
                if free[row, column]:
                    neighbours[node, way], neighbours[other, way ^ 1] = other, node
                    capacity[node, way] = capacity[other, way ^ 1] = cost
                else:
                    excess[node] += cost if fixed[row, column] else -cost
    return Graph(neighbours, capacity, excess)
