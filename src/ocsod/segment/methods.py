"""Loading a method, running it on a photo's boxes, and flagging the masks that may be poor."""

from collections.abc import Iterator, Sequence

import numpy as np

from ocsod.core.environment import require_extra
from ocsod.schemas.config.pseudolabels import Method, PseudoLabelConfig
from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.schemas.records import PseudoLabel
from ocsod.segment.boxes import clipped, span
from ocsod.segment.cutouts import Cutout, Labeller

TINY_SIDE = 4
"""A box with a shorter side than this has only edge pixels, so it is not segmented."""
FLAT_RANGE = 4
"""A box holds one colour if its levels differ by no more than this. Compression alone causes as much."""
FULL_SHARE = 0.98
"""A box that covers this share of the photo leaves no background."""
MIN_FILL = 0.005
"""A method has found nothing if its mask covers less than this share of the box."""
MIN_SPAN = 0.6
"""A mask is flagged if its own box covers less than this share of the given box."""
FILLED_BOX_CONFIDENCE = 0.3
VERSIONS = {"grabcut": 3, "opencv": 1, "sam2": 1}
"""They are part of each cached label's key. Raise a method's number whenever its labels change."""


def require_method(method: Method) -> None:
    """Raise `OcsodError` if the method needs an extra that is not installed."""
    if method == "sam2":
        require_extra("sam2", "The sam2 method")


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
    """Make one label for each group of boxes: the union of the objects in them."""
    labels = []
    for group, cutouts in zip(groups, cut_groups(pixels, groups, labeller), strict=True):
        bitmap = np.zeros(pixels.shape[:2], np.bool_)
        flags = {"no_box"} if not group else {"box_outside_photo"} if len(cutouts) < len(group) else set()
        area = weighted_confidence = 0.0
        for box, cutout in cutouts:
            bitmap[box.region] |= cutout.bitmap
            flags.update(cutout.flags)
            area += (covered := np.count_nonzero(cutout.bitmap))
            weighted_confidence += covered * cutout.confidence
        confidence = round(float(weighted_confidence / area), 4) if area else 0.0
        mask = Mask.from_bitmap(bitmap)
        labels.append(PseudoLabel(tuple(group), mask, method, confidence, tuple(sorted(flags))))
    return tuple(labels)


def cut_groups(
    pixels: Pixels, groups: Sequence[Sequence[Box]], labeller: Labeller
) -> Iterator[list[tuple[Box, Cutout]]]:
    """Yield each group's boxes, clipped to the photo, with their cutouts. A box outside it is left out.

    If a box cannot be segmented, or the method finds nothing in it, the filled box is its mask.
    """
    height, width = pixels.shape[:2]
    inside = {box: part for group in groups for box in group if (part := clipped(box, width, height))}
    refused = {part: flag for part in inside.values() if (flag := _why_not_segmented(pixels, part))}
    asked = [sorted({inside[box] for box in group if box in inside} - refused.keys()) for group in groups]
    answers = labeller(pixels, [boxes for boxes in asked if boxes])
    for group, parts in zip(groups, asked, strict=True):
        found = dict(zip(parts, next(answers), strict=True)) if parts else {}
        cutouts = []
        for box in filter(inside.__contains__, group):
            part = inside[box]
            cutout = _checked(part, found[part]) if part in found else _filled_box(part, refused[part])
            flags = *cutout.flags, *_box_flags(box, part, width * height)
            cutouts.append((part, cutout._replace(flags=flags)))
        yield cutouts


def _why_not_segmented(pixels: Pixels, box: Box) -> str | None:
    """Return the flag that says why no method can segment the box, if there is one."""
    if min(box.width, box.height) < TINY_SIDE:
        return "tiny_box"
    inside = pixels[box.region]
    # In nearly every box the middle row has two colours, so the other rows need not be read.
    for sample in (inside[box.height // 2][None], inside):
        if np.ptp(sample, axis=(0, 1)).max() > FLAT_RANGE:
            return None
    return "flat_colour"


def _box_flags(box: Box, inside: Box, photo_area: int) -> Iterator[str]:
    if inside != box:
        yield "box_leaves_photo"
    if inside.width * inside.height >= FULL_SHARE * photo_area:
        yield "box_fills_photo"


def _checked(box: Box, cutout: Cutout) -> Cutout:
    if np.count_nonzero(cutout.bitmap) < MIN_FILL * cutout.bitmap.size:
        return _filled_box(box, "nothing_found")
    if span(cutout.bitmap) < MIN_SPAN:
        return cutout._replace(flags=(*cutout.flags, "short_of_box"))
    return cutout


def _filled_box(box: Box, flag: str) -> Cutout:
    return Cutout(np.ones((box.height, box.width), np.bool_), FILLED_BOX_CONFIDENCE, (flag,))
