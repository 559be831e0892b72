"""Photo and boxes in, masks out."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import cv2

from ocsod.schemas.geometry import Box, Mask, Pixels
from ocsod.segment.methods import Cutout
from ocsod.segment.sam2.network import Encoding, Network
from ocsod.segment.sam2.readings import Reading, cutout

BOXES_AT_ONCE = 16
"""Each takes some 40 MB in the decoder."""


class Segmenter:
    """Many threads may share one."""

    def __init__(self, model: str) -> None:
        self._network = Network(model)

    def segment(self, pixels: Pixels, boxes: Sequence[Box]) -> Iterator[Cutout]:
        """The object in each box, which must lie within the photo. The photo is encoded once."""
        for box, readings in zip(boxes, self._read(self.encode(pixels), boxes, several=True), strict=True):
            yield cutout(readings, box, pixels.shape)

    def cut_out(self, pixels: Pixels, groups: Sequence[Sequence[Box]]) -> Iterator[list[Cutout]]:
        """The segmenter as a `Labeller`."""
        cutouts = self.segment(pixels, [*chain.from_iterable(groups)])
        return (list(islice(cutouts, len(boxes))) for boxes in groups)

    def encode(self, pixels: Pixels) -> Encoding:
        """Nearly all the work. It takes 16 MB, on the GPU if there is one."""
        return self._network.encode(pixels)

    def masks(self, photo: Encoding, boxes: Sequence[Box]) -> list[Mask]:
        """SAM 2's own mask for each box. Unlike a cutout it may leave its box, which suits a guess."""
        # Transposed, since RLE runs down the columns.
        maps = (reading.logits.T for (reading,) in self._read(photo, boxes, several=False))
        return [Mask.from_bitmap((cv2.resize(logits, (photo.height, photo.width)) > 0).T) for logits in maps]

    def _read(self, photo: Encoding, boxes: Sequence[Box], *, several: bool) -> Iterator[list[Reading]]:
        for start in range(0, len(boxes), BOXES_AT_ONCE):
            yield from self._network.read(photo, boxes[start : start + BOXES_AT_ONCE], several=several)
