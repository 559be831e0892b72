"""Finding copies that were cropped, framed or rotated, from a small grey thumbnail of each photo.

A descriptor of each thumbnail's gradients changes little under such edits, so its nearest neighbours are the
candidates. A candidate is a copy only if the two thumbnails can be aligned so that their fine detail agrees.
All constants were tuned on DUTS-TR alone.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray
from PIL import Image

SIDE = 48
MIN_AGREEMENT = 0.78
"""The correlation of fine detail that makes a copy. Different photos of similar objects reach about 0.6."""
MIN_DETAIL = 0.2
"""A thumbnail with less fine detail is a plain shape, which could be aligned with any other such shape."""
MIN_SIMILARITY = 0.58
"""The cosine similarity of descriptors that makes a candidate."""
CANDIDATES = 8
"""The most candidates that one photo gets."""
FAILURES = 2
"""After this many of a photo's candidates have proved to be other photos, its weaker ones are not tried."""
PROBES = 16
"""Each descriptor is compared with the members of this many clusters."""

_WINDOWS = 0.8, 0.68
"""The shares of a side that a descriptor covers. A photo's narrow window is like its crop's wide one."""
_ORIENTATIONS = 8
_CHANNEL_WEIGHTS = np.array([1, 1, 1, 1, 1, 1.5, 1.5], np.float32)[:, None, None]
_MARGIN = SIDE // 8
_INNER = (slice(_MARGIN, -_MARGIN),) * 2
"""A crop may lack what lies outside this, and a rotated copy may have empty corners there."""
_BATCH = 512
_CANDIDATE = np.dtype([("photo", "i4"), ("orientation", "i1"), ("entry", "i4"), ("similarity", "f4")])

_Greys = NDArray[np.uint8]
_Values = NDArray[np.float32]


def thumbnail(grey: Image.Image) -> bytes:
    """Return the photo without its plain borders, as a square. A photo with too little detail has none."""
    levels = np.asarray(grey.reduce(max(1, min(grey.size) // 256)))
    # Rows, then columns, and both again: a frame may hide the edge of a plain background.
    for _ in range(4):
        varied = np.flatnonzero(levels.std(axis=1, dtype=np.float32) > 1.5)
        levels = (levels[varied[0] : varied[-1] + 1] if len(varied) > 8 else levels).T
    square = np.asarray(cv2.resize(levels, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    return square.tobytes() if np.mean(_fine_detail(square) ** 2) >= MIN_DETAIL else b""


def sets_of_copies(thumbnails: Iterable[bytes], sets: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
    """`sets` has a number for each photo. Yield the pairs of numbers that copies join."""
    from scipy.cluster.hierarchy import DisjointSet

    squares = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE)
    numbers = sets.tolist()
    joined, failures, tried = DisjointSet(numbers), Counter[int](), set()
    if joined.n_subsets < 2:
        return
    for photo, orientation, entry, _ in _candidates(squares, sets).tolist():
        window, other = divmod(entry, len(squares))
        ends = numbers[photo], numbers[other]
        if failures[photo] >= FAILURES or joined.connected(*ends) or (photo, other) in tried:
            continue
        tried.add((photo, other))
        scale = _WINDOWS[window] / _WINDOWS[0]
        if _agreement(_oriented(squares[photo], orientation), squares[other], scale) >= MIN_AGREEMENT:
            joined.merge(*ends)
            yield ends
        else:
            failures[photo] += 1


def _candidates(squares: _Greys, sets: NDArray[np.intp]) -> NDArray[np.void]:
    """Return each photo's nearest descriptors among the photos of other sets, the most similar first."""
    entries = np.concatenate([_descriptors(squares, window) for window in _WINDOWS])
    entry_sets = np.tile(sets, len(_WINDOWS))
    index = _ClusterIndex(entries)
    best = np.empty(0, _CANDIDATE)
    for orientation in range(_ORIENTATIONS):
        queries = _descriptors(_oriented(squares, orientation), _WINDOWS[0])
        found = [best]
        for photos, cluster in index.blocks(queries):
            similarities = queries[photos] @ entries[cluster].T
            near = similarities.max(axis=1) >= MIN_SIMILARITY
            photos, similarities = photos[near], similarities[near]
            similarities[sets[photos, None] == entry_sets[cluster]] = 0
            columns = _largest(similarities, CANDIDATES)
            similarities = np.take_along_axis(similarities, columns, axis=1)
            rows, places = np.nonzero(similarities >= MIN_SIMILARITY)
            fields = photos[rows], np.full(len(rows), orientation), cluster[columns[rows, places]]
            found.append(np.rec.fromarrays([*fields, similarities[rows, places]], _CANDIDATE))
        best = np.concatenate(found)
        best = best[np.lexsort((-best["similarity"], best["photo"]))]
        rank = np.arange(len(best)) - np.searchsorted(best["photo"], best["photo"])
        best = best[rank < CANDIDATES]
    return best[np.argsort(-best["similarity"], kind="stable")]


class _ClusterIndex:
    """An inverted file. N entries form about √N clusters, and a query meets only the nearest clusters."""

    def __init__(self, entries: _Values) -> None:
        size = math.isqrt(len(entries))
        # This is spherical k-means, from evenly spaced seeds.
        self._centres = entries[::size].copy()
        for _ in range(3):
            np.add.at(self._centres, self._nearest(entries, 1)[:, 0], entries)
            self._centres = _unit(self._centres)
        # The frames of a fixed camera can all fall into one cluster. A sample of them is enough to join them.
        self._clusters = [each[:: 1 + len(each) // (8 * size)] for each in self._by_cluster(entries, 1)]

    def blocks(self, queries: _Values) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the indices of some queries, and of the entries that they should be compared with."""
        for visitors, cluster in zip(self._by_cluster(queries, PROBES), self._clusters, strict=True):
            for start in range(0, len(visitors) if len(cluster) else 0, 4 * _BATCH):
                yield visitors[start : start + 4 * _BATCH], cluster

    def _by_cluster(self, descriptors: _Values, count: int) -> list[NDArray[np.intp]]:
        """Return, for each cluster, the descriptors that have it among their `count` nearest."""
        nearest = self._nearest(descriptors, count)
        ends = np.bincount(nearest.ravel(), minlength=len(self._centres)).cumsum()
        return np.split(nearest.ravel().argsort(kind="stable") // nearest.shape[1], ends[:-1])

    def _nearest(self, descriptors: _Values, count: int) -> NDArray[np.intp]:
        batches = (descriptors[start : start + _BATCH] for start in range(0, len(descriptors), _BATCH))
        return np.concatenate([_largest(batch @ self._centres.T, count) for batch in batches])


def _largest(rows: _Values, count: int) -> NDArray[np.intp]:
    """Return the columns of each row's `count` largest values, in any order."""
    count = min(count, rows.shape[1])
    return np.argpartition(-rows, count - 1, axis=1)[:, :count].copy()


def _descriptors(squares: _Greys, window: float) -> _Values:
    """Pool the gradients' strength and directions over 4 x 4 overlapping cells, as SIFT and GIST do."""
    places = np.arange(1, SIDE // 2) / (SIDE // 2) - 0.5
    middles = (np.arange(4)[:, None] - 1.5) * window / 4
    pooling = np.exp(-0.5 * ((places - middles) / (window / 8)) ** 2) * (np.abs(places) < window / 2 + 0.02)
    pooling = (pooling / pooling.sum(axis=1, keepdims=True)).astype(np.float32)
    batches = (squares[start : start + _BATCH] for start in range(0, len(squares), _BATCH))
    cells = np.concatenate([pooling @ _gradient_channels(batch) @ pooling.T for batch in batches])
    # Nearly all photos are alike in their mean strength, and many in their mean direction.
    means = cells.mean(axis=(2, 3), keepdims=True)
    means[:, 1:] /= 2
    return _unit(((cells - means) * _CHANNEL_WEIGHTS).reshape(len(cells), -1))


def _gradient_channels(squares: _Greys) -> _Values:
    """Return each gradient's strength, and the first three harmonics of its direction, at half the size."""
    stacked = np.ascontiguousarray(squares).reshape(-1, SIDE)
    halved = cv2.resize(stacked, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    levels = halved.reshape(-1, SIDE // 2, SIDE // 2).astype(np.float32)
    across = np.diff(levels[:, 1:] + levels[:, :-1], axis=2)
    down = np.diff(levels[:, :, 1:] + levels[:, :, :-1], axis=1)
    length = np.sqrt(across**2 + down**2) + 4
    direction = across / length + 1j * (down / length)
    harmonic = strength = np.sqrt(length)
    channels = [strength]
    for _ in range(3):
        harmonic = harmonic * direction
        channels += harmonic.real, harmonic.imag
    return np.stack(channels, axis=1)


def _agreement(one: _Greys, other: _Greys, scale: float) -> float:
    """Align `other` with `one`, and return the correlation of their fine detail."""
    if (warp := _alignment(one, other, scale)) is None:
        return 0
    warp[:, 2] -= warp[:, :2] @ (_MARGIN, _MARGIN)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(other, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    first, second = _unit(np.stack([_fine_detail(one).ravel(), _fine_detail(aligned).ravel()]))
    return float(first @ second)


def _alignment(one: _Greys, other: _Greys, scale: float) -> _Values | None:
    """Find the affine map from the inner part of `one` to `other`. Give up early on a poor fit."""
    template, moving = _detail(one, 6, 4)[_INNER], _detail(other, 6, 4)
    # The refinement cannot move far, so every shift is tried first.
    fits = cv2.matchTemplate(moving, cv2.resize(template, None, fx=scale, fy=scale), cv2.TM_CCOEFF_NORMED)
    _, fit, _, (left, top) = cv2.minMaxLoc(fits)
    if fit < 0.3:
        return None
    start = np.array([[scale, 0, left], [0, scale, top]], np.float32)
    whole = np.ones_like(other)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 9, 0.005
    try:
        fit, warp = cv2.findTransformECC(template, moving, start, cv2.MOTION_AFFINE, stop, whole, 9)
        if fit < 0.6:
            return None
        template, moving = _detail(one, 2, 4)[_INNER], _detail(other, 2, 4)
        return np.asarray(cv2.findTransformECC(template, moving, warp, cv2.MOTION_AFFINE, stop, whole, 3)[1])
    except cv2.error:  # OpenCV raises this when the refinement diverges.
        return None


def _fine_detail(square: MatLike) -> _Values:
    return _detail(cv2.GaussianBlur(square.astype(np.float32), (0, 0), 0.6), 1, 1)[_INNER]


def _detail(square: MatLike, size: float, noise: float) -> _Values:
    """Keep what is smaller than `size` pixels, with the same contrast wherever its variance exceeds `noise`.

    A faint background then counts as much as a bold outline, which different photos often share.
    """
    levels = square.astype(np.float32)
    detail = levels - cv2.GaussianBlur(levels, (0, 0), size)
    return np.asarray(detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), max(size, 2)) + noise))


def _oriented(squares: _Greys, orientation: int) -> _Greys:
    """Return one of the eight quarter turns and mirror images of a thumbnail, or of a stack of them."""
    mirrored, turns = divmod(orientation, 4)
    return np.rot90(squares[..., ::-1] if mirrored else squares, turns, axes=(-2, -1))


def _unit(rows: _Values) -> _Values:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))
