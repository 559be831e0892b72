"""The photo that a caller of the Python API gives, as pixels."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ocsod.core.images.files import MAX_PIXELS, read_photo, upright_rgb
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Pixels

PhotoLike = str | os.PathLike[str] | Image.Image | ArrayLike

_CHANNELS = 1, 3, 4


def as_pixels(photo: PhotoLike) -> Pixels:
    """Return the upright RGB pixels of a path, a PIL image, a NumPy array or a torch tensor."""
    if isinstance(photo, str | os.PathLike):
        try:
            return read_photo(Path(photo))
        except ItemError as error:
            raise OcsodError(error.detail) from None
    # The copy is turned, so that the caller's image stays as it is.
    image = photo.copy() if isinstance(photo, Image.Image) else Image.fromarray(_as_bytes(photo))
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise OcsodError(
            f"The image has {image.width}x{image.height} pixels. "
            f"It must have at least one, and at most {MAX_PIXELS // 10**6} million."
        )
    return np.asarray(upright_rgb(image))


def as_array(values: object) -> np.ndarray:
    """Convert nested lists, an array or a torch tensor on any device, without importing torch."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        # NumPy has no bfloat16.
        values = tensor.float() if tensor.is_floating_point() else tensor
    array = np.asarray(values)
    # The booleans of a 1-bit PIL image are bytes of 255. Code that reads booleans as bytes expects 1.
    return np.asarray(array.view(np.uint8) > 0) if array.dtype == bool else array


def _as_bytes(photo: object) -> Pixels:
    levels = as_array(photo)
    if levels.ndim == 3 and levels.shape[2] not in _CHANNELS and levels.shape[0] in _CHANNELS:
        levels = levels.transpose(1, 2, 0)
    if levels.ndim == 3 and levels.shape[2] == 1:
        levels = levels[..., 0]
    is_image = levels.ndim == 2 or (levels.ndim == 3 and levels.shape[2] in _CHANNELS)
    if not is_image or not levels.size or levels.dtype.kind not in "uif":
        raise OcsodError(
            "The image must be a path, a PIL image, or an array or tensor of numbers with the shape (H, W), "
            f"(H, W, 3) or (3, H, W). It is of type {type(photo).__name__}, with the shape {levels.shape}."
        )
    white = 1 if levels.dtype.kind == "f" else 255
    if not 0 <= levels.min() <= levels.max() <= white:
        raise OcsodError(
            f"The image holds {levels.dtype} values from {levels.min():g} to {levels.max():g}. "
            "Give integers from 0 to 255, or floats from 0 to 1."
        )
    return np.asarray((levels * 255.0).round() if white == 1 else levels, np.uint8)
