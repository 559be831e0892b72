"""One box as a file gives it, before its photo's size is known."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Photo
from ocsod.segment.boxes import MAX_COORDINATE, MAX_FRACTION, rounded

BoxLayout = Literal["corners", "corner_and_size", "centre_and_size", "voc"]


class BoxEntry(NamedTuple):
    photo: str
    """The photo's name, as the file writes it."""
    where: str
    """The file, and the line or annotation."""
    numbers: Sequence[object] = ()
    layout: BoxLayout = "corners"
    fractions: bool = False
    """Whether the numbers are shares of the photo's width and height."""
    photo_size: tuple[float, float] | None = None
    """The width and height that the file claims for the photo."""
    fault: str = ""
    alias: str = ""
    """Another name that the photo may go by."""

    def box(self, photo: Photo) -> Box:
        if self.fault:
            raise self._bad(self.fault)
        width, height = self.photo_size or (photo.width, photo.height)
        if (width, height) != (photo.width, photo.height):
            raise ItemError(
                "size_mismatch",
                f"{self.where} is for {width:g}x{height:g} pixels, "
                f"but {photo.path} has {photo.width}x{photo.height}.",
            )
        x0, y0, x1, y1 = self._corners()
        if x1 < x0 or y1 < y0:
            raise self._bad(f"the box {self._text} has a negative width or height")
        if self.fractions:
            x0, y0, x1, y1 = x0 * photo.width, y0 * photo.height, x1 * photo.width, y1 * photo.height
        return rounded(x0, y0, x1, y1)

    def _corners(self) -> tuple[float, float, float, float]:
        try:
            a, b, c, d = numbers = [float(str(number)) for number in self.numbers]
        except ValueError:
            raise self._bad(f"a box is four numbers, not {self._text}") from None
        limit = MAX_FRACTION if self.fractions else MAX_COORDINATE
        if not all(abs(number) <= limit for number in numbers):
            unit = "fractions of the photo, from 0 to 1" if self.fractions else "pixels of a photo"
            raise self._bad(f"the numbers {self._text} are not {unit}")
        match self.layout:
            case "corners":
                return a, b, c, d
            case "corner_and_size":
                return a, b, a + c, b + d
            case "centre_and_size":
                return a - c / 2, b - d / 2, a + c / 2, b + d / 2
            case "voc":  # VOC counts from 1 and includes both ends, though many tools write a 0.
                return a - (a > 0), b - (b > 0), c, d

    @property
    def _text(self) -> str:
        return f"{list(self.numbers)}"[:80]

    def _bad(self, cause: str) -> ItemError:
        return ItemError("bad_box", f"{self.where}: {cause}.")
