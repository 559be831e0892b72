"""Qwen3-VL with random weights: the real architecture, processor and control tokens, with no download."""

import re
import string

import numpy as np

from ocsod.core.images.encoding import jpeg_bytes
from ocsod.schemas.config.models import Sampling
from ocsod.vlm.backend import Request

_SPECIAL = ["<|im_start|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nOPENING{% endif %}"
)
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "pattern": "^[a-z]{12}$"},
        "verdict": {"enum": ["valid", "invalid"]},
    },
    "required": ["name", "verdict"],
    "additionalProperties": False,
}
WHOLE = re.compile(r'\{"name": ?"[a-z]{12}", ?"verdict": ?"(in)?valid"\}')


def save_tiny_qwen(folder, *, thinks=False):
    import torch
    import transformers as hf
    from tokenizers.pre_tokenizers import ByteLevel

    # With many tokens that end in a quote, a random model closes its strings soon.
    merges = [(letter, '"') for letter in string.ascii_letters]
    pieces = sorted(ByteLevel.alphabet()) + ["".join(merge) for merge in merges]
    tokenizer = hf.Qwen2Tokenizer(
        vocab={piece: id for id, piece in enumerate(pieces)}, merges=merges, eos_token="<|im_end|>"
    )
    tokenizer.add_tokens(_SPECIAL, special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    patches = {"patch_size": 16, "size": {"shortest_edge": 64**2, "longest_edge": 256**2}}
    hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(**patches),
        tokenizer,
        hf.Qwen3VLVideoProcessor(**patches),
        chat_template=_TEMPLATE.replace("OPENING", "<think>\n" if thinks else ""),
    ).save_pretrained(folder)

    ids = dict(zip(_SPECIAL, tokenizer.convert_tokens_to_ids(_SPECIAL), strict=True))
    rope = {
        "rope_type": "default",
        "rope_theta": 1e4,
        "mrope_section": [12, 10, 10],
        "mrope_interleaved": True,
    }
    config = hf.Qwen3VLConfig(
        text_config={
            # As in the real model, the output layer is wider than the vocabulary.
            "vocab_size": 384,
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 64,
            "max_position_embeddings": 32768,
            "initializer_range": 0.1,
            "rope_parameters": rope,
            "eos_token_id": tokenizer.eos_token_id,
        },
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 128,
            "initializer_range": 0.1,
            "deepstack_visual_indexes": [0],
        },
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
    )
    torch.manual_seed(0)
    hf.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


def noise(seed=0, size=(96, 128)):
    return jpeg_bytes(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8))


def request(
    instructions="Look closely.", image=None, question="What is it?", schema=SCHEMA, seed=1, **sampling
):
    return Request(instructions, image or noise(), question, schema, Sampling(**sampling), seed)
