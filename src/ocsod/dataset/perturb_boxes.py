"""Perturb true boxes like a model's mistakes, and simulate the masks that SAM 2 makes of them."""

from collections.abc import Sequence
from random import Random

import cv2
import numpy as np

from ocsod.schemas.agent import GRID, MAX_OBJECTS, Found
from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment import grabcut
from ocsod.segment.boxes import span

_JITTER = 0.02
"""The standard deviation of each side of a right box, as a share of the box's size."""
_ON_TARGET, _OFF_TARGET = 0.65, 0.15
"""SAM 2 masks the target if that spans more of the box than the first share, and the background if it
spans less than the second."""


def jittered(objects: Sequence[Found], random: Random) -> list[Found]:
    """Move each box a little. A model never gives the exact box, and must learn to finish without it."""
    return [_moved(found, [random.gauss(0, _JITTER) for _ in range(4)]) for found in objects]


def perturbed(objects: Sequence[Found], rival: Sequence[Found], random: Random) -> list[Found]:
    """Make one mistake in the boxes. `rival` is another target of the photo, if it has one."""
    shown = jittered(objects, random)
    (index,) = random.choices(range(len(shown)), [found.box.width * found.box.height for found in shown])
    found = shown[index]
    other = jittered(rival, random) or [_elsewhere(found, random)]
    match random.choice(["tight", "loose", "shifted", "other", "extra"] + ["missing"] * 2 * (len(shown) > 1)):
        case "tight":
            sides = random.sample(range(4), random.randint(1, 2))
            cuts = [random.uniform(0.2, 0.45) * (side in sides) for side in range(4)]
            shown[index] = _moved(found, [cuts[0], cuts[1], -cuts[2], -cuts[3]])
        case "loose":
            shown[index] = _moved(found, [sign * random.uniform(0.1, 1) for sign in (-1, -1, 1, 1)])
        case "shifted":
            shown[index] = _moved(found, [random.uniform(-0.6, 0.6) for _ in range(2)] * 2)
        case "other":
            shown = other
        case "extra":
            shown = [*shown[: MAX_OBJECTS - 1], other[0]]
        case "missing":
            del shown[index]
    # A model lists boxes from left to right, so the wrong one has no place of its own.
    return sorted(shown, key=lambda each: each.box)


def simulated_mask(pixels: Pixels, box: Box, known: Sequence[Bitmap]) -> Bitmap:
    """Imitate SAM 2's mask for a box. `known` holds the true masks of the photo's targets."""
    mask = np.zeros(pixels.shape[:2], np.bool_)
    inside = max((np.ascontiguousarray(target[box.region]) for target in known), key=span)
    if (spanned := span(inside)) < _ON_TARGET:
        ((cutout,),) = grabcut.cut_out(pixels, [[box]])
        # GrabCut's edge is ragged where SAM 2's is smooth, and a model must not learn to tell by that.
        blur = max(1, min(box.width, box.height) / 60)
        inside = cv2.GaussianBlur(cutout.bitmap.astype(np.float32), (0, 0), blur) > 0.5
        if spanned < _OFF_TARGET and inside.mean() < 1 / 3:
            inside = ~inside
    mask[box.region] = inside
    return mask


def _moved(found: Found, shares: Sequence[float]) -> Found:
    """Each side moves by its share of the box's size. A box stays on the photo, and keeps an area."""
    sizes = [found.box.width, found.box.height] * 2
    x0, y0, x1, y1 = (round(side + s * size) for side, s, size in zip(found.box, shares, sizes, strict=True))
    x0, y0 = min(max(x0, 0), GRID - 1), min(max(y0, 0), GRID - 1)
    return Found(label=found.label, bbox_2d=(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)))


def _elsewhere(found: Found, random: Random) -> Found:
    width, height = (
        min(max(round(size * random.uniform(0.4, 1.2)), 30), GRID // 2)
        for size in (found.box.width, found.box.height)
    )
    x, y = random.randint(0, GRID - width), random.randint(0, GRID - height)
    return Found(label=found.label, bbox_2d=(x, y, x + width, y + height))
