"""The reference method: `cv2.grabCut` on the whole photo, for five iterations."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ocsod.core.images.drawing import shrunk
from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.boxes import filled, resized, shared_colour
from ocsod.segment.cutouts import Calibration, Cutout

ITERATIONS = 5
MAX_SIDE = 1024
"""A larger photo is shrunk first, because OpenCV's graph takes over 200 bytes a pixel."""
MIN_SAMPLES = 5
"""OpenCV fits five Gaussians each to the object and the background, and needs a pixel for each."""
CALIBRATION = Calibration(base=-3.51, uncertainty=-0.88, span=3.41, border_contact=-1.5, thinness=-0.56)


def cut_out(pixels: Pixels, groups: Sequence[Sequence[Box]]) -> Iterator[list[Cutout]]:
    small = shrunk(pixels, MAX_SIDE)
    for boxes in groups:
        inside = resized(filled(boxes, pixels.shape), small.shape)
        cut = _grabcut(small, inside)
        uncertainty, found = shared_colour(small, cut, ~cut), resized(cut, pixels.shape)
        insides = (found[box.region] for box in boxes)
        yield [Cutout(bitmap, CALIBRATION.confidence(bitmap, uncertainty)) for bitmap in insides]


def _grabcut(pixels: Pixels, inside: Bitmap) -> Bitmap:
    if np.count_nonzero(~inside) < MIN_SAMPLES:
        # Boxes that fill the photo leave no background to learn from, so the photo's border is used.
        inside[[0, -1]] = inside[:, [0, -1]] = False
    if min(np.count_nonzero(inside), np.count_nonzero(~inside)) < MIN_SAMPLES:
        return np.zeros_like(inside)
    labels = np.where(inside, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # GrabCut's k-means takes its seeds from this thread's generator.
    background, foreground = np.zeros((2, 1, 65))
    cv2.grabCut(pixels, labels, (0, 0, 0, 0), background, foreground, ITERATIONS, cv2.GC_INIT_WITH_MASK)
    return np.equal(labels, cv2.GC_PR_FGD)
