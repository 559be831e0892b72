"""The loss on an answer's tokens."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from string import digits
from typing import Any

import torch
from torch.nn.functional import nll_loss

from ocsod.schemas.agent import GRID
from ocsod.schemas.errors import OcsodError

IGNORED = -100

_BOX = re.compile(r'bbox_2d":[^[]*\[([^]]*)')
"""This cannot match inside a label, where the quote would be escaped."""
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class AnswerLoss:
    """Cross-entropy, with two settings for a model that has yet to learn where things are."""

    tokenizer: Any
    blur: float = 0
    """The sigma of a Gaussian target around each coordinate. With 0, all misses cost the same."""
    text_weight: float = 1
    """The weight of every token that is not part of a coordinate."""

    def __post_init__(self) -> None:
        if not self._plain and self.tokenizer.tokenize(digits) != list(digits):
            raise OcsodError(
                "finetune.blur and finetune.text_weight need a model that writes numbers digit by digit."
            )

    @property
    def _plain(self) -> bool:
        return not self.blur and self.text_weight == 1

    def __call__(self, outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor) -> torch.Tensor:
        """Return the mean over the answer tokens of a whole update, across its batches and processes.

        The labels begin with a spare column, as `Trainer` leaves the first one out of its count.
        """
        log_probs, labels = outputs.logits.flatten(0, 1).float().log_softmax(dim=1), labels[:, 1:].flatten()
        losses = self.text_weight * nll_loss(log_probs, labels, ignore_index=IGNORED, reduction="none")
        if not self._plain and (targets := list(self._targets(labels.tolist()))):
            places, tokens, shares = (
                torch.tensor(each, device=labels.device) for each in zip(*targets, strict=True)
            )
            losses = losses.index_put((places,), -(shares * log_probs[places[:, None], tokens]).sum(dim=1))
        return losses.sum() / num_items_in_batch

    def _targets(self, labels: list[int]) -> Iterator[tuple[int, list[int], list[float]]]:
        """Yield each position in or just after a coordinate, with its possible tokens and their shares."""
        places = [place for place, label in enumerate(labels) if label != IGNORED]
        pieces = self.tokenizer.convert_ids_to_tokens([labels[place] for place in places])
        at_offset = dict(zip(accumulate(map(len, pieces), initial=0), places, strict=False))
        text, digit_tokens = "".join(pieces), self.tokenizer.convert_tokens_to_ids(list(digits))
        for box in _BOX.finditer(text):
            for number in _NUMBER.finditer(text, *box.span(1)):
                tokens = [*digit_tokens, labels[at_offset[number.end()]]]
                for written, shares in enumerate(_shares(number[0], self.blur)):
                    yield at_offset[number.start() + written], tokens, shares


@cache
def _shares(number: str, blur: float) -> list[list[float]]:
    """For each prefix of the number, return the probability of each next digit and of the number's end."""
    weights = [[0.0] * (len(digits) + 1) for _ in range(len(number) + 1)]
    for other in map(str, range(GRID + 1)):
        weight = math.exp(-(((int(other) - int(number)) / blur) ** 2) / 2) if blur else other == number
        for written, after in enumerate(weights):
            if other.startswith(number[:written]):
                after[int(other[written]) if written < len(other) else -1] += weight
    return [[weight / sum(after) for weight in after] for after in weights]
