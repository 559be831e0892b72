"""Load the model for training, and save the trained one."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForImageTextToText

from ocsod.schemas.config.finetuning import FinetuneConfig
from ocsod.training.agent import tiles
from ocsod.vlm.chat import Chat, cannot_load

ADAPTER = "adapter"


def trainable(name: str, chat: Chat, config: FinetuneConfig, frozen_dtype: torch.dtype) -> Any:
    """Load the model. Its trained weights are float32, as half precision would lose small updates."""
    model = _load(name, chat, frozen_dtype if config.method == "lora" else torch.float32)
    vision = model.get_encoder(modality="image")
    # Qwen keeps the layers between vision and language inside its encoder.
    frozen = {
        weight for path, weight in vision.named_parameters() if not (config.train_vision or "merger" in path)
    }
    if config.method == "full":
        for weight in frozen:
            weight.requires_grad_(False)
    adapted = _with_lora(model, frozen, config.lora_rank) if config.method == "lora" else model
    if config.gradient_checkpointing:
        # The method's name depends on the version of transformers.
        enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
        enable({"use_reentrant": False})
        # Only reentrant checkpointing needs input gradients, which would flow through a frozen encoder. This
        # comes last, as peft would turn them on again.
        model.disable_input_require_grads()
    return adapted


def _with_lora(model: Any, frozen: set[torch.Tensor], rank: int) -> Any:
    layers = [
        path
        for path, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear)
        and layer.weight not in frozen
        and layer is not model.get_output_embeddings()
    ]
    return get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers))


def save_merged(name: str, chat: Chat, config: FinetuneConfig, checkpoint: Path, out: Path) -> None:
    """Write a plain model, of the base model's type and precision, that loads without peft."""
    if config.method == "lora":
        adapted = PeftModel.from_pretrained(_load(name, chat, "auto"), checkpoint, torch_device="cpu")
        adapted.save_pretrained(str(out / ADAPTER), save_embedding_layers=False)
        model = adapted.merge_and_unload()
    else:
        base = AutoConfig.from_pretrained(name, **chat.hub_options)
        model = AutoModelForImageTextToText.from_pretrained(checkpoint, config=base, dtype="auto")
    if tiles.has_tiles(chat.processor):
        tiles.trim_positions(model, chat.processor)
    model.save_pretrained(out)
    chat.processor.save_pretrained(out)


def _load(name: str, chat: Chat, dtype: torch.dtype | str) -> Any:
    try:
        return AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **chat.hub_options)
    except (OSError, ValueError, RuntimeError) as error:
        raise cannot_load(name, error) from None
