"""Finding the photos that are one photo: recompressed, resized, recoloured or mirrored."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_DISTANCE = 40
"""Of a fingerprint's 256 bits. Unrelated photos differ in about half."""

_NEIGHBOURS = 8
"""Thousands of frames from a fixed camera share a key. They are linked through their neighbours."""

_Indices = NDArray[np.intp]

_ROWS, _COLUMNS = np.array(sorted(np.ndindex(17, 16), key=lambda at: (max(at), at))[1:257]).T
"""The 256 lowest frequencies after the mean, the coarsest first."""
_MIRROR = np.packbits(_COLUMNS % 2).view(np.uint64)


def fingerprint(image: Image.Image) -> bytes:
    """The signs of the photo's low frequencies. A photo too plain to be told from others has none."""
    grey = image.convert("L").resize((64, 64), Image.Resampling.BOX)
    frequencies = cv2.dct(np.asarray(grey, np.float32))[_ROWS, _COLUMNS]
    return np.packbits(frequencies > 0).tobytes() if np.median(np.abs(frequencies)) > 0.5 else b""


def alike(one: bytes, other: bytes) -> bool:
    distance = (int.from_bytes(one) ^ int.from_bytes(other)).bit_count()
    return bool(one and other) and distance <= MAX_DISTANCE


def lookalikes(fingerprints: Iterable[bytes]) -> dict[bytes, int]:
    """A number for each fingerprint, shared by those that are alike, mirrored or not, or linked by such.

    Only those that agree in four of their first eight bytes are compared. That takes 70 sorts,
    and finds a copy in which any four of the 64 coarsest bits differ, and most that differ in more.
    """
    distinct = sorted(set(fingerprints) - {b""})
    words = np.frombuffer(b"".join(distinct), np.uint64).reshape(-1, 4)
    words = np.concatenate((words, words ^ _MIRROR))
    coarse = words[:, :1].view(np.uint8)
    numbers = np.arange(len(distinct))
    for chosen in combinations(range(8), 4):
        keys = np.ascontiguousarray(coarse[:, chosen]).view(np.uint32).ravel()
        for left, right in _equal_keys(keys):
            close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= MAX_DISTANCE
            numbers = _joined(numbers, left[close] % len(distinct), right[close] % len(distinct))
    return dict(zip(distinct, numbers.tolist(), strict=True))


def _equal_keys(keys: NDArray[np.uint32]) -> Iterator[tuple[_Indices, _Indices]]:
    """The index pairs that share a key: neighbours in sorted order, then those two apart, and so on."""
    packed = np.sort(keys.astype(np.uint64) << 32 | np.arange(keys.size, dtype=np.uint64))
    ordered, order = packed >> 32, (packed & 0xFFFFFFFF).astype(np.intp)
    places = np.flatnonzero(ordered[:-1] == ordered[1:])
    for gap in range(1, _NEIGHBOURS + 1):
        places = places[places + gap < keys.size]
        places = places[ordered[places] == ordered[places + gap]]
        if places.size:
            yield order[places], order[places + gap]


def _joined(numbers: _Indices, left: _Indices, right: _Indices) -> _Indices:
    """Union-find on arrays: each number is the lowest index of its set, and each pair's sets become one."""
    while (numbers[left] != numbers[right]).any():
        ends = numbers[left], numbers[right]
        np.minimum.at(numbers, np.maximum(*ends), np.minimum(*ends))
        while (numbers[numbers] != numbers).any():
            numbers = numbers[numbers]
    return numbers
