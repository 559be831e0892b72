"""What the three methods have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ocsod.core.environment import require_extra
from ocsod.schemas.config.pseudolabels import Method, PseudoLabelConfig
from ocsod.schemas.geometry import Bitmap, Box, Pixels


class Cutout(NamedTuple):
    """The object in one box."""

    bitmap: Bitmap
    """As large as the box."""
    confidence: float
    flags: tuple[str, ...] = ()


Labeller = Callable[[Pixels, Sequence[Sequence[Box]]], Iterator[list[Cutout]]]
"""Cuts out the object of each box, group by group. The boxes lie in the photo. Many threads call it."""


def require_method(method: Method) -> None:
    """Say what to install, before any work starts."""
    if method == "sam2":
        require_extra("sam2", "The sam2 method")


def version(method: Method, config: PseudoLabelConfig) -> str:
    """Part of each cached label's key. Raise a method's number whenever its labels change."""
    return {"grabcut": "grabcut/3", "opencv": "opencv/1", "sam2": f"sam2/1/{config.sam2_model}"}[method]


def load_labeller(method: Method, config: PseudoLabelConfig) -> Labeller:
    """Imports only what the method needs: Numba and torch each take longer than many photos do."""
    require_method(method)
    if method == "sam2":
        from ocsod.segment.sam2.segmenter import Segmenter

        return Segmenter(config.sam2_model).cut_out
    if method == "opencv":
        from ocsod.segment import opencv

        return opencv.cut_out
    from ocsod.segment import grabcut

    return grabcut.cut_out
