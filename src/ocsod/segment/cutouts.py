"""What every method returns for a box: a cutout, with an estimate of its IoU."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ocsod.schemas.geometry import Bitmap, Box, Pixels
from ocsod.segment.boxes import border_contact, span


class Cutout(NamedTuple):
    """The object in one box."""

    bitmap: Bitmap
    """The mask, at the size of the box."""
    confidence: float
    flags: tuple[str, ...] = ()


Labeller = Callable[[Pixels, Sequence[Sequence[Box]]], Iterator[list[Cutout]]]
"""A method. It takes a photo and groups of boxes within the photo, and yields each group's cutouts.

Many threads may call one labeller at once.
"""


class Calibration(NamedTuple):
    """One method's weights in the logistic regression that estimates IoU. They were fitted on DUTS-TR."""

    base: float
    uncertainty: float
    span: float
    border_contact: float
    thinness: float

    def confidence(self, inside: Bitmap, uncertainty: float) -> float:
        """Estimate the IoU of the mask `inside` a box. The method's own `uncertainty` runs from 0 to 1."""
        # An error of one pixel along the outline costs a small or thin object the most.
        outline = np.count_nonzero(inside[1:] != inside[:-1])
        outline += np.count_nonzero(inside[:, 1:] != inside[:, :-1])
        thinness = (outline + sum(inside.shape)) / (np.count_nonzero(inside) + 1)
        # The photos of DUTS-TR are 400 pixels wide, so the fit saw no thinness outside this range.
        log_thinness = math.log(min(max(thinness, 0.02), 2))
        features = 1, math.log(uncertainty + 0.01), span(inside), border_contact(inside), log_thinness
        return 1 / (1 + math.exp(-np.dot(self, features)))
