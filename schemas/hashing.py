"""Ids and random draws that are the same on every run and machine."""

import hashlib

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object, length: int = 16) -> str:
    """Hex digest of JSON-like values."""
    return hashlib.sha256(_encode(parts)).hexdigest()[:length]


def stable_random(*parts: object) -> float:
    """A uniform number in [0, 1) that depends on `parts` alone, so that new items never move old ones."""
    return int(digest(*parts, length=13), 16) / 16**13


def photo_id(content: bytes) -> str:
    """Return the `image_id` of the photo whose file has this content."""
    return hashlib.sha256(content).hexdigest()[:16]
