"""A folder of one model's predictions: plain maps, densities or log densities."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from ocsod.core.images.files import MAX_PIXELS, read_size
from ocsod.core.images.folders import PHOTO_SUFFIXES
from ocsod.core.images.masks import read_levels
from ocsod.core.names import StemFolder
from ocsod.metrics.fixations.derived import LOG_OF_ZERO, logarithm
from ocsod.metrics.fixations.filters import resized
from ocsod.metrics.fixations.gaze import Floats, Size
from ocsod.schemas.errors import OcsodError, first_line

Kind = Literal["map", "density", "log-density"]

SUFFIXES = PHOTO_SUFFIXES | {".npy"}
_ROUNDING = 0.005
"""How far from 1 half precision can take a density's sum."""
_KINDS = "Say what the files are with --kind map, density or log-density."


@dataclass(frozen=True)
class MapFolder:
    files: StemFolder
    kind: Kind
    judged_by: Path | None
    """The file whose values showed the kind, unless the user named that."""

    @classmethod
    def open(cls, files: StemFolder, first: str, kind: Kind | None) -> Self:
        """Without a `kind`, the map of the stem `first` shows it, and all others must agree."""
        path = files[first]
        return cls(files, kind, None) if kind else cls(files, _kind_of(path, _read(path)), path)

    def saliency(self, stem: str, size: Size) -> Floats:
        """A plain map. Its values stay as they are stored, since rounding would make ties."""
        return resized(self._checked(stem), size)

    def log_density(self, stem: str, size: Size) -> Floats:
        """Up to a constant."""
        values = self._checked(stem)
        if self.kind == "density":
            if values.min() < 0 or values.max() == 0:
                raise OcsodError(
                    f"{self.files[stem]} is negative in places or all 0, so no density. {_KINDS}"
                )
            return resized(logarithm(values), size)
        shifted = np.subtract(values, values.max(), dtype=float)
        return resized(np.maximum(shifted, LOG_OF_ZERO, out=shifted), size)

    def _checked(self, stem: str) -> Floats:
        values = _read(path := self.files[stem])
        if self.judged_by and (kind := _kind_of(path, values)) != self.kind:
            raise OcsodError(f"{path} holds a {kind}, but {self.judged_by.name} a {self.kind}. {_KINDS}")
        if self.kind != "log-density" and values.min() == -math.inf:
            raise OcsodError(f"{path} holds -inf, which only a log density can. {_KINDS}")
        return values


def size_of(path: Path) -> Size:
    """From the file's header."""
    if path.suffix.lower() != ".npy":
        return Size(*read_size(path, "map"))
    height, width = _array(path).shape
    return Size(width, height)


def _read(path: Path) -> Floats:
    values = _array(path) if path.suffix.lower() == ".npy" else read_levels(path)
    values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float16 else None)
    if not math.isfinite(values.max()):
        raise OcsodError(f"{path} holds NaN or infinity. Save the map again with finite values.")
    return values


def _array(path: Path) -> Floats:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise OcsodError(
            f"{path} is no NumPy array ({first_line(error)}). Write it with numpy.save."
        ) from None
    flat = array.squeeze() if array.ndim > 2 else array
    if flat.ndim != 2 or flat.dtype.kind not in "biuf" or not 0 < flat.size <= MAX_PIXELS:
        raise OcsodError(
            f"{path} holds {array.dtype} of shape {array.shape}. "
            f"A map is height by width numbers, {MAX_PIXELS // 10**6} million at most."
        )
    return flat


def _kind_of(path: Path, values: Floats) -> Kind:
    """A density sums to 1, and so does a log density's exponential."""
    if values.dtype.kind != "f":
        return "map"
    if values.max() < 0:
        if abs((total := np.exp(values, dtype=np.float32).sum()) - 1) > _ROUNDING:
            raise OcsodError(
                f"{path} is all negative like a log density, but its exp sums to {total:.4g}. {_KINDS}"
            )
        return "log-density"
    total = values.sum(dtype=float)
    if abs(total - 1) > 0.1 or values.min() < 0:
        return "map"
    if abs(total - 1) > _ROUNDING:
        raise OcsodError(f"{path} sums to {total:.4g}, nearly but not quite like a density. {_KINDS}")
    return "density"
