"""The images that callers give: NumPy arrays, PIL images or torch tensors, single or batched."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ocsod.core.images.arrays import as_array
from ocsod.schemas.errors import OcsodError

FloatArray = NDArray[np.floating]
IndexArray = NDArray[np.intp]

_CHANNELS = 1, 3, 4


class ArrayError(OcsodError, ValueError):
    """An argument of a metric has the wrong type, shape or values."""


def as_numbers(value: object, what: str) -> NDArray[Any]:
    """Convert one argument to an array of numbers. `what` names the argument in an error."""
    if isinstance(value, Image.Image) and value.mode in ("P", "PA", "LA", "CMYK", "YCbCr", "HSV"):
        value = value.convert("RGBA")
    try:
        array = as_array(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ArrayError(
            f"The {what} is a {type(value).__name__} that is not an array of numbers. "
            "Give a NumPy array, a PIL image or a torch tensor."
        )
    return array


def as_batch(value: object, what: str) -> list[NDArray[Any]]:
    """Split an image, a batch or a list of images into arrays of height by width."""
    if isinstance(value, list | tuple) and all(map(is_array, value)):
        return [image for each in value for image in as_batch(each, what)]
    array = as_numbers(value, what)
    if array.ndim not in (2, 3, 4) or 0 in array.shape[-2:]:
        raise ArrayError(
            f"The {what} has the shape {array.shape}. Give (H, W) for one image, and (N, H, W) or "
            "(N, 1, H, W) for a batch."
        )
    if array.ndim == 2:
        return [array]
    if array.ndim == 3 and array.shape[-1] not in _CHANNELS:
        return list(array)
    batch = array[None] if array.ndim == 3 else array
    channels_last = array.ndim == 3 or (batch.shape[1] != 1 and batch.shape[-1] in _CHANNELS)
    return [_grey(image, what) for image in (np.moveaxis(batch, -1, 1) if channels_last else batch)]


def is_array(value: object) -> bool:
    """Tell an image or a table of numbers from a number or a row."""
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2


def require_same_count(first: int, first_name: str, second: int, second_name: str) -> None:
    if first != second:
        raise ArrayError(
            f"There are {first:,} {first_name}, but {second:,} {second_name}. Give as many of one as of the "
            "other. An array of three axes counts as a batch, unless its last axis holds colours."
        )


def _grey(channels: NDArray[Any], what: str) -> NDArray[Any]:
    """Return the one channel of an image. A grey image may repeat it as RGB, with an even alpha."""
    repeated = len(channels) in _CHANNELS and (channels[:3] == channels[0]).all()
    if len(channels) > 1 and not (repeated and (channels[3:] == channels[-1, 0, 0]).all()):
        raise ArrayError(f"The {what} has {len(channels)} different channels. Give the one to be scored.")
    return np.asarray(channels[0])
