"""The choice of a reply's tokens: free while the model thinks, and within the grammar after that."""

import random
from math import inf

import torch
from llguidance import LLMatcher, LLTokenizer

from ocsod.schemas.config.models import Sampling
from ocsod.schemas.errors import ItemError
from ocsod.vlm.backend import Request

_NO_FREE_WHITESPACE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Sampler:
    """`closing` holds the tokens that end thinking, and is empty for a model that does not think."""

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
        said = [token for token in self.tokens if token != self._vocabulary.eos_token]
        return str(self._vocabulary.decode_str(said[: self._sampling.max_tokens]))

    def forced(self) -> list[int]:
        """Takes the tokens that leave no choice. The model reads them all in one pass."""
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
        """Takes one token by the model's `logits`, and those that it forces."""
        logits = logits.to(torch.float32, copy=True)
        if self._thinking:
            logits[self._vocabulary.eos_token] = -inf
        else:
            allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.bool)
            logits.masked_fill_(~allowed.to(logits.device), -inf)
        logits[self.tokens] -= self._sampling.presence_penalty
        token = drawn(logits, self._sampling, self._random.random())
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


def drawn(logits: torch.Tensor, sampling: Sampling, chance: float) -> int:
    """The token at the quantile `chance` of what temperature, top-k and top-p leave, in vLLM's order."""
    if not sampling.temperature:
        return int(logits.argmax())
    best, tokens = logits.topk(min(sampling.top_k or len(logits), int(logits.isfinite().sum())))
    # On a GPU, cumsum does not always give the same bits.
    reach = (best.cpu().double() / sampling.temperature).softmax(0).cumsum(0)
    nucleus = reach[: int((reach < sampling.top_p).sum()) + 1]
    return int(tokens[int((nucleus < chance * nucleus[-1]).sum())])
