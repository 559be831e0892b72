"""One photo while the agent works on it: encoded once, for all its rounds and all its instructions."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocsod.agent.asking import reflection_picture
from ocsod.agent.masking import Masker
from ocsod.core.images.drawing import shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import ImageFile, read_photo
from ocsod.schemas.agent import Found, in_pixels
from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.schemas.records import Photo

if TYPE_CHECKING:
    from ocsod.segment.sam2.network import Encoding
    from ocsod.segment.sam2.segmenter import Segmenter


class Subject:
    """If its replies and masks are all stored, the photo is never decoded."""

    def __init__(self, photo: Photo, file: ImageFile, masker: Masker) -> None:
        self.photo = photo
        self._file, self._masker = file, masker
        self._drawing, self._segmenting = threading.Lock(), asyncio.Lock()
        self._bare: dict[int, tuple[Pixels, bytes]] = {}
        self._encoding: Encoding | None = None

    async def segment(self, objects: Sequence[Found]) -> Mask:
        """The union of the objects' masks."""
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

    def jpeg(self, side: int, objects: Sequence[Found], mask: Mask | None) -> bytes:
        with self._drawing:
            if side not in self._bare:
                pixels = shrunk(read_photo(self._file), side)
                self._bare[side] = pixels, jpeg_bytes(pixels)
        pixels, bare = self._bare[side]
        return jpeg_bytes(reflection_picture(pixels, objects, mask)) if mask else bare

    def _masks(self, segmenter: "Segmenter", boxes: Sequence[Box]) -> list[Mask]:
        # Decoded anew, since the photos in flight would fill the memory at their full size.
        self._encoding = self._encoding or segmenter.encode(read_photo(self._file))
        return segmenter.masks(self._encoding, boxes)


@dataclass(frozen=True)
class Marked:
    """The `Picture` of a subject: bare, or with a round's boxes and contours."""

    subject: Subject
    objects: Sequence[Found] = ()
    mask: Mask | None = None

    @property
    def photo_id(self) -> str:
        return self.subject.photo.id

    def identity(self, side: int) -> tuple[object, ...]:
        photo, boxes = self.subject.photo, [found.box for found in self.objects]
        return photo.id, min(side, max(photo.width, photo.height)), self.mask, boxes

    async def jpeg(self, side: int) -> bytes:
        return await asyncio.to_thread(self.subject.jpeg, side, self.objects, self.mask)
