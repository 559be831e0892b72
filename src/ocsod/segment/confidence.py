"""A mask's IoU with a truth that nobody has seen, estimated by a logistic fit on DUTS-TR."""

import math
from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap
from ocsod.segment.boxes import rim, span


class Calibration(NamedTuple):
    """One method's weights for `_traits`."""

    base: float
    doubt: float
    span: float
    rim: float
    thinness: float


def confidence(inside: Bitmap, doubt: float, calibration: Calibration) -> float:
    """`inside` is the mask within its box, and `doubt` the method's own measure, from 0 to 1."""
    return 1 / (1 + math.exp(-np.dot(calibration, _traits(inside, doubt))))


def _traits(inside: Bitmap, doubt: float) -> tuple[float, ...]:
    # A pixel's error along the outline costs a small or thin object the most.
    turns = np.count_nonzero(inside[1:] != inside[:-1]) + np.count_nonzero(inside[:, 1:] != inside[:, :-1])
    thinness = (turns + sum(inside.shape)) / (np.count_nonzero(inside) + 1)
    # The fit saw no outline finer than this, as its photos are 400 pixels wide.
    return 1, math.log(doubt + 0.01), span(inside), rim(inside), math.log(min(max(thinness, 0.02), 2))
