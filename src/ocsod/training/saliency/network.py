"""A timm backbone under the decoder that suits it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import timm
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn

from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.geometry import Pixels
from ocsod.training.saliency.decoders import DetailDecoder, MidasDecoder

_PYRAMID = [4, 8, 16, 32]


class Network(nn.Module):
    """Takes squares of `side` pixels, from 0 to 1, and gives logits of a size that the decoder chooses."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, backbone: Any, side: int) -> None:
        super().__init__()
        self.architecture: str = backbone.pretrained_cfg["architecture"]
        self.side = side
        self._layers, decoder = _layers_and_decoder(backbone, side)
        backbone.prune_intermediate_layers(self._layers, prune_head=True)
        if hasattr(backbone, "set_input_size"):
            backbone.set_input_size(img_size=(side, side))
        self.backbone = backbone
        self.decoder = decoder
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, torch.tensor(backbone.pretrained_cfg[key]).view(3, 1, 1))
        self.to(memory_format=torch.channels_last)

    @classmethod
    def pretrained(cls, name: str, side: int) -> Self:
        try:
            backbone = timm.create_model(f"local-dir:{name}" if "/" in name else name, pretrained=True)
        except (OSError, RuntimeError, ValueError, KeyError, AssertionError, SafetensorError) as error:
            raise OcsodError(
                f"Cannot load the backbone {name}: {first_line(error)}. Set saliency.backbone to a model's "
                "name in timm, or to the folder of one that you have downloaded."
            ) from None
        return cls(backbone, side)

    def encode(self, photo: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.backbone.forward_intermediates(
            self._normalized(photo), indices=self._layers, norm=True, intermediates_only=True
        )
        return features

    def forward(self, photo: Tensor, features: Sequence[Tensor] = ()) -> Tensor:
        """`features` spare the backbone its work."""
        features = [_channels_last(each) for each in features or self.encode(photo)]
        logits: Tensor = self.decoder(features, self._normalized(photo))
        return logits.float()

    def _normalized(self, photo: Tensor) -> Tensor:
        return _channels_last((photo - self.mean) / self.deviation)


def gpu_precision() -> torch.dtype | None:
    """The lower half of mixed precision, or None without a GPU."""
    if not torch.cuda.is_available():
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def squared(pixels: Pixels, side: int) -> Tensor:
    """A photo or a 0/255 mask as the network takes it, but still in bytes: channels x side x side."""
    square = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3)
    return torch.from_numpy(np.atleast_3d(np.array(square))).permute(2, 0, 1)


def _channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)


def _layers_and_decoder(backbone: Any, side: int) -> tuple[list[int], nn.Module]:
    name = backbone.pretrained_cfg["architecture"]
    stages = backbone.feature_info if hasattr(backbone, "prune_intermediate_layers") else []
    strides, depth = [stage["reduction"] for stage in stages], len(stages)
    decoder: type[MidasDecoder | DetailDecoder]
    if strides[-4:] == _PYRAMID:
        layers, decoder = list(range(depth))[-4:], MidasDecoder
    elif depth >= 4 and len(set(strides)) == 1:
        layers, decoder = [depth * quarters // 4 - 1 for quarters in (2, 3, 4)], DetailDecoder
    else:
        raise OcsodError(
            f"{name} has neither a transformer's patches nor stages of strides 4, 8, 16 and 32. "
            "Set saliency.backbone to a ViT or a ResNet, for example."
        )
    if side % (stride := strides[-1]):
        raise OcsodError(
            f"saliency.side is {side}, but {name} needs a multiple of {stride}, "
            f"such as {side + stride - side % stride}."
        )
    return layers, decoder([stages[layer]["num_chs"] for layer in layers])
