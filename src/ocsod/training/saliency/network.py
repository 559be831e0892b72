"""The saliency network: a timm backbone, and the decoder that suits it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.geometry import Pixels
from ocsod.training.saliency.precision import prediction_precision

GPU_BATCH = 16
_PYRAMID = [4, 8, 16, 32]


class SaliencyNetwork(nn.Module):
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
        """The backbone is skipped if its `features` are given."""
        features = [_channels_last(each) for each in features or self.encode(photo)]
        logits: Tensor = self.decoder(features, self._normalized(photo))
        return logits.float()

    @property
    def batch_size(self) -> int:
        """The largest number of photos that `predict` takes at once."""
        return GPU_BATCH if self.mean.is_cuda else 1

    def squared(self, pixels: Pixels) -> Pixels:
        return squared(pixels, self.side)

    @torch.inference_mode()
    def predict(self, squares: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
        """Return a map of logits for each photo that `squared` has prepared."""
        device = self.mean.device
        # The batch's size picks the GPU's kernels, and so their rounding. Padding keeps it the same.
        photos = torch.zeros((self.batch_size, 3, self.side, self.side), dtype=torch.uint8, device=device)
        photos[: len(squares)] = torch.from_numpy(np.stack(squares))
        with prediction_precision(device):
            logits: Tensor = self(photos / 255)
        return logits[: len(squares), 0].cpu().numpy()

    def _normalized(self, photo: Tensor) -> Tensor:
        return _channels_last((photo - self.mean) / self.deviation)


def squared(pixels: Pixels, side: int) -> Pixels:
    """Resize a photo or a 0/255 mask for the network. The result is bytes, channels x side x side."""
    square = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.atleast_3d(np.array(square)).transpose(2, 0, 1)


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


class MidasDecoder(nn.Module):
    """The paper's decoder, for a pyramid of four stages. Its logits are as large as the photo."""

    WIDTH = 64

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.reductions = nn.ModuleList(_conv(each, self.WIDTH) for each in channels)
        self.skips = nn.ModuleList(_ResidualUnit(self.WIDTH) for _ in channels[:-1])
        self.fusions = nn.ModuleList(_ResidualUnit(self.WIDTH) for _ in channels)
        self.enlarge = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.head = nn.Sequential(
            _conv(self.WIDTH, 128),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            _conv(128, 32),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 1, 1),
        )

    def forward(self, features: Sequence[Tensor], photo: Tensor) -> Tensor:
        *stages, path = (reduce(stage) for reduce, stage in zip(self.reductions, features, strict=True))
        path = self.enlarge(self.fusions[-1](path))
        for level in reversed(range(len(stages))):
            path = self.enlarge(self.fusions[level](path + self.skips[level](stages[level])))
        logits: Tensor = self.head(path)
        return logits


class DetailDecoder(nn.Module):
    """A transformer's decoder. The patches say what is salient, and the photo says where its edge is.

    Its high-resolution layers have few channels, so that a CPU can train it. It gives 8 x 8 logits a patch.
    """

    TOKEN_WIDTH = 128
    WIDTH = 24

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        tokens, width = self.TOKEN_WIDTH, self.WIDTH
        self.reduction = nn.Conv2d(sum(channels), tokens, 1)
        self.position = nn.Conv2d(tokens, tokens, 3, padding=1, groups=tokens)
        self.context = nn.Sequential(Block(tokens, tokens // 32, mlp_ratio=2), nn.LayerNorm(tokens))
        self.fine_detail = nn.Sequential(_stage(3, width, size=4, stride=4), _stage(width, width))
        self.coarse_detail = _stage(width, 2 * width, stride=2)
        self.to_coarse = nn.Sequential(nn.Conv2d(tokens, 8 * width, 1), nn.PixelShuffle(2))
        self.to_fine = nn.Sequential(
            _stage(2 * width, 2 * width),
            _stage(2 * width, 2 * width),
            nn.Conv2d(2 * width, width, 1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
        )
        self.head = nn.Sequential(
            _stage(width, width), _stage(width, width), _conv(width, 4), nn.PixelShuffle(2)
        )

    def forward(self, features: Sequence[Tensor], photo: Tensor) -> Tensor:
        patches = self.reduction(torch.cat(list(features), dim=1))
        patches = patches + self.position(patches)
        patches = self.context(patches.flatten(2).mT).mT.reshape(patches.shape)
        detail = self.fine_detail(functional.interpolate(photo, 16 * patches.shape[-1], mode="bilinear"))
        coarse = self.to_coarse(patches) + self.coarse_detail(detail)
        logits: Tensor = self.head(self.to_fine(coarse) + detail)
        return logits


class _ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.ReLU(), _conv(width, width), nn.ReLU(), _conv(width, width))

    def forward(self, path: Tensor) -> Tensor:
        change: Tensor = self.change(path)
        return path + change


def _conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _stage(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=(size - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
