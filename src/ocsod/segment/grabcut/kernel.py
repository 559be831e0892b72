"""How this package's loops are compiled.

Numba's cache watches only the file that defines a kernel. After you edit one that others call, delete
this package's `__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compiled on the first call ever, and kept on disk. It runs without the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # With neither the package's folder nor the user's cache writable, each run compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)
