"""Mask and map files, however they were saved. A bad one raises `ItemError`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageOps

from ocsod.core.images.files import (
    MAX_PIXELS,
    ImageFile,
    is_deep,
    opened_image,
    read_orientation,
    read_photo,
    read_size,
)
from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.images.orientation import UPRIGHT, fits_better_turned, swaps_sides, turned
from ocsod.schemas.errors import ItemError, first_line
from ocsod.schemas.geometry import Bitmap, Pixels
from ocsod.schemas.records import Photo

MAP_SUFFIXES = PHOTO_SUFFIXES | {".npy"}


def read_mask(path: ImageFile) -> Bitmap:
    """The foreground of a mask file: what is bright, coloured, numbered above 0, or alone opaque."""
    with opened_image(path, "mask") as image:
        lossy = image.format == "JPEG"
        ImageOps.exif_transpose(image, in_place=True)
        if (alpha := _varied_alpha(image)) is not None:
            return np.asarray(alpha > alpha.max() // 2)
        if image.mode == "L" or is_deep(image):
            return _foreground(np.asarray(image), lossy)
        red, green, blue = map(np.asarray, image.convert("RGB").split())
    brightest = np.maximum(np.maximum(red, green), blue)
    # Class colours on black go as dark as 64.
    if not lossy and brightest.min() == 0 and brightest.max() > 63 and _coloured(red, green, blue):
        return np.asarray(brightest > 63)
    return _foreground(brightest, lossy)


def read_map(path: ImageFile, what: str = "map") -> Pixels:
    """A saliency map in 256 greys. Of a cut-out, that is its transparency."""
    with opened_image(path, what) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if (alpha := _varied_alpha(image)) is not None:
            return alpha
        if image.mode == "L":
            return np.asarray(image)
        if is_deep(image):
            levels = np.asarray(image)
            if not 0 <= levels.min() <= (peak := levels.max()) <= 65535:
                raise ItemError(f"unreadable_{what}", f"{path} holds NaN or values outside 0 to 65535.")
            # OpenCV, which other tools read maps with, keeps the upper byte of 16 bits.
            return np.asarray(levels * (255 if peak <= 1 else 1 if peak <= 255 else 1 / 256), np.uint8)
        colours = image.convert("RGB")
    red, green, blue = colours.split()
    if all(np.asarray(ImageChops.difference(green, other)).max() < 64 for other in (red, blue)):
        return np.asarray(colours.convert("L"))
    if (0, 0, 0) not in [colour for _, colour in colours.getcolors() or ()]:
        raise ItemError(f"coloured_{what}", f"{path} is in colour, like a photo or a heat map. Give greys.")
    return read_mask(path).view(np.uint8) * np.uint8(255)


def map_size(path: Path) -> tuple[int, int]:
    """Read a map's width and height from the file's header."""
    if not _is_array_file(path):
        return read_size(path, "map")
    height, width = _open_array(path, "map").shape
    return width, height


def _is_array_file(path: ImageFile) -> bool:
    return str(path).lower().endswith(".npy")


def _open_array(path: ImageFile, what: str) -> NDArray[Any]:
    try:
        array = np.lib.format.open_memmap(str(path), mode="r")
    except (OSError, ValueError, EOFError) as error:
        detail = f"{path} is no NumPy array ({first_line(error)}). Write it with numpy.save."
        raise ItemError(f"unreadable_{what}", detail) from None
    flat = array.squeeze() if array.ndim > 2 else array
    if flat.ndim != 2 or flat.dtype.kind not in "biuf" or not 0 < flat.size <= MAX_PIXELS:
        raise ItemError(
            f"unreadable_{what}",
            f"{path} holds {array.dtype} of shape {array.shape}. "
            f"A {what} is height by width numbers, {MAX_PIXELS // 10**6} million at most.",
        )
    return flat


def read_levels(path: ImageFile) -> NDArray[Any]:
    """As `read_map`, but a map of more than 8 bits keeps them."""
    if _is_array_file(path):
        return _open_array(path, "map")
    with opened_image(path, "map") as image:
        if is_deep(image):
            return np.asarray(ImageOps.exif_transpose(image))
    return read_map(path)


def read_mask_for(path: Path | str, photo: Photo) -> Bitmap:
    """A mask file in its photo's upright frame."""
    bitmap = read_mask(path)
    height, width = bitmap.shape
    turn = turn_of_labels(photo, read_orientation(photo.path), (width, height), lambda: bitmap, str(path))
    return turned(bitmap, turn)


def turn_of_labels(
    photo: Photo, orientation: int, size: tuple[int, int], drawn: Callable[[], Bitmap] | None, labels: str
) -> int:
    """The orientation to give `turned` for labels that were drawn on a canvas of `size`, width first.

    The size mostly tells. Where both frames have it, what was `drawn` is compared with the photo.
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
    if size != upright or (drawn and fits_better_turned(drawn(), read_photo(photo.path), orientation)):
        return orientation
    return UPRIGHT


def _varied_alpha(image: Image.Image) -> Pixels | None:
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() < alpha.max() else None


def _coloured(red: Pixels, green: Pixels, blue: Pixels) -> bool:
    return not (np.array_equal(red, green) and np.array_equal(green, blue))


def _foreground(levels: Pixels, lossy: bool) -> Bitmap:
    """The upper half of the range; or all but 0, if the levels are so low that they number objects."""
    peak = levels.max()
    if lossy or levels.dtype.kind == "f":
        return np.asarray(levels > peak / 2)
    half = 127 if peak <= 255 else 32767
    return levels > (half if peak > half else 0)
