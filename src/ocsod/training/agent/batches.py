"""Examples as tensors: the prompt as the embedded back end encodes it, and labels for the answer alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from ocsod.core.progress import log
from ocsod.dataset.examples import Example, ExampleBuilder
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.training.agent.loss import IGNORED
from ocsod.training.agent.stream import Stream
from ocsod.vlm.chat import Chat

Tensors = dict[str, torch.Tensor]

_MOST_SKIPS = 50


def encode(chat: Chat, example: Example) -> Tensors:
    """`labels` holds, at each place, the next token if that belongs to the answer."""
    inputs = dict(chat.encode(example.prompt.instructions, example.prompt.question, example.image))
    prompt, answer = inputs["input_ids"], torch.tensor([chat.answer_tokens(example.answer)])
    for name in _of_tokens(inputs):
        inputs[name] = pad(inputs[name], (0, answer.shape[1]), value=int(name == "attention_mask"))
    inputs["input_ids"] = torch.cat([prompt, answer], dim=1)
    inputs["labels"] = pad(answer, (prompt.shape[1] - 1, 1), value=IGNORED)
    return inputs


@dataclass(frozen=True)
class Encoded(torch.utils.data.Dataset[Tensors]):
    """The first `length` examples of a stream."""

    stream: Stream
    tutor: ExampleBuilder
    chat: Chat
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, place: int) -> Tensors:
        """The next example stands in for one of no use, which would stop every resumed run as well."""
        for skips in range(_MOST_SKIPS):
            draw = self.stream[place + skips]
            try:
                return encode(self.chat, self.tutor.example(*draw))
            except ItemError as error:
                log.print(f"Skipped pair {draw.case.row['id']}: {error}")
        raise OcsodError(f"{_MOST_SKIPS} examples in a row were of no use, for the reasons above.")

    def collate(self, examples: Sequence[Tensors]) -> dict[str, Any]:
        padding = {"labels": IGNORED, "input_ids": self.chat.processor.tokenizer.eos_token_id}
        of_tokens = _of_tokens(examples[0])
        batch = {
            name: pad_sequence([each[name][0] for each in examples], True, padding.get(name, 0))
            if name in of_tokens
            else torch.cat([each[name] for each in examples])
            for name in examples[0]
        }
        # Logits over a whole vocabulary, at every place, would be the largest tensor of a step.
        (answered,) = (batch["labels"] != IGNORED).any(dim=0).nonzero(as_tuple=True)
        labels = pad(batch["labels"][:, answered], (1, 0), value=IGNORED)
        return batch | {"labels": labels, "logits_to_keep": answered, "use_cache": False}


def _of_tokens(inputs: Tensors) -> list[str]:
    """The inputs that hold one value for each token. The others describe the picture."""
    return [
        name for name in inputs if name in ("input_ids", "attention_mask", "labels") or "token_type" in name
    ]
