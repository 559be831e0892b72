"""One model's predictions of gaze: plain maps, densities or log densities."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ocsod.metrics.arrays import ArrayError, FloatArray
from ocsod.metrics.densities import LOG_OF_ZERO, logarithm, resized
from ocsod.metrics.fixations import Size

MapKind = Literal["map", "density", "log-density"]

_ROUNDING = 0.005
"""A density in half precision may sum to 1 plus or minus this."""


class SaliencyMaps:
    """Checks each photo's map, and brings it to the photo's size.

    `read` takes a photo's name. It returns the map's name for error messages, and the map. Without a `kind`,
    the map of the photo `first` shows the kind, and all others must agree. `option` is the flag or keyword
    with which the user can name the kind.
    """

    def __init__(
        self, read: Callable[[str], tuple[str, NDArray[Any]]], first: str, kind: MapKind | None, option: str
    ) -> None:
        self._read = read
        self._advice = f"Say what the maps are with {option} map, density or log-density."
        self._example: str | None = None
        if kind is None:
            self._example, values = self._finite(first)
            kind = self._kind_of(self._example, values)
        self.kind = kind

    def saliency(self, photo: str, size: Size) -> FloatArray:
        """Return a plain map. Its values stay as they are, since rounding would make ties."""
        return resized(self._checked(photo), size)

    def log_density(self, photo: str, size: Size) -> FloatArray:
        """Return a log density, up to a constant."""
        values = self._checked(photo)
        if self.kind == "density":
            return resized(logarithm(values), size)
        shifted = np.subtract(values, values.max(), dtype=float)
        return resized(np.maximum(shifted, LOG_OF_ZERO, out=shifted), size)

    def _checked(self, photo: str) -> FloatArray:
        name, values = self._finite(photo)
        if self._example and (kind := self._kind_of(name, values)) != self.kind:
            raise ArrayError(
                f"{name} holds a {kind}, but {self._example} holds a {self.kind}. {self._advice}"
            )
        if self.kind != "log-density" and values.min() == -math.inf:
            raise ArrayError(f"{name} holds -inf, which only a log density can. {self._advice}")
        if self.kind == "density" and (values.min() < 0 or values.max() == 0):
            raise ArrayError(f"{name} is negative in places or all 0, so it is not a density. {self._advice}")
        return values

    def _finite(self, photo: str) -> tuple[str, FloatArray]:
        name, values = self._read(photo)
        values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float16 else None)
        if not math.isfinite(values.max()):
            raise ArrayError(f"{name} holds NaN or infinity. Give a map of finite values.")
        return name, values

    def _kind_of(self, name: str, values: FloatArray) -> MapKind:
        """A density sums to 1, and so does a log density's exponential."""
        if values.dtype.kind != "f":
            return "map"
        if values.max() < 0:
            if abs((total := np.exp(values, dtype=np.float32).sum()) - 1) > _ROUNDING:
                raise ArrayError(
                    f"{name} is all negative like a log density, but its exp sums to {total:.4g}. "
                    f"{self._advice}"
                )
            return "log-density"
        total = values.sum(dtype=float)
        if abs(total - 1) > 0.1 or values.min() < 0:
            return "map"
        if abs(total - 1) > _ROUNDING:
            raise ArrayError(f"{name} sums to {total:.4g}, nearly but not quite 1. {self._advice}")
        return "density"
