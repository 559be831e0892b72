"""How this package's loops are compiled.

Numba's cache watches only the file that defines a kernel. After you edit a kernel that another file calls,
delete this package's `__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Int32s = NDArray[np.int32]

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile the function at its first call, and cache it on disk. It runs without the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # If neither the package's folder nor the user's cache is writable, each run compiles again.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)
