"""Reading predicted maps, from images and from NumPy files. A bad file raises `ItemError`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ocsod.core.images.files import MAX_PIXELS, is_deep, opened_image, read_size
from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.images.masks import OVERSHOOT, decode_mask, evenly_spaced, floats_as_greys, varied_alpha
from ocsod.core.names import StemFolder
from ocsod.schemas.errors import ItemError, OcsodError, first_line
from ocsod.schemas.geometry import Pixels

MAP_SUFFIXES = PHOTO_SUFFIXES | {".npy"}

_MAX_COLOURS = 64
"""A picture with more colours is a heat map or a photo, and not a mask."""
_SCALE_ADVICE = "Save maps that run from 0 to 1, or from 0 to 255. Logits need a sigmoid first."


class PredictionFolder(StemFolder):
    """One method's maps, each read in 256 greys.

    Floats and deep integers may run to 1, 255 or 65535. That is decided once for the folder, since a nearly
    blank map does not show it.
    """

    def __init__(self, folder: Path) -> None:
        # An array beside each image is another copy of the same map.
        only_images = len(StemFolder(folder)) == len(StemFolder(folder, MAP_SUFFIXES))
        super().__init__(folder, PHOTO_SUFFIXES if only_images else MAP_SUFFIXES)
        self._white = _white_level(folder, evenly_spaced(self.paths))

    def read(self, stem: str) -> Pixels:
        path = self[stem]
        levels = read_levels(path, "prediction")
        if levels.dtype == np.uint8:
            return np.ascontiguousarray(levels)
        low, peak = float(levels.min()), float(levels.max())
        white = max(self._white, _least_white(peak, levels))
        off_scale = white > self._white and levels.dtype.kind == "f"
        if off_scale or not -OVERSHOOT * min(white, 255) <= low <= peak <= 65535:
            raise ItemError("unreadable_prediction", f"{path} runs from {low:g} to {peak:g}. {_SCALE_ADVICE}")
        # OpenCV, with which other tools read maps, keeps the upper byte of 16 bits.
        return (
            (levels.clip(min=0) // 256).astype(np.uint8) if white > 255 else floats_as_greys(levels / white)
        )


def read_levels(path: Path, what: str = "map") -> NDArray[Any]:
    """Read a map with all its bits. If the image is partly transparent, its alpha channel is the map."""
    if _is_array_file(path):
        return _open_array(path, what)
    with opened_image(path, what) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if (alpha := varied_alpha(image)) is not None:
            return alpha
        if image.mode == "L" or is_deep(image):
            return np.asarray(image)
        if (greys := _greys_of_colours(image)) is not None:
            return greys
    raise ItemError(f"coloured_{what}", f"{path} is in colour, like a photo or a heat map. Give greys.")


def map_size(path: Path) -> tuple[int, int]:
    """Read a map's width and height from the file's header."""
    if not _is_array_file(path):
        return read_size(path, "map")
    height, width = _open_array(path, "map").shape
    return width, height


def folder_name(folder: Path) -> str:
    """Return a folder's name, also for `.` and `..`. A link keeps its own name."""
    return Path(os.path.normpath(folder.absolute())).name


def _greys_of_colours(image: Image.Image) -> Pixels | None:
    rgb = image.convert("RGB")
    channels = list(map(np.asarray, rgb.split()))
    used = [channel for channel in channels if channel.any()] or channels
    one_hue = all(np.array_equal(used[0], other) for other in used[1:])
    # One hue is grey or a soft map in one channel, unless it has only a palette's 64, 128, 192 and 255.
    if one_hue and (len(used) == 3 or np.any(used[0][used[0] < 255] % 64)):
        return used[0]
    if (0, 0, 0) in [colour for _, colour in rgb.getcolors(_MAX_COLOURS) or ()]:
        return decode_mask(image).foreground("nonzero").view(np.uint8) * np.uint8(255)
    nearly_grey = np.ptp(channels, axis=0).max() < 64
    return np.asarray(rgb.convert("L")) if nearly_grey else None


def _white_level(folder: Path, sample: Sequence[Path]) -> int:
    """Return the value that stands for 1 in the folder's maps of more than 8 bits."""
    white, float_peak = 1, 0.0
    for path in sample:
        with suppress(ItemError):  # The file is reported when it is scored.
            if _is_deep_file(path):
                levels = read_levels(path)
                white = max(white, _least_white(peak := float(levels.max()), levels))
                float_peak = max(float_peak, peak if levels.dtype.kind == "f" else 0)
    if 0 < float_peak < (0.01 if white == 1 else 128):
        raise OcsodError(f"The maps in {folder} peak at {float_peak:g}. {_SCALE_ADVICE}")
    return white


def _least_white(peak: float, levels: NDArray[Any]) -> int:
    slack = 1 + OVERSHOOT if levels.dtype.kind == "f" else 1
    return next((white for white in (1, 255) if not peak > white * slack), 65535)


def _is_deep_file(path: Path) -> bool:
    if _is_array_file(path):
        return True
    with opened_image(path, "map") as image:
        return is_deep(image)


def _is_array_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _open_array(path: Path, what: str) -> NDArray[Any]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        detail = f"{path} is not a NumPy array ({first_line(error)}). Write it with numpy.save."
        raise ItemError(f"unreadable_{what}", detail) from None
    flat = array.squeeze() if array.ndim > 2 else array
    if flat.ndim != 2 or flat.dtype.kind not in "biuf" or not 0 < flat.size <= MAX_PIXELS:
        raise ItemError(
            f"unreadable_{what}",
            f"{path} holds {array.dtype} of shape {array.shape}. "
            f"A {what} must have the shape (H, W), and at most {MAX_PIXELS // 10**6} million numbers.",
        )
    return flat
