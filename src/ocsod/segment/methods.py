"""Loading a method, running it on a photo's boxes, and flagging the masks that may be poor."""

from collections.abc import Iterator, Sequence

import numpy as np

from ocsod.core.environment import require_extra
from ocsod.schemas.config.pseudolabels import Method, PseudoLabelConfig
from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.schemas.records import PseudoLabel
from ocsod.segment.boxes import clipped, region, span
from ocsod.segment.cutouts import Cutout, Labeller

TINY_SIDE = 4
"""A box with a shorter side is all edge, so it is not segmented."""
FLAT_RANGE = 4
"""A box holds one colour if its levels differ by no more than this. Compression alone causes as much."""
FULL_SHARE = 0.98
"""A box that covers this share of the photo leaves no background."""
MIN_FILL = 0.005
"""A method has found nothing if its mask covers less than this share of the box."""
MIN_SPAN = 0.6
"""A mask is flagged if its own box covers less than this share of the given box."""
FILLED_BOX_CONFIDENCE = 0.3


def require_method(method: Method) -> None:
    """Raise `OcsodError` if the method needs an extra that is not installed."""
    if method == "sam2":
        require_extra("sam2", "The sam2 method")


def method_version(method: Method, config: PseudoLabelConfig) -> str:
    """This is part of each cached label's key. Raise a method's number whenever its labels change."""
    return {"grabcut": "grabcut/3", "opencv": "opencv/1", "sam2": f"sam2/1/{config.sam2_model}"}[method]


def load_labeller(method: Method, config: PseudoLabelConfig) -> Labeller:
    """Import only what the method needs, because Numba and torch each take longer than many photos do."""
    require_method(method)
    if method == "sam2":
        from ocsod.segment.sam2 import Segmenter

        return Segmenter(config.sam2_model).cut_out
    if method == "opencv":
        from ocsod.segment import opencv

        return opencv.cut_out
    from ocsod.segment import grabcut

    return grabcut.cut_out


def label_pixels(
    pixels: Pixels, groups: Sequence[Sequence[Box]], method: str, labeller: Labeller
) -> tuple[PseudoLabel, ...]:
    """Make one label for each group of boxes: the union of the objects in them.

    If a box cannot be segmented, or the method finds nothing in it, the filled box is its mask.
    """
    height, width = pixels.shape[:2]
    inside = [[*filter(None, (clipped(box, width, height) for box in group))] for group in groups]
    unfit = {box: flag for boxes in inside for box in boxes if (flag := _why_unfit(pixels, box))}
    asked = [sorted(set(boxes) - unfit.keys()) for boxes in inside]
    answers = labeller(pixels, [boxes for boxes in asked if boxes])
    labels = []
    for group, boxes, ask in zip(groups, inside, asked, strict=True):
        found = dict(zip(ask, next(answers), strict=True)) if ask else {}
        bitmap = np.zeros((height, width), np.bool_)
        flags = set(_box_flags(group, width, height))
        area = weighted_confidence = 0.0
        for box in boxes:
            cutout = _checked(box, found[box]) if box in found else _filled_box(box, unfit[box])
            bitmap[region(box)] |= cutout.bitmap
            flags.update(cutout.flags)
            area += (covered := np.count_nonzero(cutout.bitmap))
            weighted_confidence += covered * cutout.confidence
        confidence = round(float(weighted_confidence / area), 4) if area else 0.0
        mask = Mask.from_bitmap(bitmap)
        labels.append(PseudoLabel(tuple(group), mask, method, confidence, tuple(sorted(flags))))
    return tuple(labels)


def _why_unfit(pixels: Pixels, box: Box) -> str | None:
    """Return the flag that says why no method can segment the box, if there is one."""
    if min(box.width, box.height) < TINY_SIDE:
        return "tiny_box"
    inside = pixels[region(box)]
    # In nearly every box the middle row has two colours, so the other rows need not be read.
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
        return _filled_box(box, "nothing_found")
    if span(cutout.bitmap) < MIN_SPAN:
        return cutout._replace(flags=(*cutout.flags, "short_of_box"))
    return cutout


def _filled_box(box: Box, flag: str) -> Cutout:
    return Cutout(np.ones((box.height, box.width), np.bool_), FILLED_BOX_CONFIDENCE, (flag,))
