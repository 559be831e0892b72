"""The examples of a split, in a shuffled order and as tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from ocsod.core.progress import log
from ocsod.dataset.answers import COLUMNS
from ocsod.dataset.examples import Example, ExampleBuilder
from ocsod.dataset.reading import Release, Sample, samples
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.records import Split
from ocsod.training.agent.loss import IGNORED
from ocsod.training.order import windows
from ocsod.vlm.chat import Chat

Tensors = dict[str, torch.Tensor]

WINDOW_BYTES = 256 << 20
_MAX_SKIPS = 50


class ExampleKey(NamedTuple):
    """The arguments from which `ExampleBuilder` makes one example."""

    sample: Sample
    turn: int
    epoch: int


class ExampleStream:
    """A split's examples in a shuffled order. Any of them can be read without those before it.

    Only one window of row groups is in memory, so it is fastest to ask for rising indices.
    """

    def __init__(self, release: Release, split: Split, turns: int, seed: int) -> None:
        self._groups = release.groups(split=split)
        self._turns, self._seed = turns, seed
        self.epoch_length = turns * sum(group.rows for group in self._groups)
        self._start = 0
        self._keys: list[ExampleKey] = []

    def __getitem__(self, index: int) -> ExampleKey:
        """An index past the first epoch is in a later one."""
        if not 0 <= index - self._start < len(self._keys):
            self._keys = []  # Two windows would otherwise be in memory.
            self._start, self._keys = self._window_at(index)
        return self._keys[index - self._start]

    def _window_at(self, index: int) -> tuple[int, list[ExampleKey]]:
        groups, turns, start = self._groups, self._turns, 0
        count = math.ceil(sum(group.size for group in groups) / WINDOW_BYTES)
        order = windows([turns * group.rows for group in groups], math.ceil(len(groups) / count), self._seed)
        while start + len((window := next(order)).examples) <= index:
            start += len(window.examples)
        read = cache(lambda group: list(samples(groups[group].read(COLUMNS))))
        return start, [
            ExampleKey(read(group)[at // turns], at % turns, window.epoch) for group, at in window.examples
        ]


def encode(chat: Chat, example: Example) -> Tensors:
    """Encode the prompt as the embedded back end does. `labels` holds only the answer's tokens."""
    inputs = dict(chat.encode(example.prompt.instructions, example.prompt.question, example.image))
    prompt, answer = inputs["input_ids"], torch.tensor([chat.answer_tokens(example.answer)])
    for name in _per_token_names(inputs):
        inputs[name] = pad(inputs[name], (0, answer.shape[1]), value=int(name == "attention_mask"))
    inputs["input_ids"] = torch.cat([prompt, answer], dim=1)
    inputs["labels"] = pad(answer, (prompt.shape[1] - 1, 1), value=IGNORED)
    return inputs


@dataclass(frozen=True)
class ExampleDataset(torch.utils.data.Dataset[Tensors]):
    """The first `length` examples of a stream."""

    stream: ExampleStream
    builder: ExampleBuilder
    chat: Chat
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Tensors:
        """An unusable example is replaced by the next one. An error would stop every resumed run too."""
        for skips in range(_MAX_SKIPS):
            key = self.stream[index + skips]
            try:
                return encode(self.chat, self.builder.example(*key))
            except ItemError as error:
                log.print(f"Skipped pair {key.sample.row['id']}: {error}")
        raise OcsodError(f"{_MAX_SKIPS} examples in a row could not be used, for the reasons above.")

    def collate(self, examples: Sequence[Tensors]) -> dict[str, Any]:
        padding = {"labels": IGNORED, "input_ids": self.chat.processor.tokenizer.eos_token_id}
        per_token = _per_token_names(examples[0])
        batch = {
            name: pad_sequence([each[name][0] for each in examples], True, padding.get(name, 0))
            if name in per_token
            else torch.cat([each[name] for each in examples])
            for name in examples[0]
        }
        # Logits over a whole vocabulary, at every position, would be the largest tensor of a step.
        (answered,) = (batch["labels"] != IGNORED).any(dim=0).nonzero(as_tuple=True)
        labels = pad(batch["labels"][:, answered], (1, 0), value=IGNORED)
        return batch | {"labels": labels, "logits_to_keep": answered, "use_cache": False}


def _per_token_names(inputs: Tensors) -> list[str]:
    """Name the inputs that hold one value for each token. The others describe the picture."""
    return [
        name for name in inputs if name in ("input_ids", "attention_mask", "labels") or "token_type" in name
    ]
