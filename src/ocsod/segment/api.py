"""`ocsod.masks_from_boxes`."""

from functools import lru_cache
from typing import Literal, TypedDict, get_args, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocsod.core.checkpoints import weights_digest
from ocsod.core.images.arrays import PhotoLike, as_array, as_pixels
from ocsod.schemas.config.pseudolabels import SAM2_MODEL, Method, PseudoLabelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Box
from ocsod.segment.boxes import MAX_BOXES, MAX_COORDINATE, MAX_FRACTION, clipped, rounded
from ocsod.segment.cutouts import Labeller
from ocsod.segment.methods import cut_groups, load_labeller

MaskStack = NDArray[np.bool_]


class MaskDetails(TypedDict):
    confidence: float
    flags: list[str]


@overload
def masks_from_boxes(
    image: PhotoLike,
    boxes: ArrayLike,
    method: Method = ...,
    *,
    sam2_model: str = ...,
    return_details: Literal[False] = ...,
) -> MaskStack: ...


@overload
def masks_from_boxes(
    image: PhotoLike,
    boxes: ArrayLike,
    method: Method = ...,
    *,
    sam2_model: str = ...,
    return_details: Literal[True],
) -> tuple[MaskStack, list[MaskDetails]]: ...


def masks_from_boxes(
    image: PhotoLike,
    boxes: ArrayLike,
    method: Method = "grabcut",
    *,
    sam2_model: str = SAM2_MODEL,
    return_details: bool = False,
) -> MaskStack | tuple[MaskStack, list[MaskDetails]]:
    """Segment the object in each box, and return a boolean array of shape (boxes, height, width).

    `image` is a path, a PIL image, or an RGB array or tensor. `boxes` has one row of x0, y0, x1, y1 for each
    object, in pixels of the image after its EXIF rotation. The union of the masks is the mask that
    `ocsod pseudolabel` writes. With `return_details`, each mask's confidence and flags are returned too.
    """
    if method not in get_args(Method):
        raise OcsodError(f"The method must be one of {', '.join(get_args(Method))}, and not {method!r}.")
    pixels = as_pixels(image)
    height, width = pixels.shape[:2]
    given = _as_boxes(boxes, width, height)
    labeller = _labeller(method, str(sam2_model), weights_digest(str(sam2_model)))
    (cutouts,) = cut_groups(pixels, [given], labeller)
    masks = np.zeros((len(given), height, width), np.bool_)
    for mask, (box, cutout) in zip(masks, cutouts, strict=True):
        mask[box.region] = cutout.bitmap
    details = [MaskDetails(confidence=round(c.confidence, 4), flags=sorted(c.flags)) for _, c in cutouts]
    return (masks, details) if return_details else masks


@lru_cache(maxsize=len(get_args(Method)))
def _labeller(method: Method, sam2_model: str, weights: str) -> Labeller:
    """Keep the model loaded, so that a loop over photos loads it once. Other `weights` load it again."""
    return load_labeller(method, PseudoLabelConfig(sam2_model=sam2_model))


def _as_boxes(boxes: ArrayLike, width: int, height: int) -> list[Box]:
    try:
        rows = np.atleast_2d(as_array(boxes).astype(np.float64))
    except (TypeError, ValueError) as error:
        raise OcsodError(f"Each box must be four numbers: x0, y0, x1, y1. NumPy says: {error}") from None
    if not rows.size:
        return []
    if rows.shape[1:] != (4,):
        raise OcsodError(f"Each box must be four numbers: x0, y0, x1, y1. The boxes have shape {rows.shape}.")
    if len(rows) > MAX_BOXES:
        raise OcsodError(f"There are {len(rows):,} boxes, and the limit for one image is {MAX_BOXES:,}.")
    if np.abs(rows).max() <= MAX_FRACTION:
        raise OcsodError("The boxes are fractions of the image. Multiply them by its width and height.")
    return [_as_box(row, width, height) for row in rows.tolist()]


def _as_box(row: list[float], width: int, height: int) -> Box:
    x0, y0, x1, y1 = row
    if not all(abs(number) <= MAX_COORDINATE for number in row):
        raise OcsodError(f"The box {row} holds a number that is not a position in pixels.")
    if x1 <= x0 or y1 <= y0:
        raise OcsodError(f"The box {row} has no area. Give x0, y0, x1, y1, and not x, y, width, height.")
    if not clipped(box := rounded(x0, y0, x1, y1), width, height):
        raise OcsodError(f"The box {row} lies outside the image, which has {width}x{height} pixels.")
    return box
