"""Reading mask files, however they were saved. A bad file raises `ItemError`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ocsod.core.images.files import ImageFile, PackedFile, is_deep, opened_image, read_orientation, read_photo
from ocsod.core.images.foreground import VOID, MaskImage, MaskSurvey, is_inverted, rule_for
from ocsod.core.images.orientation import UPRIGHT, fits_better_turned, swaps_sides, turned
from ocsod.core.text import listed
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Bitmap, LabelFrame, Pixels
from ocsod.schemas.records import Photo

T = TypeVar("T")

OVERSHOOT = 0.25
"""How far a map of floats may lie outside 0 to 1. Bicubic resizing overshoots a sharp edge by nearly this."""

_SAMPLE = 64
"""How many of a folder's files decide how all of them are read."""
_VOC_VOID = 224, 224, 192
_ADVICE = (
    "Say which pixels are the object, with --foreground or with a source's `foreground` key: bright (the "
    "upper half, as in published tables), dark, classes (all but 0 and 255), nonzero, or values such as 1,3."
)


@dataclass(frozen=True)
class MaskReader:
    """Reads all masks of one folder by one rule."""

    rule: str
    sample: tuple[MaskSurvey, ...] = ()
    """The masks from which the rule was chosen. It is empty if the user named the rule."""

    @classmethod
    def for_folder(cls, files: Sequence[Path | PackedFile], foreground: str = "auto") -> Self:
        """Choose the rule, unless `foreground` names one. Raises `OcsodError` if the masks are ambiguous."""
        if foreground != "auto":
            return cls(foreground)
        surveys: dict[Path | PackedFile, MaskSurvey] = {}
        for file in evenly_spaced(files):
            with suppress(ItemError):  # The file is reported when it is read.
                surveys[file] = _read(file).survey
        sample = tuple(surveys.values())
        rule = rule_for(sample) or ("bright" if _are_soft_with_few_exceptions(sample) else None)
        folder = Path(str(files[0])).parent if files else None
        if rule is None:
            odd = [file for file, survey in surveys.items() if not survey.plain]
            raise OcsodError(
                f"The masks in {folder} hold the values {_values_in(list(surveys))}, which could be "
                f"classes, grades or a trimap. {len(odd)} of the {len(sample)} that were checked are not "
                f"black and white, such as {listed([Path(str(odd[0])).name])}. {_ADVICE}"
            )
        if is_inverted(sample):
            raise OcsodError(
                f"The masks in {folder} hold the values {_values_in(list(surveys))}, and most are "
                f"light around their border, so the object may be dark on a light background. {_ADVICE}"
            )
        return cls(rule, sample)

    def read(self, file: ImageFile, threshold: int = 127) -> Bitmap:
        """What is above `threshold` is bright. A mask that contradicts the rule is refused."""
        image = _read(file)
        if self.sample and not self._fits(image.survey):
            raise ItemError(
                "ambiguous_mask",
                f"{file} holds the values {_values_in([file])}, unlike the masks beside it. {_ADVICE}",
            )
        return image.foreground(self.rule, threshold)

    def read_for(self, file: Path, photo: Photo, frame: LabelFrame = "auto") -> Bitmap:
        """Read a mask in its photo's upright frame."""
        bitmap = self.read(file)
        size, orientation = (bitmap.shape[1], bitmap.shape[0]), read_orientation(photo.path)
        return turned(bitmap, turn_of_labels(photo, orientation, size, lambda: bitmap, str(file), frame))

    def _fits(self, survey: MaskSurvey) -> bool:
        if self.rule == "bright" and (survey.plain or survey.soft_and_bright):
            return True
        return rule_for([*self.sample, survey]) == self.rule


def read_mask(file: ImageFile) -> Bitmap:
    """Read a mask that is known to be white on black, as those of a release are."""
    return _read(file).foreground("bright")


def decode_mask(image: Image.Image) -> MaskImage:
    lossy = image.format == "JPEG"
    if image.mode == "L" and not image.has_transparency_data:
        return MaskImage(np.asarray(image), lossy)
    if is_deep(image):
        return _from_deep(np.asarray(image))
    indexes = np.asarray(image) if image.mode == "P" else None
    alpha = varied_alpha(image)
    if alpha is not None and indexes is None:
        return MaskImage((alpha > alpha.max() // 2).view(np.uint8) * np.uint8(255))
    colours = np.array(image.convert("RGBA").convert("RGB") if alpha is not None else image.convert("RGB"))
    red, green, blue = (colours[..., channel] for channel in range(3))
    grey = np.array_equal(red, green) and np.array_equal(green, blue)
    void = (red == _VOC_VOID[0]) & (green == _VOC_VOID[1]) & (blue == _VOC_VOID[2])
    if indexes is not None and not grey and np.any((indexes > 0) & (indexes < VOID)):
        void |= indexes == VOID
    if alpha is not None:
        opaque = (alpha > alpha.max() // 2) & ~void
        return MaskImage(opaque.view(np.uint8) * np.uint8(255), numbers=indexes)
    levels = np.maximum(np.maximum(red, green), blue) * ~void
    if grey:
        # A palette that gives all indexes one colour says nothing.
        by_index = indexes is not None and not np.ptp(levels) and np.ptp(indexes)
        return MaskImage(np.asarray(indexes if by_index else levels), lossy)
    if levels[~void].min(initial=255) <= (16 if lossy else 0):
        return MaskImage(levels, lossy, colours, indexes, on_black=True)
    greys = np.asarray(Image.fromarray(colours).convert("L")) if indexes is None else indexes
    return MaskImage(greys, lossy, colours, indexes)


def floats_as_greys(values: NDArray[Any]) -> Pixels:
    """Round values from 0 to 1 to 256 levels, so that what is over 0.5 has a level from 128 up."""
    scaled = values * np.float32(255)
    scaled -= 0.5
    greys: Pixels = np.ceil(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)
    # A faint map must not be taken for a mask of 0 and 1.
    return greys * np.uint8(2 if greys.max() == 1 else 1)


def varied_alpha(image: Image.Image) -> Pixels | None:
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() < alpha.max() else None


def evenly_spaced(files: Sequence[T]) -> Sequence[T]:
    """Sample the files from which a folder's convention is decided."""
    return files[:: math.ceil(len(files) / _SAMPLE) or 1]


def turn_of_labels(
    photo: Photo,
    orientation: int,
    size: tuple[int, int],
    drawn: Callable[[], Bitmap] | None,
    labels: str,
    frame: LabelFrame,
) -> int:
    """Return the orientation for `turned`, given labels that were drawn on a canvas of `size`.

    The size mostly tells. Where both frames have it, `frame` does, or else what was `drawn` on the photo.
    Boxes follow no edges, so they come with nothing drawn, and are then taken to be upright.
    """
    upright = photo.width, photo.height
    stored = upright[::-1] if swaps_sides(orientation) else upright
    if size not in (upright, stored):
        raise ItemError(
            "size_mismatch",
            f"{labels} is for {size[0]}x{size[1]} pixels, but {photo.path} has {photo.width}x{photo.height}.",
        )
    if orientation == UPRIGHT or size != stored:
        return UPRIGHT
    if size != upright or frame == "stored":
        return orientation
    if frame == "upright" or drawn is None:
        return UPRIGHT
    if (is_stored := fits_better_turned(drawn(), read_photo(photo.path), orientation)) is None:
        raise ItemError(
            "ambiguous_rotation",
            f"{photo.path} has an EXIF rotation, and its labels fit it with and without the rotation. "
            "Set the source's `label_frame`, or pseudolabel's --label-frame, to upright or stored.",
        )
    return orientation if is_stored else UPRIGHT


def _read(file: ImageFile) -> MaskImage:
    with opened_image(file, "mask") as image:
        ImageOps.exif_transpose(image, in_place=True)
        return decode_mask(image)


def _from_deep(numbers: NDArray[Any]) -> MaskImage:
    """Bring floats and integers of more than 8 bits to 256 levels, keeping each id apart from 0 and void."""
    positive = np.nan_to_num(numbers).clip(min=0)
    peak = float(positive.max())
    if numbers.dtype.kind == "f" and peak <= 1 + OVERSHOOT and np.any(positive % 1):
        return MaskImage(floats_as_greys(positive))
    if peak <= 255:
        levels = positive.round()
    elif peak < 1 << 15 or peak >= 1 << 16:
        levels = positive > 0
    else:
        levels = np.ceil(positive / 257)
    return MaskImage(levels.astype(np.uint8), numbers=numbers if peak > 255 else None)


def _are_soft_with_few_exceptions(sample: Sequence[MaskSurvey]) -> bool:
    """A set with soft edges, such as DUTS, has a few masks in which a smear fills an area."""
    odd = [survey for survey in sample if not survey.plain]
    return 4 * len(odd) <= len(sample) and all(survey.soft_and_bright for survey in odd)


def _values_in(files: Sequence[ImageFile]) -> str:
    values = {value for file in files for value in _read(file).values()}
    return listed(sorted(values, key=lambda value: (len(value), value)))
