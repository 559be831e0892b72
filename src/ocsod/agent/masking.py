"""Turn the agent's boxes into masks. SAM 2 is loaded only when a box has no stored mask."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ocsod.core.cache import DiskCache
from ocsod.core.checkpoints import find_checkpoint, weights_digest
from ocsod.core.concurrency import in_background
from ocsod.core.environment import require_extra
from ocsod.core.images.files import ImageFile, read_photo
from ocsod.core.progress import log
from ocsod.schemas.agent import Found, in_pixels
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Photo
from ocsod.vlm.view import Canvas

if TYPE_CHECKING:
    from ocsod.segment.sam2 import Encoding, Segmenter

T = TypeVar("T")

THREADS = 8
"""This many threads fill the GPU's next batch while it encodes one."""


class Masker:
    """SAM 2, and a cache of the masks that it has made."""

    def __init__(self, name: str, store: Path) -> None:
        self._name, self._identity = name, name + weights_digest(name)
        self._cache = DiskCache(store, Mask)
        # In a shared pool, work that waits for SAM 2 would delay the pictures for the model.
        self._threads = ThreadPoolExecutor(THREADS, "masker")
        self._loaded: asyncio.Task[Segmenter] | None = None

    def check(self) -> None:
        """Refuse a wrong name before any model call. A run whose masks are cached needs no SAM 2."""
        if self._identity not in self._cache:
            require_extra("sam2", "The agent")
            find_checkpoint(self._name)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._cache.close()

    def stored(self, photo: str, box: Box) -> Mask | None:
        return self._cache.get(digest(self._identity, photo, box, length=32))

    def store(self, photo: str, boxes: Sequence[Box], masks: Sequence[Mask]) -> None:
        for box, mask in zip(boxes, masks, strict=True):
            # The second key tells `check` that this segmenter has worked before.
            self._cache[digest(self._identity, photo, box, length=32)] = self._cache[self._identity] = mask

    async def run(self, work: Callable[["Segmenter"], T]) -> T:
        """Run `work` in a thread, after SAM 2 has loaded."""
        self._loaded = self._loaded or asyncio.create_task(in_background(self._load))
        segmenter = await asyncio.shield(self._loaded)
        return await asyncio.wrap_future(self._threads.submit(work, segmenter))

    def _load(self) -> "Segmenter":
        require_extra("sam2", "The agent")
        log.print(f"Loading {self._name}. A model from the Hub is downloaded the first time.")
        from ocsod.segment.sam2 import Segmenter

        return Segmenter(self._name)


class AgentPhoto(Canvas):
    """A photo that the agent works on. SAM 2 encodes it once for all its rounds and instructions.

    The photo is never decoded if all its replies and masks are stored.
    """

    def __init__(self, photo: Photo, file: ImageFile, masker: Masker) -> None:
        super().__init__(photo, file)
        self._masker = masker
        self._segmenting = asyncio.Lock()
        self._encoding: Encoding | None = None

    async def segment(self, objects: Sequence[Found]) -> Mask:
        """Return the union of the objects' masks."""
        photo, masker = self.photo, self._masker
        if not objects:
            return Mask.from_bitmap(np.zeros((photo.height, photo.width), np.bool_))
        boxes = [in_pixels(found.box, photo.width, photo.height) for found in objects]
        async with self._segmenting:
            stored = {box: masker.stored(photo.id, box) for box in boxes}
            new = [box for box, mask in stored.items() if not mask]
            made = await masker.run(lambda segmenter: self._masks(segmenter, new)) if new else []
            masker.store(photo.id, new, made)
        return Mask.union([*filter(None, stored.values()), *made])

    def _masks(self, segmenter: "Segmenter", boxes: Sequence[Box]) -> list[Mask]:
        # The full-size pixels are not kept, as those of all photos in flight would fill the memory.
        self._encoding = self._encoding or segmenter.encode(read_photo(self.file))
        return segmenter.masks(self._encoding, boxes)
