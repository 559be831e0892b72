"""Two models that need no training: they find what stands out from its surroundings."""

import cv2
import numpy as np

from ocsod.metrics.fixations.gaze import Floats
from ocsod.schemas.geometry import Pixels

_SIGNATURE_SIDE, _SIGNATURE_BLUR = 64, 0.045
_BOOLEAN_SIDE, _BOOLEAN_BLUR = 300, 0.033
"""The longer side in pixels that each works at, and its final sigma as a share of that."""
_THRESHOLD_STEP = 8
_OPENING, _DILATION = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)


def image_signature(photo: Pixels) -> Floats:
    """Hou, Harel and Koch, 2012: the signs of a photo's DCT keep its sparse foreground, and little else."""
    energy = np.zeros(1, np.float32)
    for channel in cv2.split(_lab(photo, _SIGNATURE_SIDE)):
        spectrum = cv2.dct(channel)
        # A flat channel, such as a grey photo's colour, has only rounding errors, whose signs are noise.
        energy = energy + np.square(cv2.idct(np.sign(spectrum) * (abs(spectrum) > 1e-3)))
    return _smoothed(energy, _SIGNATURE_BLUR * _SIGNATURE_SIDE, photo)


def boolean_map_saliency(photo: Pixels) -> Floats:
    """Zhang and Sclaroff, 2013: a figure is a region that, at many thresholds, is surrounded."""
    lab = _lab(photo, _BOOLEAN_SIDE)
    attention = np.zeros(lab.shape[:2], np.float32)
    for channel in cv2.split(lab):
        for threshold in np.arange(channel.min() + _THRESHOLD_STEP / 2, channel.max(), _THRESHOLD_STEP):
            for side in (channel > threshold, channel <= threshold):
                opened = cv2.morphologyEx(side.view(np.uint8), cv2.MORPH_OPEN, _OPENING)
                figures = cv2.dilate(_surrounded(opened), _DILATION)
                if area := cv2.countNonZero(figures):
                    attention += figures * np.float32(area**-0.5)
    return _smoothed(attention, _BOOLEAN_BLUR * _BOOLEAN_SIDE, photo)


def _lab(photo: Pixels, side: int) -> Floats:
    """In OpenCV's 8-bit units, and with even sides, which its DCT needs."""
    height, width = (
        max(2 * round(length * side / max(photo.shape[:2]) / 2), 2) for length in photo.shape[:2]
    )
    small = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32)


def _surrounded(regions: cv2.typing.MatLike) -> cv2.typing.MatLike:
    framed = cv2.copyMakeBorder(regions, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    cv2.floodFill(framed, None, (0, 0), (0,), flags=8)
    return framed[1:-1, 1:-1]


def _smoothed(saliency: Floats, sigma: float, photo: Pixels) -> Floats:
    smooth = cv2.GaussianBlur(saliency, (0, 0), sigma)
    return np.asarray(cv2.resize(smooth, photo.shape[1::-1], interpolation=cv2.INTER_LINEAR), np.float32)
