"""SAM 2 reads a box in three ways: as a whole, a part and a part of that. The box says which is meant.

Its own favourite is often a shirt for a person, and now and then everything but the object.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.schemas.geometry import Bitmap, Box
from ocsod.segment.boxes import rim, span
from ocsod.segment.confidence import Calibration, confidence
from ocsod.segment.methods import Cutout

Logits = NDArray[np.float32]
T = TypeVar("T", np.float32, np.bool_)

GRID, MARGIN = 48, 8
"""Readings are compared on a grid of this many cells a side over the box, and this many more around it."""
MAX_LOGIT = 3.0
THRESHOLD = -0.5
"""Below zero, as the network leaves out thin and blurred edges that people include."""

WEIGHTS = {"score": 5.0, "span": 8.0, "stability": 10.0, "spill": -6.0, "log_fill": 2.0}
"""What makes one reading likelier than another. Fitted on DUTS-TR."""
CALIBRATION = Calibration(base=-3.22, doubt=-0.79, span=2.73, rim=-1.23, thinness=-0.65)


class Reading(NamedTuple):
    logits: Logits
    """A square map of the whole photo."""
    score: float
    """The IoU that the network expects."""


def cutout(readings: Sequence[Reading], box: Box, shape: tuple[int, ...]) -> Cutout:
    """A blend of the readings, led by the one that best fills the box."""
    dx, dy = box.width * MARGIN / GRID, box.height * MARGIN / GRID
    around = box.x0 - dx, box.y0 - dy, box.x1 + dx, box.y1 + dy
    views = [_sampled(logits, around, shape, (GRID + 2 * MARGIN,) * 2) for logits, _ in readings]
    signs = [-1 if _is_inverse(_inside(view) > 0) else 1 for view in views]
    merits = np.array([_merit(*one) for one in zip(views, signs, readings, strict=True)])
    shares = np.exp(merits - merits.max())
    shares /= shares.sum()

    blend = np.zeros_like(readings[0].logits)
    for (logits, _), sign, share in zip(readings, signs, shares.tolist(), strict=True):
        blend += sign * share * logits.clip(-MAX_LOGIT, MAX_LOGIT)
    bitmap = _sampled(blend, box, shape, (box.width, box.height)) > THRESHOLD
    doubt = 1 - _stability(_sampled(blend, box, shape, (GRID, GRID)))
    flags = ("inverted",) if signs[int(shares.argmax())] < 0 else ()
    return Cutout(bitmap, confidence(bitmap, doubt, CALIBRATION), flags)


def _is_inverse(inside: Bitmap) -> bool:
    """It lines the box and leaves the middle. So does a picture frame, but its hole touches no side."""
    middle = inside[GRID // 4 : -GRID // 4, GRID // 4 : -GRID // 4].mean()
    return bool(rim(inside) > max(0.5, middle + 0.3) and span(~inside) > 0.9)


def _merit(view: Logits, sign: int, reading: Reading) -> float:
    mask = sign * view > 0
    if sign < 0:
        mask[:MARGIN] = mask[-MARGIN:] = mask[:, :MARGIN] = mask[:, -MARGIN:] = False
    near_box = mask[MARGIN - 2 : 2 - MARGIN, MARGIN - 2 : 2 - MARGIN]
    traits = {
        "score": reading.score,
        "span": span(_inside(mask)),
        "stability": _stability(sign * _inside(view)),
        "spill": (mask.sum() - near_box.sum()) / (mask.sum() + 1),
        "log_fill": np.log(_inside(mask).mean() + 0.02),
    }
    return float(sum(WEIGHTS[name] * trait for name, trait in traits.items()))


def _stability(logits: Logits) -> float:
    """How little the mask changes with the threshold."""
    return float(np.count_nonzero(logits > 1) / (np.count_nonzero(logits > -1) + 1))


def _inside(view: NDArray[T]) -> NDArray[T]:
    return view[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _sampled(
    logits: Logits, window: Sequence[float], shape: tuple[int, ...], size: tuple[int, int]
) -> Logits:
    """The map over a window of the photo, at `size`. The whole photo's map is never made."""
    x0, y0, x1, y1 = np.multiply(window, [logits.shape[1] / shape[1], logits.shape[0] / shape[0]] * 2)
    dx, dy = (x1 - x0) / size[0], (y1 - y0) / size[1]
    to_map = np.array([[dx, 0, x0 + dx / 2 - 0.5], [0, dy, y0 + dy / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(logits, to_map, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
