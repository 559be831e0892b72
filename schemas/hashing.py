"""Ids and random numbers that are the same on every run and machine."""

import hashlib

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object, length: int = 16) -> str:
    """Return a hex digest of JSON-like values."""
    return hashlib.sha256(_encode(parts)).hexdigest()[:length]


def stable_random(*parts: object) -> float:
    """Return a uniform number in [0, 1). It depends on `parts` alone, so a new item changes no other."""
    return int(digest(*parts, length=13), 16) / 16**13


def photo_id(content: bytes) -> str:
    """Return the `image_id` of the photo whose file has this content."""
    return hashlib.sha256(content).hexdigest()[:16]
