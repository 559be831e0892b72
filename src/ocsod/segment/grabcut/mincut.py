"""The minimum cut of an 8-connected pixel graph, by Boykov and Kolmogorov's two search trees.

Node `i` is joined to `neighbours[i, d]`, and the way back is `d ^ 1`. The last node stands for every
missing neighbour, and has no capacity. Capacities are integers, so the cut is exact.
"""

import numpy as np

from ocsod.schemas.geometry import Bitmap
from ocsod.segment.grabcut.kernel import Ints, kernel

FREE, SOURCE, SINK = 0, 1, -1
ROOT, ORPHAN = 8, 9
FAR = 1 << 30


@kernel
def minimum_cut(neighbours: Ints, capacity: Ints, excess: Ints) -> Bitmap:
    """Which nodes stay with the source. `excess` is each node's link to the source less that to the sink.

    Leaves the residual graph in `capacity` and `excess`: add to `excess` and call again to reuse the flow.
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

        # Push all that fits from source to sink. A node whose way to its root fills is orphaned.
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
