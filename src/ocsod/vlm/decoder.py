"""Constrained decoding with one transformers model, a token at a time."""

import gc
import random
from concurrent.futures import CancelledError
from copy import deepcopy
from math import inf
from threading import Event
from typing import Any, Literal

import llguidance.hf
import torch
from cachetools import LRUCache
from llguidance import LLMatcher, LLTokenizer
from pydantic import ValidationError
from transformers import AutoModelForImageTextToText, Cache

from ocsod.core.environment import quiet_transformers
from ocsod.schemas.config.models import ModelConfig, Sampling
from ocsod.schemas.config.section import Section
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion, Request
from ocsod.vlm.chat import Chat, cannot_load
from ocsod.vlm.parsing import THINKING_ENDS

_CACHED_INSTRUCTIONS = 6
_CACHED_PICTURES = 32
_NO_FREE_WHITESPACE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class _EmbeddedOptions(Section):
    device: str = "cuda" if torch.cuda.is_available() else "cpu"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] | None = None


class Decoder:
    def __init__(self, config: ModelConfig) -> None:
        try:
            options = _EmbeddedOptions.model_validate(config.options)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OcsodError(
                f"Bad options for {config.name}, which takes device and dtype: {cause}"
            ) from None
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
        self._instructions: LRUCache[tuple[int, ...], Cache] = LRUCache(_CACHED_INSTRUCTIONS)
        self._pictures: LRUCache[bytes, Any] = LRUCache(_CACHED_PICTURES)

    def complete(self, request: Request, abandoned: Event) -> Completion:
        try:
            with torch.inference_mode(), quiet_transformers():
                return self._complete(request, abandoned)
        except torch.OutOfMemoryError:
            raise ItemError("out_of_memory", "the GPU ran out of memory; lower image_side") from None

    def unload(self) -> None:
        del self._model, self._instructions, self._pictures
        gc.collect()
        torch.cuda.empty_cache()

    def _complete(self, request: Request, abandoned: Event) -> Completion:
        sampler = Sampler(request, self._vocabulary, self._closing)
        sequence = self._start_sequence(request)
        prompt_tokens = len(sequence)
        sequence.append(sampler.forced())
        while not (finish_reason := sampler.finish_reason):
            if abandoned.is_set():
                raise CancelledError
            sequence.append(sampler.choose(sequence.next_logits()))
        thinking, text = self._chat.split(sampler.text)
        spent = min(len(sampler.tokens), request.sampling.max_tokens)
        return Completion(text, finish_reason, thinking, prompt_tokens, spent)

    def _start_sequence(self, request: Request) -> "_Sequence":
        inputs = self._chat.encode(request.instructions, request.question, request.image)
        inputs = inputs.to(self._model.device, self._model.dtype)
        tokens = inputs["input_ids"][0].tolist()
        if len(tokens) >= getattr(self._text_config, "max_position_embeddings", float("inf")):
            raise ItemError(
                "refused", f"the prompt's {len(tokens):,} tokens are more than the model can read"
            )

        # The verifier often gets the same picture as the writer, so the encoder's output is cached.
        if features := self._pictures.get(request.image):
            inputs["mm_encoder_outputs"] = features
            del inputs["pixel_values"]
        sequence = _Sequence(self._model, **inputs)
        self._pictures[request.image] = sequence.inputs.get("mm_encoder_outputs")
        if (image_token := getattr(self._model.config, "image_token_id", None)) in tokens[1:]:
            sequence.cache = self._cache_for(tuple(tokens[: tokens.index(image_token)]))
        return sequence

    def _cache_for(self, instructions: tuple[int, ...]) -> Cache:
        """Return the KV cache of the instructions.

        A cache miss reads the prompt in the same two passes as a hit, so both give the same bits.
        """
        if instructions not in self._instructions:
            sequence = _Sequence(
                self._model, input_ids=torch.tensor([instructions], device=self._model.device)
            )
            sequence.next_logits()
            self._instructions[instructions] = sequence.cache
        return deepcopy(self._instructions[instructions])


class _Sequence:
    """A prompt and its reply so far.

    transformers' `generate` prepares the inputs for any model. It cannot append several forced tokens in one
    step, so this class runs the steps itself.
    """

    def __init__(self, model: Any, **inputs: Any) -> None:
        self._model = model
        self._tokens, self.inputs = model.generate(
            **inputs,
            custom_generate=_return_inputs,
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


def _return_inputs(
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **inputs: Any,
) -> tuple[torch.Tensor, dict[str, Any]]:
    return input_ids, inputs


class Sampler:
    """Chooses a reply's tokens: freely while the model thinks, and within the grammar after that.

    `closing` holds the tokens that end thinking, and is empty for a model that does not think.
    """

    def __init__(self, request: Request, vocabulary: LLTokenizer, closing: list[int]) -> None:
        grammar = LLMatcher.grammar_from_json_schema(request.schema, overrides=_NO_FREE_WHITESPACE)
        self._matcher = LLMatcher(vocabulary, grammar, log_level=0)
        self._check()
        self._vocabulary = vocabulary
        self._sampling = request.sampling
        self._random = random.Random(request.seed)
        self._closing = closing
        self._thinking = bool(closing)
        self.tokens: list[int] = []

    @property
    def finish_reason(self) -> str | None:
        if self._matcher.is_stopped() and len(self.tokens) <= self._sampling.max_tokens:
            return "stop"
        return "length" if len(self.tokens) >= self._sampling.max_tokens else None

    @property
    def text(self) -> str:
        kept = [token for token in self.tokens if token != self._vocabulary.eos_token]
        return str(self._vocabulary.decode_str(kept[: self._sampling.max_tokens]))

    def forced(self) -> list[int]:
        """Append and return the tokens that the grammar forces. The model reads them all in one pass."""
        start = len(self.tokens)
        if self._thinking:
            if len(self.tokens) == self._sampling.thinking_token_budget and not self._closed():
                self.tokens += self._closing
            if not self._closed():
                return []
            self._thinking = False
            self.tokens += self._vocabulary.tokenize_str("\n\n")
        self._take(self._matcher.compute_ff_tokens())
        return self.tokens[start:]

    def choose(self, logits: torch.Tensor) -> list[int]:
        """Append and return one token sampled from `logits`, and the tokens that it forces."""
        logits = logits.to(torch.float32, copy=True)
        if self._thinking:
            logits[self._vocabulary.eos_token] = -inf
        else:
            allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.bool)
            logits.masked_fill_(~allowed.to(logits.device), -inf)
        logits[self.tokens] -= self._sampling.presence_penalty
        token = sample_token(logits, self._sampling, self._random.random())
        self._take([token])
        return [token, *self.forced()]

    def _closed(self) -> bool:
        return self.tokens[-len(self._closing) :] == self._closing

    def _take(self, tokens: list[int]) -> None:
        self.tokens += tokens
        if tokens and not self._thinking:
            self._matcher.consume_tokens(tokens)
            self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            cause = self._matcher.get_error().partition("\n")[0]
            raise ItemError("refused", f"the reply's schema cannot be followed: {cause}")


def sample_token(logits: torch.Tensor, sampling: Sampling, quantile: float) -> int:
    """Apply temperature, top-k and top-p in vLLM's order, and return the token at `quantile`."""
    if not sampling.temperature:
        return int(logits.argmax())
    best, tokens = logits.topk(min(sampling.top_k or len(logits), int(logits.isfinite().sum())))
    # On a GPU, cumsum does not always give the same bits.
    cumulative = (best.cpu().double() / sampling.temperature).softmax(0).cumsum(0)
    nucleus = cumulative[: int((cumulative < sampling.top_p).sum()) + 1]
    return int(tokens[int((nucleus < quantile * nucleus[-1]).sum())])
