"""Finding the copies of a photo.

A fingerprint starts with a perceptual hash: the signs of the photo's low frequencies. The hash finds copies
that were recompressed, resized, recoloured or mirrored. A thumbnail follows, which finds the other copies.
A photo with little detail has no thumbnail, and neither has a fingerprint that ocsod 0.2 stored.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ocsod.tasks.splits.thumbnails import sets_of_copies, thumbnail

HASH_BYTES = 32
MAX_DISTANCE = 40
"""Near duplicates differ in at most this many of 256 bits. Unrelated photos differ in about half."""

_NEIGHBOURS = 8
"""Thousands of frames from a fixed camera share a key. They are linked through their neighbours."""

_Indices = NDArray[np.intp]

_ROWS, _COLUMNS = np.array(sorted(np.ndindex(17, 16), key=lambda at: (max(at), at))[1:257]).T
"""The 256 lowest frequencies after the mean, the coarsest first."""
_MIRROR = np.packbits(_COLUMNS % 2).view(np.uint64)


def fingerprint(image: Image.Image) -> bytes:
    """Return the photo's hash and then its thumbnail, or nothing if it is too plain to tell from others."""
    grey = image.convert("L")
    levels = np.asarray(grey.resize((64, 64), Image.Resampling.BOX), np.float32)
    frequencies = cv2.dct(levels)[_ROWS, _COLUMNS]
    if np.median(np.abs(frequencies)) <= 0.5:
        return b""
    return np.packbits(frequencies > 0).tobytes() + thumbnail(grey)


def are_duplicates(one: bytes, other: bytes) -> bool:
    """Say whether two fingerprints are of the same view of one photo, so that its labels fit both files."""
    distance = (int.from_bytes(one[:HASH_BYTES]) ^ int.from_bytes(other[:HASH_BYTES])).bit_count()
    return bool(one and other) and distance <= MAX_DISTANCE


def duplicate_sets(fingerprints: Iterable[bytes]) -> dict[bytes, int]:
    """Number the fingerprints so that all the copies of a photo have the same number."""
    distinct = sorted(set(fingerprints) - {b""})
    numbers = connected_sets(len(distinct), _similar_hashes([each[:HASH_BYTES] for each in distinct]))
    indices = [index for index, each in enumerate(distinct) if len(each) > HASH_BYTES]
    thumbnails = (distinct[index][HASH_BYTES:] for index in indices)
    numbers = connected_sets(len(distinct), list(sets_of_copies(thumbnails, numbers[indices])))[numbers]
    return dict(zip(distinct, numbers.tolist(), strict=True))


def _similar_hashes(hashes: Sequence[bytes]) -> _Indices:
    """Return the index pairs of hashes that are close, mirrored or not.

    Only hashes that agree in four of their first eight bytes are compared. That takes 70 sorts,
    and finds a copy in which any four of the 64 coarsest bits differ, and most that differ in more.
    """
    words = np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 4)
    words = np.concatenate((words, words ^ _MIRROR))
    coarse = words[:, :1].view(np.uint8)
    pairs = [np.empty((0, 2), np.intp)]
    for chosen in combinations(range(8), 4):
        keys = np.ascontiguousarray(coarse[:, chosen]).view(np.uint32).ravel()
        for left, right in _equal_keys(keys):
            close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= MAX_DISTANCE
            pairs.append(np.column_stack((left, right))[close] % len(hashes))
    return np.concatenate(pairs)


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
