"""Speed up a model that sees each photo as one square tile, as SmolVLM does, so that a CPU can train it."""

import hashlib
import math
from typing import Any

import torch
from cachetools import LRUCache
from transformers.modeling_outputs import BaseModelOutput

KEPT_BYTES = 2 << 30


def has_tiles(processor: Any) -> bool:
    return hasattr(processor.image_processor, "max_image_size")


def shrink(processor: Any, side: int) -> None:
    """Shrink the tile to the fewest tokens that hold `side` pixels. The saved processor keeps this size."""
    images = processor.image_processor
    tokens_a_side = math.isqrt(processor.image_seq_len)
    pixels_a_token = images.max_image_size["longest_edge"] // tokens_a_side
    if (needed := math.ceil(side / pixels_a_token)) < tokens_a_side:
        images.size = images.max_image_size = {"longest_edge": needed * pixels_a_token}
        processor.image_seq_len = needed**2


def trim_positions(model: Any, processor: Any) -> None:
    """Keep only the positions that the processor's tile uses, as vLLM takes no size but the model's own."""
    embeddings = model.get_encoder(modality="image").embeddings
    side, table = processor.image_processor.max_image_size["longest_edge"], embeddings.position_embedding
    patches, used = side // embeddings.patch_size, []
    with torch.no_grad(), table.register_forward_hook(lambda _, __, rows: used.append(rows[0])):
        embeddings(table.weight.new_zeros(1, 3, side, side), torch.ones(1, patches, patches).bool())
    table.weight = torch.nn.Parameter(used[0])
    model.config.vision_config.image_size = side


def encode_each_once(frozen: Any) -> None:
    """Cache the frozen encoder's output. It is half a CPU's work, and photos repeat in pairs and epochs."""
    encode = frozen.forward
    kept: LRUCache[bytes, torch.Tensor] = LRUCache(KEPT_BYTES, lambda features: features.nbytes)

    def encoded(tile: torch.Tensor) -> torch.Tensor:
        """Each tile is encoded alone, so that its features do not depend on the batch or on a resume."""
        key = hashlib.sha256(tile.numpy().tobytes()).digest()
        if key not in kept:
            kept[key] = encode(tile).last_hidden_state
        return kept[key]

    def forward(pixel_values: torch.Tensor, **_: Any) -> Any:
        """A square tile has no padding to mask."""
        return BaseModelOutput(torch.cat([encoded(tile) for tile in torch.split(pixel_values, 1)]))

    frozen.forward = forward
