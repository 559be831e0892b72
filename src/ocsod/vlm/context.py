"""Fitting a call into a model's context, which must hold the prompt, the picture and the reply."""

from ocsod.schemas.config.models import ModelConfig, Sampling
from ocsod.schemas.errors import OcsodError

_SHORTEST_REPLY = 256
_QUESTION_TOKENS = 200
_CHARACTERS_PER_TOKEN = 4
_PIXELS_PER_TOKEN = 32 * 32
"""As in Qwen3-VL."""


def likely_prompt_tokens(config: ModelConfig, instructions: str, size: tuple[int, int] | None = None) -> int:
    """Estimate a prompt's length without a tokenizer. The default photo is 4:3, and of the largest size."""
    width, height = size or (config.image_side, config.image_side * 3 // 4)
    picture = int(width * height * min(1, config.image_side / max(width, height)) ** 2) // _PIXELS_PER_TOKEN
    return len(instructions) // _CHARACTERS_PER_TOKEN + picture + _QUESTION_TOKENS


def room_for_reply(config: ModelConfig, instructions: str, context: int) -> int:
    """Raises `OcsodError` if no useful reply would fit."""
    prompt = likely_prompt_tokens(config, instructions)
    if context - prompt < _SHORTEST_REPLY:
        raise OcsodError(
            f"{config.name} has a context of {context:,} tokens, but a prompt with its picture takes about "
            f"{prompt:,}, and the reply needs room too. Give the model a longer context (--max-model-len "
            "in vLLM, --ctx-size in llama.cpp), or lower its image_side."
        )
    return context - prompt


def shortened(sampling: Sampling, max_tokens: int) -> Sampling:
    """The thinking budget shrinks too, or the model would still be thinking when the context ends."""
    budget = sampling.thinking_token_budget
    budget = budget and min(budget, max_tokens * 3 // 4)
    return sampling.model_copy(update={"max_tokens": max_tokens, "thinking_token_budget": budget})
