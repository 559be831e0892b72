"""The pictures that a model is shown. A picture is painted only if its reply is not stored yet."""

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from ocsod.core.concurrency import cores
from ocsod.core.images.drawing import shrunk_size, shrunk_to
from ocsod.core.images.files import ImageFile, read_photo
from ocsod.schemas.geometry import Pixels
from ocsod.schemas.records import Photo

_MOST_PAINTERS = 8


class Canvas:
    """The cache of one photo's pictures. It decodes the photo once, and paints each picture once."""

    def __init__(self, photo: Photo, file: ImageFile | Photo | None = None) -> None:
        """Give `file` if the photo is not read from its own path, such as a photo in a release."""
        self.photo, self.file = photo, file or photo
        self._lock = threading.RLock()
        self._pixels: dict[int, Pixels] = {}
        self._jpegs: dict[Hashable, bytes] = {}
        self._details: dict[int, Pixels] = {}
        self._painting = 0

    def pixels(self, side: int) -> Pixels:
        """Return the photo with its longer side at most `side`. The caller must not change the array."""
        with self._lock:
            if side not in self._pixels:
                size = shrunk_size(self.photo.width, self.photo.height, side)
                self._pixels[side] = shrunk_to(self.detail(side), size)
        return self._pixels[side]

    def detail(self, least: int) -> Pixels:
        """Return the photo, halved as often as its longer side stays at `least` or more.

        Pictures that are painted together share one decoding. To keep it for longer would take GBs.
        """
        side = max(self.photo.width, self.photo.height)
        while side >= 2 * least:
            side //= 2
        with self._lock:
            held = (*self._details.values(), *self._pixels.values())
            if (pixels := next((each for each in held if max(each.shape[:2]) == side), None)) is None:
                pixels = read_photo(self.file, side)
            if self._painting:
                self._details[side] = pixels
        return pixels

    async def jpeg(self, key: Hashable, render: Callable[[], bytes]) -> bytes:
        if key not in self._jpegs:
            self._painting += 1
            try:
                self._jpegs[key] = await asyncio.wrap_future(_painters(os.getpid()).submit(render))
            finally:
                self._painting -= 1
                if not self._painting:
                    self._details = {}
        return self._jpegs[key]

    async def reduced_to(self, picture: "Picture", side: int) -> "Canvas":
        """Return a canvas that takes little memory. It has `picture` ready, if that needs no decoding now."""
        reduced = Canvas(self.photo, self.file)
        if side in self._pixels:
            reduced._jpegs[picture.key(side)] = await picture.jpeg(side)
        return reduced


@cache
def _painters(process: int) -> ThreadPoolExecutor:
    """Each thread may hold a photo at its full size. A forked process needs threads of its own."""
    return ThreadPoolExecutor(min(cores(), _MOST_PAINTERS))


@dataclass(frozen=True)
class Picture(ABC):
    """A photo with marks on it. `side` is the most pixels that the model takes along the longer side."""

    canvas: Canvas

    @property
    @abstractmethod
    def marks(self) -> tuple[Hashable, ...]:
        """Everything that `render` paints on the photo."""

    @abstractmethod
    def render(self, side: int) -> bytes:
        """Paint the picture, and encode it as a JPEG."""

    @property
    def photo_id(self) -> str:
        return self.canvas.photo.id

    def identity(self, side: int) -> tuple[Hashable, ...]:
        """Return all that the picture depends on. It is part of a stored reply's key."""
        photo = self.canvas.photo
        return photo.id, min(side, max(photo.width, photo.height)), *self.marks

    def key(self, side: int) -> Hashable:
        """Return what the canvas knows this picture by."""
        return type(self), self.identity(side)

    async def jpeg(self, side: int) -> bytes:
        return await self.canvas.jpeg(self.key(side), lambda: self.render(side))
