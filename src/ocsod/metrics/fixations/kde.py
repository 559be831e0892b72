"""The centre bias and the gold standard: blurred fixations with a uniform share, fitted by likelihood."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ocsod.core.concurrency import Threads
from ocsod.metrics.fixations.filters import blurred, footprints, spread
from ocsod.metrics.fixations.gaze import Floats, Gaze, Ints, Size, Viewings

_BANDWIDTHS = 0.004, 0.5
_UNIFORM_SHARES = 1e-6, 1.0
_GRID = Size(256, 256)
"""On which the centre bias is fitted, so that photos of all sizes share one blur."""
_HELD_OUT = 500
"""The most photos that take their turn at being left out: plenty for two parameters."""
_BLOCK = 1024
"""Fixations that are paired at once, which bounds the memory for a photo with very many."""


class Kde(NamedTuple):
    bandwidth: float
    uniform_share: float

    def mixed(self, density: Floats, size: Size) -> Floats:
        return (1 - self.uniform_share) * density + self.uniform_share / size.area

    @classmethod
    def likeliest(cls, held_out: Callable[[float], Floats]) -> Self:
        """`held_out` takes a bandwidth to each fixation's density, over the uniform one, without its own."""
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
    def fit(cls, viewings: Viewings) -> Self:
        """Leaving out one photo at a time, of at least two."""
        photos = viewings.each_on(_GRID)
        counts = _counts(np.concatenate(photos), _GRID)

        def held_out(bandwidth: float) -> Floats:
            blur = footprints(np.arange(_GRID.width), _GRID.width, bandwidth * _GRID.width).astype(float)
            everyone = blur @ counts @ blur
            densities = []
            for pixels in photos[:: math.ceil(len(photos) / _HELD_OUT)]:
                rows, columns = np.divmod(pixels, _GRID.width)
                own = [
                    np.einsum("ij,ij->i", blur[rows[block]][:, rows], blur[columns[block]][:, columns])
                    for block in _blocks(len(pixels))
                ]
                others = everyone.take(pixels) - np.concatenate(own)
                densities.append(others * (_GRID.area / (viewings.fixations - len(pixels))))
            return np.concatenate(densities).clip(min=0)

        return cls.likeliest(held_out)

    def density(self, elsewhere: Ints, size: Size) -> Floats:
        """`elsewhere` is empty for a lone photo, whose centre bias is then uniform."""
        if not len(elsewhere):
            return np.full(size.shape, 1 / size.area)
        shares = _counts(elsewhere, size) / len(elsewhere)
        sigmas = self.bandwidth * size.width, self.bandwidth * size.height
        return self.mixed(blurred(shares, *sigmas, mirrored=True), size)

    def at(self, gaze: Gaze, elsewhere: Ints) -> Floats:
        """The density at the fixations alone, for a fraction of the whole map's cost."""
        width, height = gaze.size
        down = footprints(gaze.rows, height, self.bandwidth * height)
        across = footprints(gaze.columns, width, self.bandwidth * width)
        counts = _counts(elsewhere, gaze.size).astype(np.float32)
        return self.mixed(np.vecdot(down @ counts, across) / len(elsewhere), gaze.size)


class GoldStandard(Kde):
    """Where people look on this very photo. The bandwidth is a share of its longer side."""

    @classmethod
    def fit(cls, viewings: Viewings, threads: Threads) -> Self:
        """Leaving out one subject at a time, on photos that each have at least two."""

        def held_out(bandwidth: float) -> Floats:
            return np.concatenate(
                list(threads.map(lambda gaze: _by_others(gaze, bandwidth), viewings.photos))
            )

        return cls.likeliest(held_out)

    def density(self, gaze: Gaze) -> Floats:
        return self.mixed(spread(gaze, self.bandwidth * max(gaze.size)), gaze.size)


def _by_others(gaze: Gaze, bandwidth: float) -> Floats:
    """At each fixation, the density of the other subjects' fixations, over the uniform one."""
    sigma, rows, columns = bandwidth * max(gaze.size), gaze.rows, gaze.columns
    densities = []
    for block in _blocks(len(gaze)):
        down = footprints(rows[block], gaze.size.height, sigma)[:, rows]
        across = footprints(columns[block], gaze.size.width, sigma)[:, columns]
        others = gaze.subjects[block, None] != gaze.subjects
        densities.append((down * across * others).sum(axis=1) * gaze.size.area / others.sum(axis=1))
    return np.concatenate(densities)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _counts(pixels: Ints, size: Size) -> Ints:
    return np.bincount(pixels, minlength=size.area).reshape(size.shape)


def _maximise(score: Callable[[float], float], low: float, high: float) -> tuple[float, float]:
    """The best value, to within 1%, and its score: a golden-section search on a logarithmic scale."""
    golden = (math.sqrt(5) - 1) / 2
    best = low * (high / low) ** golden
    best_score = score(best)
    while high / low > 1.01:
        rival = low * high / best
        rival_score = score(rival)
        if rival_score > best_score:
            best, best_score, rival = rival, rival_score, best
        low, high = (low, rival) if rival > best else (rival, high)
    return best, best_score
