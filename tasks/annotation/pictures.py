"""The pictures that the writer, the reader and the verifier are shown."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ocsod.core.images.drawing import (
    GREY,
    is_small,
    numbered,
    outlined_with_close_up,
    shrunk,
    side_for_close_up,
)
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import is_bare_jpeg, photo_file
from ocsod.schemas.geometry import Box, Mask
from ocsod.vlm.view import Picture

MOVED_SCALE = 0.6
"""A moved photo takes this share of its picture's width and height."""


@dataclass(frozen=True)
class BarePhoto(Picture):
    @property
    def marks(self) -> tuple[Hashable, ...]:
        return ()

    def render(self, side: int) -> bytes:
        photo = self.canvas.photo
        if max(photo.width, photo.height) <= side and is_bare_jpeg(file := photo_file(photo)):
            return file.content
        return jpeg_bytes(self.canvas.pixels(side))


@dataclass(frozen=True)
class NumberedPhoto(Picture):
    candidates: tuple[tuple[Mask, ...], ...]

    @property
    def marks(self) -> tuple[Hashable, ...]:
        return "numbered", self.candidates

    def render(self, side: int) -> bytes:
        return jpeg_bytes(numbered(self.canvas.pixels(side), self.candidates))


@dataclass(frozen=True)
class OutlinedPhoto(Picture):
    mask: Mask

    @property
    def marks(self) -> tuple[Hashable, ...]:
        return "outlined", self.mask

    def render(self, side: int) -> bytes:
        pixels = self.canvas.pixels(side)
        detail = self.canvas.detail(side_for_close_up(self.mask)) if is_small(self.mask) else None
        return jpeg_bytes(outlined_with_close_up(pixels, self.mask, detail))


@dataclass(frozen=True)
class MovedPhoto(Picture):
    """The bare photo in one corner of a grey picture, so that no object is where it was."""

    right: bool
    bottom: bool

    @property
    def marks(self) -> tuple[Hashable, ...]:
        return "moved", self.right, self.bottom

    def render(self, side: int) -> bytes:
        pixels = self.canvas.pixels(side)
        rows, columns = (round(length / MOVED_SCALE) - length for length in pixels.shape[:2])
        padding = (
            (rows, 0) if self.bottom else (0, rows),
            (columns, 0) if self.right else (0, columns),
            (0, 0),
        )
        return jpeg_bytes(shrunk(np.pad(pixels, padding, constant_values=GREY[0]), side))

    def on_photo(self, box: Box) -> Box:
        """Return where a box lies on the photo, given that it was read as if the photo were not moved."""
        photo = self.canvas.photo
        offsets = [
            (1 - MOVED_SCALE) * each for each in (photo.width * self.right, photo.height * self.bottom)
        ]
        return Box(*(round((value - offsets[index % 2]) / MOVED_SCALE) for index, value in enumerate(box)))
