"""What a model is shown: named without touching the photo, and drawn only if it must be asked."""

import asyncio
import threading
from dataclasses import dataclass
from typing import Protocol

from ocsod.core.images.drawing import numbered, outlined, shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import PackedFile, is_bare_jpeg, photo_file, read_photo
from ocsod.schemas.geometry import Mask, Pixels
from ocsod.schemas.records import Photo

Candidates = tuple[tuple[Mask, ...], ...]


class Picture(Protocol):
    """`side` is the most pixels that the model takes along the longer side."""

    @property
    def photo_id(self) -> str: ...

    def identity(self, side: int) -> tuple[object, ...]:
        """All that the picture depends on, for a stored reply's key."""

    async def jpeg(self, side: int) -> bytes: ...


class Canvas:
    """A photo that is decoded once, and each of whose pictures is drawn once for writer and verifier."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        self._lock = threading.Lock()
        self._pixels: dict[int, Pixels] = {}
        self._pictures: dict[tuple[int, Mask | None, Candidates], bytes] = {}

    async def jpeg(self, side: int, outline: Mask | None, candidates: Candidates) -> bytes:
        key = side, outline, candidates
        if key not in self._pictures:
            self._pictures[key] = await asyncio.to_thread(self._draw, *key)
        return self._pictures[key]

    def _draw(self, side: int, outline: Mask | None, candidates: Candidates) -> bytes:
        file: Photo | PackedFile = self.photo
        if not (outline or candidates) and max(self.photo.width, self.photo.height) <= side:
            file = photo_file(self.photo)
            if is_bare_jpeg(file):
                return file.content
        with self._lock:
            if side not in self._pixels:
                self._pixels[side] = shrunk(read_photo(file), side)
        pixels = self._pixels[side]
        if outline:
            pixels = outlined(pixels, outline)
        if candidates:
            pixels = numbered(pixels, candidates)
        return jpeg_bytes(pixels)


@dataclass(frozen=True)
class View:
    canvas: Canvas
    outline: Mask | None = None
    candidates: Candidates = ()

    @property
    def photo_id(self) -> str:
        return self.canvas.photo.id

    def identity(self, side: int) -> tuple[object, ...]:
        photo = self.canvas.photo
        return photo.id, min(side, max(photo.width, photo.height)), self.outline, self.candidates

    async def jpeg(self, side: int) -> bytes:
        return await self.canvas.jpeg(side, self.outline, self.candidates)
