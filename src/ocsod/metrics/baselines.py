"""The baselines for predicting fixations.

The centre bias and the gold standard are blurred fixations with a uniform share, fitted by likelihood. The
two bottom-up models need no training: they find what stands out from its surroundings.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import cv2
import numpy as np

from ocsod.core.concurrency import Threads
from ocsod.metrics.arrays import FloatArray
from ocsod.metrics.densities import blur_weights, blurred, empirical_map
from ocsod.metrics.fixations import Fixations, FixationSet, PixelCounts, Size
from ocsod.schemas.geometry import Pixels

_BANDWIDTHS = 0.004, 0.5
_UNIFORM_SHARES = 1e-6, 1.0
_GRID = Size(256, 256)
"""The centre bias is fitted on this grid, so that photos of all sizes share one blur."""
_MAX_HELD_OUT = 500
"""The most photos that are left out in turn. This is plenty to fit two parameters."""
_BLOCK = 1024
"""How many fixations are compared at once. This bounds the memory for a photo that has very many."""

_SIGNATURE_SIDE, _SIGNATURE_BLUR = 64, 0.045
_BOOLEAN_SIDE, _BOOLEAN_BLUR = 300, 0.033
"""The longer side in pixels at which each model works, and its final sigma as a share of that side."""
_THRESHOLD_STEP = 8
_OPENING, _DILATION = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)


class Kde(NamedTuple):
    bandwidth: float
    uniform_share: float

    def mixed(self, density: FloatArray, size: Size) -> FloatArray:
        return (1 - self.uniform_share) * density + self.uniform_share / size.area

    @classmethod
    def most_likely(cls, held_out: Callable[[float], FloatArray]) -> Self:
        """Fit both parameters. For a bandwidth, `held_out` gives the density at each held-out fixation.

        That density is relative to the uniform one.
        """
        tried: dict[float, float] = {}

        def likelihood(bandwidth: float) -> float:
            densities = held_out(bandwidth).astype(float)
            tried[bandwidth], best = _maximise(
                lambda share: float(np.log((1 - share) * densities + share).mean()), *_UNIFORM_SHARES
            )
            return best

        bandwidth, _ = _maximise(likelihood, *_BANDWIDTHS)
        return cls(bandwidth, tried[bandwidth])


class CentreBias(Kde):
    """Where people look on all other photos. The bandwidth is a share of the width and of the height."""

    @classmethod
    def fit(cls, photos: FixationSet) -> Self:
        """Fit by leaving out one photo at a time. There must be at least two."""
        fixated = photos.each_on(_GRID)
        counts = np.bincount(np.concatenate(fixated), minlength=_GRID.area).reshape(_GRID.shape)

        def held_out(bandwidth: float) -> FloatArray:
            blur = blur_weights(np.arange(_GRID.width), _GRID.width, bandwidth * _GRID.width).astype(float)
            all_photos = blur @ counts @ blur
            densities = []
            for pixels in fixated[:: math.ceil(len(fixated) / _MAX_HELD_OUT)]:
                rows, columns = np.divmod(pixels, _GRID.width)
                own = [
                    np.einsum("ij,ij->i", blur[rows[block]][:, rows], blur[columns[block]][:, columns])
                    for block in _blocks(len(pixels))
                ]
                others = all_photos.take(pixels) - np.concatenate(own)
                densities.append(others * (_GRID.area / (photos.fixation_count - len(pixels))))
            return np.concatenate(densities).clip(min=0)

        return cls.most_likely(held_out)

    def density(self, shuffled: PixelCounts, size: Size) -> FloatArray:
        """`shuffled` is empty for a lone photo, whose centre bias is then uniform."""
        if not shuffled.total:
            return np.full(size.shape, 1 / size.area)
        sigmas = self.bandwidth * size.width, self.bandwidth * size.height
        return self.mixed(blurred(shuffled.shares(size), *sigmas, mirrored=True), size)

    def at(self, fixations: Fixations, shuffled: PixelCounts) -> FloatArray:
        """Return the density at the fixations alone, for a fraction of the whole map's cost."""
        width, height = fixations.size
        down = blur_weights(fixations.rows, height, self.bandwidth * height)
        across = blur_weights(fixations.columns, width, self.bandwidth * width)
        shares = shuffled.shares(fixations.size).astype(np.float32)
        return self.mixed(np.vecdot(down @ shares, across), fixations.size)


class GoldStandard(Kde):
    """Where people look on this very photo. The bandwidth is a share of its longer side."""

    @classmethod
    def fit(cls, photos: FixationSet, threads: Threads) -> Self:
        """Fit by leaving out one subject at a time. Each photo must have at least two."""

        def held_out(bandwidth: float) -> FloatArray:
            return np.concatenate(
                list(threads.map(lambda fixations: _by_others(fixations, bandwidth), photos.photos))
            )

        return cls.most_likely(held_out)

    def density(self, fixations: Fixations) -> FloatArray:
        return self.mixed(empirical_map(fixations, self.bandwidth * max(fixations.size)), fixations.size)


def image_signature(photo: Pixels) -> FloatArray:
    """Hou, Harel and Koch, 2012: the signs of a photo's DCT keep its sparse foreground, and little else."""
    energy = np.zeros(1, np.float32)
    for channel in cv2.split(_lab(photo, _SIGNATURE_SIDE)):
        spectrum = cv2.dct(channel)
        # A flat channel, such as a grey photo's colour, has only rounding errors, whose signs are noise.
        energy = energy + np.square(cv2.idct(np.sign(spectrum) * (abs(spectrum) > 1e-3)))
    return _smoothed(energy, _SIGNATURE_BLUR * _SIGNATURE_SIDE, photo)


def boolean_map_saliency(photo: Pixels) -> FloatArray:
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


def _by_others(fixations: Fixations, bandwidth: float) -> FloatArray:
    """Return, at each fixation, the density of the other subjects' fixations, over the uniform one."""
    sigma, rows, columns = bandwidth * max(fixations.size), fixations.rows, fixations.columns
    densities = []
    for block in _blocks(len(fixations)):
        down = blur_weights(rows[block], fixations.size.height, sigma)[:, rows]
        across = blur_weights(columns[block], fixations.size.width, sigma)[:, columns]
        others = fixations.subjects[block, None] != fixations.subjects
        densities.append((down * across * others).sum(axis=1) * fixations.size.area / others.sum(axis=1))
    return np.concatenate(densities)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _maximise(score: Callable[[float], float], low: float, high: float) -> tuple[float, float]:
    """Return the best value, to within 1%, and its score, by a golden-section search on a log scale."""
    golden = (math.sqrt(5) - 1) / 2
    best = low * (high / low) ** golden
    best_score = score(best)
    while high / low > 1.01:
        candidate = low * high / best
        candidate_score = score(candidate)
        if candidate_score > best_score:
            best, best_score, candidate = candidate, candidate_score, best
        low, high = (low, candidate) if candidate > best else (candidate, high)
    return best, best_score


def _lab(photo: Pixels, side: int) -> FloatArray:
    """Shrink the photo to even sides, which OpenCV's DCT needs, and convert it to Lab in 8-bit units."""
    height, width = (
        max(2 * round(length * side / max(photo.shape[:2]) / 2), 2) for length in photo.shape[:2]
    )
    small = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32)


def _surrounded(regions: cv2.typing.MatLike) -> cv2.typing.MatLike:
    framed = cv2.copyMakeBorder(regions, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    cv2.floodFill(framed, None, (0, 0), (0,), flags=8)
    return framed[1:-1, 1:-1]


def _smoothed(saliency: FloatArray, sigma: float, photo: Pixels) -> FloatArray:
    smooth = cv2.GaussianBlur(saliency, (0, 0), sigma)
    return np.asarray(cv2.resize(smooth, photo.shape[1::-1], interpolation=cv2.INTER_LINEAR), np.float32)
