"""GrabCut's energy as an 8-connected pixel graph, and its minimum cut by Boykov and Kolmogorov's method.

It costs to cut between similar pixels, and to go against a pixel's odds. Node `i` is joined to
`neighbours[i, d]`, and the way back is `d ^ 1`. The last node stands for every missing neighbour, and has
no capacity. Capacities are integers, so the cut is exact.
"""

from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap
from ocsod.segment.grabcut.colours import squared_distance
from ocsod.segment.grabcut.kernel import Float32s, Int32s, kernel

UNIT = 128
"""The capacity that stands for log odds of 1."""
STEPS = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)
FREE, SOURCE, SINK = 0, 1, -1
ROOT, ORPHAN = 8, 9
FAR = 1 << 30


class PixelGraph(NamedTuple):
    neighbours: Int32s
    capacity: Int32s
    excess: Int32s


@kernel
def pixel_graph(
    colours: Float32s, free: Bitmap, fixed: Bitmap, smoothness: float, contrast: float
) -> PixelGraph:
    """Make a node for each `free` pixel, row by row. Any other pixel is object if `fixed` marks it."""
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
    return PixelGraph(neighbours, capacity, excess)


@kernel
def minimum_cut(neighbours: Int32s, capacity: Int32s, excess: Int32s) -> Bitmap:
    """Return which nodes stay with the source.

    `excess` is each node's capacity from the source minus its capacity to the sink. The residual graph is
    left in `capacity` and `excess`. To reuse the flow, add to `excess` and call again.
    """
    count = len(excess)
    tree = np.zeros(count, np.int8)
    parent = np.full(count, ROOT, np.int8)
    stamp = np.zeros(count, np.int32)
    depth = np.ones(count, np.int32)
    queued = np.zeros(count, np.bool_)
    active = np.empty(count + 1, np.int32)
    orphans = np.empty(count + 1, np.int32)
    head = tail = clock = 0

    for node in range(count):
        if excess[node]:
            tree[node] = SOURCE if excess[node] > 0 else SINK
            queued[node] = True
            active[tail] = node
            tail += 1

    while head != tail:
        # Grow the node's tree until it meets the other one.
        node = active[head]
        side = tree[node]
        bridge = -1
        for way in range(8 if side else 0):
            other = neighbours[node, way]
            if tree[other] == side or not (
                capacity[node, way] if side == SOURCE else capacity[other, way ^ 1]
            ):
                continue
            if tree[other]:
                bridge = way
                break
            tree[other], parent[other] = side, way ^ 1
            stamp[other], depth[other] = stamp[node], depth[node] + 1
            if not queued[other]:
                queued[other] = True
                active[tail] = other
                tail = 0 if tail == count else tail + 1
        if bridge < 0:
            queued[node] = False
            head = 0 if head == count else head + 1
            continue

        # Push as much flow as the path takes. A node whose edge to its parent fills becomes an orphan.
        start, end = (node, neighbours[node, bridge]) if side == SOURCE else (neighbours[node, bridge], node)
        bridge = bridge if side == SOURCE else bridge ^ 1
        flow = capacity[start, bridge]
        at = start
        while parent[at] != ROOT:
            way = parent[at]
            at = neighbours[at, way]
            flow = min(flow, capacity[at, way ^ 1])
        flow = min(flow, excess[at])
        at = end
        while parent[at] != ROOT:
            way = parent[at]
            flow = min(flow, capacity[at, way])
            at = neighbours[at, way]
        flow = min(flow, -excess[at])

        capacity[start, bridge] -= flow
        capacity[end, bridge ^ 1] += flow
        lost = 0
        for side in (SOURCE, SINK):
            at = start if side == SOURCE else end
            while parent[at] != ROOT:
                way = parent[at]
                above = neighbours[at, way]
                capacity[above, way ^ 1] -= side * flow
                capacity[at, way] += side * flow
                if not (capacity[above, way ^ 1] if side == SOURCE else capacity[at, way]):
                    parent[at], orphans[lost] = ORPHAN, at
                    lost += 1
                at = above
            excess[at] -= side * flow
            if not excess[at]:
                parent[at], orphans[lost] = ORPHAN, at
                lost += 1

        # Give each orphan the parent that is nearest a root, or set it free.
        clock += 1
        while lost:
            lost -= 1
            node = orphans[lost]
            side = tree[node]
            best_way, best_depth = ORPHAN, FAR
            for way in range(8):
                other = neighbours[node, way]
                if tree[other] != side or not (
                    capacity[other, way ^ 1] if side == SOURCE else capacity[node, way]
                ):
                    continue
                at, steps = other, 0
                while stamp[at] != clock and parent[at] < ROOT:
                    at = neighbours[at, parent[at]]
                    steps += 1
                if parent[at] == ORPHAN:
                    continue
                if stamp[at] != clock:
                    stamp[at], depth[at] = clock, 1
                steps += depth[at]
                if steps < best_depth:
                    best_way, best_depth = way, steps
                while stamp[other] != clock:
                    stamp[other], depth[other] = clock, steps
                    other = neighbours[other, parent[other]]
                    steps -= 1
            if best_way != ORPHAN:
                parent[node], stamp[node], depth[node] = best_way, clock, best_depth + 1
                continue
            tree[node] = FREE
            for way in range(8):
                other = neighbours[node, way]
                if tree[other] != side:
                    continue
                if not queued[other] and (
                    capacity[other, way ^ 1] if side == SOURCE else capacity[node, way]
                ):
                    queued[other] = True
                    active[tail] = other
                    tail = 0 if tail == count else tail + 1
                if parent[other] == way ^ 1:
                    parent[other], orphans[lost] = ORPHAN, other
                    lost += 1
    kept: Bitmap = tree == SOURCE
    return kept
