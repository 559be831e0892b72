"""From a backbone's features to logits: one decoder for each kind of backbone."""

from collections.abc import Sequence

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional


class MidasDecoder(nn.Module):
    """The paper's, for a pyramid of four stages. Its logits are as large as the photo."""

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
    """Ours, for a transformer's patches: they say what is salient, and the photo says where its edge is.

    It is narrow where it is fine, so that a CPU can train it. Its logits have 8 x 8 cells for each patch.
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
