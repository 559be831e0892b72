"""One transformers model, run a token at a time."""

import gc
from concurrent.futures import CancelledError
from copy import deepcopy
from threading import Event
from typing import Any, Literal

import llguidance.hf
import torch
from cachetools import LRUCache
from pydantic import ValidationError
from transformers import AutoModelForImageTextToText, Cache
from transformers.utils import logging

from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.config.section import Section
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion, Request
from ocsod.vlm.chat import THINKING_ENDS, Chat, cannot_load
from ocsod.vlm.sampler import Sampler

_KEPT_INSTRUCTIONS = 6
_KEPT_PICTURES = 32


class Options(Section):
    device: str = "cuda" if torch.cuda.is_available() else "cpu"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] | None = None


class Decoder:
    def __init__(self, config: ModelConfig) -> None:
        try:
            options = Options.model_validate(config.options)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OcsodError(
                f"Bad options for {config.name}, which takes device and dtype: {cause}"
            ) from None
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self._chat = Chat(config)
        try:
            device = torch.empty(0, device=options.device).device
            # Most CPUs have no half-precision arithmetic, and emulate it slowly.
            dtype = options.dtype or ("float32" if device.type == "cpu" else "auto")
            self._model = AutoModelForImageTextToText.from_pretrained(config.name, dtype=dtype).to(device)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise cannot_load(config.name, error) from None
        tokenizer, self._text_config = self._chat.processor.tokenizer, self._model.config.get_text_config()
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, n_vocab=self._text_config.vocab_size)
        self._closing = tokenizer.encode(THINKING_ENDS, add_special_tokens=False) if self._chat.thinks else []
        self._instructions: LRUCache[tuple[int, ...], Cache] = LRUCache(_KEPT_INSTRUCTIONS)
        self._pictures: LRUCache[bytes, Any] = LRUCache(_KEPT_PICTURES)

    def complete(self, request: Request, abandoned: Event) -> Completion:
        try:
            with torch.inference_mode():
                return self._complete(request, abandoned)
        except torch.OutOfMemoryError:
            raise ItemError("out_of_memory", "the GPU ran out of memory; lower image_side") from None

    def unload(self) -> None:
        del self._model, self._instructions, self._pictures
        gc.collect()
        torch.cuda.empty_cache()

    def _complete(self, request: Request, abandoned: Event) -> Completion:
        sampler = Sampler(request, self._vocabulary, self._closing)
        sequence = self._prompted(request)
        prompt_tokens = len(sequence)
        sequence.append(sampler.forced())
        while not (finish_reason := sampler.finish_reason):
            if abandoned.is_set():
                raise CancelledError
            sequence.append(sampler.choose(sequence.next_logits()))
        thinking, text = self._chat.split(sampler.text)
        spent = min(len(sampler.tokens), request.sampling.max_tokens)
        return Completion(text, finish_reason, thinking, prompt_tokens, spent)

    def _prompted(self, request: Request) -> "_Sequence":
        inputs = self._chat.encode(request.instructions, request.question, request.image)
        inputs = inputs.to(self._model.device, self._model.dtype)
        tokens = inputs["input_ids"][0].tolist()
        if len(tokens) >= getattr(self._text_config, "max_position_embeddings", float("inf")):
            raise ItemError(
                "refused", f"the prompt's {len(tokens):,} tokens are more than the model can read"
            )

        # The verifier is shown the very picture that the writer saw.
        if features := self._pictures.get(request.image):
            inputs["mm_encoder_outputs"] = features
            del inputs["pixel_values"]
        sequence = _Sequence(self._model, **inputs)
        self._pictures[request.image] = sequence.inputs.get("mm_encoder_outputs")
        if (image_token := getattr(self._model.config, "image_token_id", None)) in tokens[1:]:
            sequence.cache = self._after(tuple(tokens[: tokens.index(image_token)]))
        return sequence

    def _after(self, instructions: tuple[int, ...]) -> Cache:
        """A miss is read in the same two passes as a hit, so both give the same bits."""
        if instructions not in self._instructions:
            sequence = _Sequence(
                self._model, input_ids=torch.tensor([instructions], device=self._model.device)
            )
            sequence.next_logits()
            self._instructions[instructions] = sequence.cache
        return deepcopy(self._instructions[instructions])


class _Sequence:
    """A prompt and its reply so far. `generate` prepares any model's inputs, but cannot skip ahead."""

    def __init__(self, model: Any, **inputs: Any) -> None:
        self._model = model
        self._tokens, self.inputs = model.generate(
            **inputs,
            custom_generate=_prepared,
            max_new_tokens=1,
            use_cache=True,
            cache_implementation="dynamic",
        )
        self._cache_name = next(name for name, value in self.inputs.items() if isinstance(value, Cache))
        self._first_pass = True

    def __len__(self) -> int:
        return int(self._tokens.shape[1])

    @property
    def cache(self) -> Cache:
        return self.inputs[self._cache_name]

    @cache.setter
    def cache(self, cache: Cache) -> None:
        self.inputs[self._cache_name] = cache

    def append(self, tokens: list[int]) -> None:
        if tokens:
            self._tokens = torch.cat([self._tokens, self._tokens.new_tensor([tokens])], dim=1)
            self.inputs = self._model._update_model_kwargs_for_generation(
                {}, self.inputs, num_new_tokens=len(tokens)
            )

    def next_logits(self) -> torch.Tensor:
        unread = len(self) - self.cache.get_seq_length()
        inputs = self._model.prepare_inputs_for_generation(
            self._tokens, next_sequence_length=unread, is_first_iteration=self._first_pass, **self.inputs
        )
        self._first_pass = False
        logits: torch.Tensor = self._model(**inputs).logits[0, -1]
        return logits


def _prepared(
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **inputs: Any,
) -> tuple[torch.Tensor, dict[str, Any]]:
    return input_ids, inputs
