"""The checks that every method's masks go through, and the flags that they raise."""

from collections.abc import Iterator, Sequence

import numpy as np

from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.schemas.records import PseudoLabel
from ocsod.segment.boxes import clipped, region, span
from ocsod.segment.methods import Cutout, Labeller

TINY_SIDE = 4
"""A box with a shorter side has no inside to tell from its edge."""
FLAT_RANGE = 4
"""Grey levels. Compression alone makes this much difference."""
FULL_SHARE = 0.98
MIN_FILL = 0.005
MIN_SPAN = 0.6
FILLED_BOX_CONFIDENCE = 0.3


def label_pixels(
    pixels: Pixels, groups: Sequence[Sequence[Box]], method: str, labeller: Labeller
) -> tuple[PseudoLabel, ...]:
    """One label a group. Where a method has nothing to go on, or finds nothing, the box is the mask."""
    height, width = pixels.shape[:2]
    inside = [[*filter(None, (clipped(box, width, height) for box in group))] for group in groups]
    hopeless = {box: flag for boxes in inside for box in boxes if (flag := _hopeless(pixels, box))}
    asked = [sorted(set(boxes) - hopeless.keys()) for boxes in inside]
    answers = labeller(pixels, [boxes for boxes in asked if boxes])
    labels = []
    for group, boxes, ask in zip(groups, inside, asked, strict=True):
        found = dict(zip(ask, next(answers), strict=True)) if ask else {}
        bitmap = np.zeros((height, width), np.bool_)
        flags = set(_box_flags(group, width, height))
        area = credit = 0.0
        for box in boxes:
            cutout = _checked(box, found[box]) if box in found else _whole(box, hopeless[box])
            bitmap[region(box)] |= cutout.bitmap
            flags.update(cutout.flags)
            area += (covered := np.count_nonzero(cutout.bitmap))
            credit += covered * cutout.confidence
        confidence = round(float(credit / area), 4) if area else 0.0
        mask = Mask.from_bitmap(bitmap)
        labels.append(PseudoLabel(tuple(group), mask, method, confidence, tuple(sorted(flags))))
    return tuple(labels)


def _hopeless(pixels: Pixels, box: Box) -> str | None:
    if min(box.width, box.height) < TINY_SIDE:
        return "tiny_box"
    inside = pixels[region(box)]
    # The middle row settles nearly every box, at no cost.
    for sample in (inside[box.height // 2][None], inside):
        if np.ptp(sample, axis=(0, 1)).max() > FLAT_RANGE:
            return None
    return "flat_colour"


def _box_flags(boxes: Sequence[Box], width: int, height: int) -> Iterator[str]:
    if not boxes:
        yield "no_box"
    for box in boxes:
        inside = clipped(box, width, height)
        if inside != box:
            yield "box_leaves_photo" if inside else "box_outside_photo"
        if inside and inside.width * inside.height >= FULL_SHARE * width * height:
            yield "box_fills_photo"


def _checked(box: Box, cutout: Cutout) -> Cutout:
    if np.count_nonzero(cutout.bitmap) < MIN_FILL * cutout.bitmap.size:
        return _whole(box, "nothing_found")
    if span(cutout.bitmap) < MIN_SPAN:
        return cutout._replace(flags=(*cutout.flags, "short_of_box"))
    return cutout


def _whole(box: Box, flag: str) -> Cutout:
    return Cutout(np.ones((box.height, box.width), np.bool_), FILLED_BOX_CONFIDENCE, (flag,))
