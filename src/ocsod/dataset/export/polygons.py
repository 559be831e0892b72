"""A mask as polygons that OpenCV paints back to the very same pixels, holes and all."""

from collections import defaultdict

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.schemas.geometry import Bitmap

Ring = NDArray[np.int32]
"""Points as x, y, through the centres of the mask's own edge pixels."""


def polygons(bitmap: Bitmap) -> list[list[list[int]]]:
    """One for each separate piece."""
    lines, tree = cv2.findContours(bitmap.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    within = defaultdict(list)
    for number, line in enumerate(lines):
        within[tree[0, number, 3]].append((number, np.asarray(line[:, 0], np.int32)))
    pieces = (_bridged(ring, [hole for _, hole in within[number]], bitmap) for number, ring in within[-1])
    return [_corners(piece).tolist() for piece in pieces]


def _bridged(outline: Ring, holes: list[Ring], bitmap: Bitmap) -> Ring:
    """The outline, with a detour around each hole.

    A detour leaves from the edge straight above its hole, and returns the same way. That way lies within
    the mask, so painting it adds nothing. The edge may be that of a higher hole, so the lowest go first.
    """
    if not holes:
        return outline
    detours: dict[tuple[int, int], list[list[int]]] = {}

    def walked(ring: Ring) -> list[list[int]]:
        return [point for x, y in ring.tolist() for point in ([x, y], *detours.pop((x, y), ()))]

    for hole in sorted(holes, key=lambda ring: -ring[:, 1].min()):
        hole = np.roll(hole, -int(hole[:, 1].argmin()), axis=0)
        x, y = hole[0].tolist()
        top = int(np.flatnonzero(~bitmap[:y, x]).max(initial=-1)) + 1
        around = [*walked(hole), [x, y], [x, top]]
        detours.setdefault((x, top), []).extend(around)
    return np.array(walked(outline), np.int32)


def _corners(ring: Ring) -> Ring:
    """Without the points in the middle of a straight run."""
    steps = np.sign(np.roll(ring, -1, axis=0) - ring)
    turns = (steps != np.roll(steps, 1, axis=0)).any(axis=1)
    return ring[turns] if turns.any() else ring
