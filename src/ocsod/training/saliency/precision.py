"""The type of number that the network computes in, which depends on the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MAX_TOKENS = 2_000
"""One head's scores grow with the square of the tokens. Torch's own kernel never holds them all."""


def gpu_precision() -> torch.dtype | None:
    """Return the 16-bit type for mixed precision, or None without a GPU."""
    if not torch.cuda.is_available():
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def cpu_has_bfloat16() -> bool:
    """Any other CPU would emulate bfloat16, which is slower than float32."""
    has_kernels: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return has_kernels and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def prediction_precision(device: torch.device) -> Iterator[None]:
    """Compute in 16 bits if the device has instructions for that, and otherwise in float32."""
    if device.type == "cuda":
        with torch.autocast("cuda", gpu_precision()):
            yield
    elif cpu_has_bfloat16():
        attention = nullcontext() if torch.cpu._is_amx_tile_supported() else AttentionByHead()
        with torch.autocast("cpu", torch.bfloat16), attention:
            yield
    else:
        yield


class AttentionByHead(TorchFunctionMode):
    """Computes plain attention as matrix products, one head at a time.

    Without Intel's AMX, torch's attention kernel is no faster in bfloat16 than in float32. Matrix products
    are faster in bfloat16, and take less than half of the kernel's time.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is not functional.scaled_dot_product_attention or not _is_plain(args, kwargs):
            return func(*args, **kwargs)
        scale = args[0].shape[-1] ** -0.5
        heads = zip(*(each.unbind(-3) for each in args), strict=True)
        return torch.stack([(query * scale @ key.mT).softmax(-1) @ value for query, key, value in heads], -3)


def _is_plain(args: Sequence[Tensor], options: dict[str, Any]) -> bool:
    """Return whether the attention is short, and has no mask, dropout or scale of its own."""
    has_options = len(args) != 3 or any(isinstance(each, Tensor) or each for each in options.values())
    return not has_options and max(each.shape[-2] for each in args) <= _MAX_TOKENS
