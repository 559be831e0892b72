"""One shape as a file gives it, before its photo's size is known."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Bitmap, Box, Mask
from ocsod.schemas.records import Photo
from ocsod.segment.boxes import MAX_COORDINATE, MAX_FRACTION, clipped, rounded
from ocsod.tasks.ingest.shapes import MAX_POINT, polygon_mask

BoxLayout = Literal["corners", "corner_and_size", "centre_and_size", "voc", "points", "polygon"]
"""`points` are any points, and stand for the box around them. A `polygon` is an outline."""


class Entry(NamedTuple):
    photo: str
    """The photo's name, as the file writes it."""
    where: str
    """The file, and the line or annotation."""
    numbers: Sequence[object] = ()
    """They may be one string, with commas or semicolons between them. That takes far less memory."""
    layout: BoxLayout = "corners"
    fractions: bool = False
    """Whether the numbers are shares of the photo's width and height."""
    photo_size: tuple[float, float] | None = None
    """The width and height that the file claims for the photo."""
    fault: str = ""
    alias: str = ""
    """Another name that the photo may go by."""
    image_id: str = ""
    """The id of the photo's record, if the file has such records."""
    rotation: object = 0
    """The degrees by which the box is turned about its centre."""
    name: str = ""
    """The object's name."""
    category: str = ""
    """The number that the file gives in place of the name."""
    id: str = ""
    """The id is empty if the `fault` is that of a whole file."""
    group: str = ""
    """The shapes of one photo with the same name and group are one object."""
    crowd: bool = False
    paint: Callable[[], Bitmap] | None = None
    """For a painted shape, this gives the pixels inside its box."""

    @property
    def has_outline(self) -> bool:
        return self.layout == "polygon" or self.paint is not None

    @property
    def is_empty(self) -> bool:
        """Whether the box has no area. Tools write such a box for a point, a line, a tag or a stray click."""
        try:
            x0, y0, x1, y1 = self.corners()
        except ItemError:
            return False
        return x0 == x1 or y0 == y1

    def box(self, photo: Photo) -> Box:
        """Return the box in pixels. A rotated box becomes the upright box that encloses it."""
        x0, y0, x1, y1 = self.corners()
        if self.fractions:
            x0, y0, x1, y1 = x0 * photo.width, y0 * photo.height, x1 * photo.width, y1 * photo.height
        elif self.photo_size not in (None, (photo.width, photo.height)):
            raise ItemError(
                "size_mismatch",
                f"{self.where} is for {'x'.join(f'{side:g}' for side in self.photo_size or ())} pixels, "
                f"but {photo.path} has {photo.width}x{photo.height}.",
            )
        elif max(x1, y1) <= MAX_FRACTION and not all(each.is_integer() for each in (x0, y0, x1, y1)):
            raise self._bad(f"the numbers {self._text} look like fractions, where pixels are expected")
        if not math.isfinite(degrees := number(self.rotation or 0)):
            raise self._bad(f"the rotation {self.rotation!r:.80} is not a number of degrees")
        cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
        width, height = x1 - x0, y1 - y0
        dx, dy = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
        return rounded(x0 - dx, y0 - dy, x1 + dx, y1 + dy)

    def mask(self, photo: Photo) -> Mask:
        """Rasterize a shape that has an outline."""
        box, (width, height) = self.box(photo), (photo.width, photo.height)
        if self.paint is None:
            scale = (width, height) if self.fractions else (1, 1)
            ring = [value * scale[index % 2] for index, value in enumerate(self.values())]
            if max(map(abs, ring)) > MAX_POINT:
                raise self._bad(f"it has a point beyond {MAX_POINT:,} pixels")
            return polygon_mask([ring], width, height)
        patch, bitmap = self.paint(), np.zeros((height, width), np.bool_)
        place = Box(0, 0, patch.shape[1], len(patch)).moved(box.x0, box.y0)
        if inside := clipped(place, width, height):
            bitmap[inside.region] = patch[inside.moved(-box.x0, -box.y0).region]
        return Mask.from_bitmap(bitmap)

    def corners(self) -> tuple[float, float, float, float]:
        """Return x0, y0, x1 and y1 in the file's own unit, before any rotation."""
        numbers = self.values()
        if self.layout in ("points", "polygon"):
            return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
        a, b, c, d = numbers
        match self.layout:
            case "corner_and_size":
                c, d = a + c, b + d
            case "centre_and_size":
                a, b, c, d = a - c / 2, b - d / 2, a + c / 2, b + d / 2
            case "voc":  # VOC counts from 1 and includes both ends, though many tools write a 0.
                a, b = a - (a > 0), b - (b > 0)
        if c < a or d < b:
            raise self._bad(f"the box {self._text} has a negative width or height")
        return a, b, c, d

    def values(self) -> list[float]:
        """Return the numbers. Raise `ItemError` if they cannot be those of a shape."""
        if self.fault:
            raise self._bad(self.fault)
        numbers = list(
            map(number, re.split("[,;]", self.numbers) if isinstance(self.numbers, str) else self.numbers)
        )
        if self.layout in ("points", "polygon"):
            if not numbers or len(numbers) % 2 or any(map(math.isnan, numbers)):
                raise self._bad(f"a shape is pairs of numbers, not {self._text}")
        elif len(numbers) != 4 or any(map(math.isnan, numbers)):
            raise self._bad(f"a box is four numbers, not {self._text}")
        if max(map(abs, numbers)) > (MAX_FRACTION if self.fractions else MAX_COORDINATE):
            unit = "fractions of the photo, from 0 to 1" if self.fractions else "pixels of a photo"
            raise self._bad(f"the numbers {self._text} are not {unit}")
        return numbers

    @property
    def _text(self) -> str:
        return f"{self.numbers[:80] if isinstance(self.numbers, str) else list(self.numbers[:40])}"[:80]

    def _bad(self, cause: str) -> ItemError:
        return ItemError("bad_shape" if self.has_outline else "bad_box", f"{self.where}: {cause}.")


def number(value: object) -> float:
    """Return NaN for a value that is not a number."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def stated_size(width: object = 0, height: object = 0) -> tuple[float, float] | None:
    """Tools write 0, or nothing, where they do not know the photo's size."""
    size = number(width), number(height)
    return size if all(0 < side < math.inf for side in size) else None
