"""Finding near duplicates: copies of a photo that were recompressed, resized, recoloured or mirrored."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

MAX_DISTANCE = 40
"""Near duplicates differ in at most this many of 256 bits. Unrelated photos differ in about half."""

_NEIGHBOURS = 8
"""Thousands of frames from a fixed camera share a key. They are linked through their neighbours."""

_Indices = NDArray[np.intp]

_ROWS, _COLUMNS = np.array(sorted(np.ndindex(17, 16), key=lambda at: (max(at), at))[1:257]).T
"""The 256 lowest frequencies after the mean, the coarsest first."""
_MIRROR = np.packbits(_COLUMNS % 2).view(np.uint64)


def fingerprint(image: Image.Image) -> bytes:
    """Return the signs of the photo's low frequencies, or nothing if it is too plain to tell from others."""
    grey = image.convert("L").resize((64, 64), Image.Resampling.BOX)
    frequencies = cv2.dct(np.asarray(grey, np.float32))[_ROWS, _COLUMNS]
    return np.packbits(frequencies > 0).tobytes() if np.median(np.abs(frequencies)) > 0.5 else b""


def are_duplicates(one: bytes, other: bytes) -> bool:
    distance = (int.from_bytes(one) ^ int.from_bytes(other)).bit_count()
    return bool(one and other) and distance <= MAX_DISTANCE


def duplicate_sets(fingerprints: Iterable[bytes]) -> dict[bytes, int]:
    """Number the fingerprints so that near duplicates, mirrored or not, have the same number.

    Only fingerprints that agree in four of their first eight bytes are compared. That takes 70 sorts,
    and finds a copy in which any four of the 64 coarsest bits differ, and most that differ in more.
    """
    distinct = sorted(set(fingerprints) - {b""})
    words = np.frombuffer(b"".join(distinct), np.uint64).reshape(-1, 4)
    words = np.concatenate((words, words ^ _MIRROR))
    coarse = words[:, :1].view(np.uint8)
    edges = [np.empty((0, 2), np.intp)]
    for chosen in combinations(range(8), 4):
        keys = np.ascontiguousarray(coarse[:, chosen]).view(np.uint32).ravel()
        for left, right in _equal_keys(keys):
            close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= MAX_DISTANCE
            edges.append(np.column_stack((left, right))[close] % len(distinct))
    numbers = connected_sets(len(distinct), np.concatenate(edges))
    return dict(zip(distinct, numbers.tolist(), strict=True))


def _equal_keys(keys: NDArray[np.uint32]) -> Iterator[tuple[_Indices, _Indices]]:
    """Yield the index pairs that share a key: neighbours in sorted order, then those two apart, and so on."""
    packed = np.sort(keys.astype(np.uint64) << 32 | np.arange(keys.size, dtype=np.uint64))
    ordered, order = packed >> 32, (packed & 0xFFFFFFFF).astype(np.intp)
    places = np.flatnonzero(ordered[:-1] == ordered[1:])
    for gap in range(1, _NEIGHBOURS + 1):
        places = places[places + gap < keys.size]
        places = places[ordered[places] == ordered[places + gap]]
        if places.size:
            yield order[places], order[places + gap]


def connected_sets(count: int, edges: ArrayLike) -> _Indices:
    """Number `count` items so that two items have the same number if a path of edges joins them."""
    # Importing these takes a quarter of a second, and a build whose sources are unchanged needs neither.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.asarray(edges, np.intp).reshape(-1, 2).T
    graph = coo_array((np.ones(len(starts), np.bool_), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)
