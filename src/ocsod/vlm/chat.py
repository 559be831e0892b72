"""A model's chat template, for training and for the back ends that have no server to apply it."""

import re
from io import BytesIO
from typing import Any

from PIL import Image
from transformers import AutoProcessor

from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError, first_line
from ocsod.vlm.parsing import THINKING_ENDS, THINKING_STARTS

_HUB_OPTIONS = "revision", "trust_remote_code"
_TAG = re.compile(r"<[^<>]+>")


class Chat:
    """A model's processor and chat template. They load first, so a wrong name costs no download."""

    def __init__(self, config: ModelConfig) -> None:
        name = config.name
        self.hub_options = {key: value for key, value in config.options.items() if key in _HUB_OPTIONS}
        try:
            self.processor = AutoProcessor.from_pretrained(name, **self.hub_options)
            if not hasattr(self.processor, "image_processor"):
                raise ValueError("it takes no images")
            self._control_tokens = self.processor.tokenizer.get_added_vocab()
            self.thinks = self.prompt("", "").rstrip().endswith(THINKING_STARTS)
        except (OSError, ValueError) as error:
            raise cannot_load(name, error) from None
        if hasattr(images := self.processor.image_processor, "do_image_splitting"):
            # SmolVLM would enlarge every photo to 13 tiles or more, each as costly as the photo itself.
            images.do_image_splitting = False

    def prompt(self, instructions: str, question: str) -> str:
        messages = [
            {"role": "system", "content": [{"type": "text", "text": self._plain(instructions)}]},
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": self._plain(question)}]},
        ]
        return str(self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def encode(self, instructions: str, question: str, image: bytes) -> Any:
        """Return the model's inputs, as a batch of one."""
        try:
            return self.processor(
                text=[self.prompt(instructions, question)],
                images=[[picture(image)]],
                add_special_tokens=False,
                return_tensors="pt",
            )
        except ValueError as error:
            raise ItemError("refused", f"the model cannot take this picture: {error}") from None

    def answer_tokens(self, answer: str) -> list[int]:
        """Tokenize an answer for training. It has no prefix, as the grammar allows none."""
        tokenizer = self.processor.tokenizer
        return [*tokenizer.encode(self._plain(answer), add_special_tokens=False), tokenizer.eos_token_id]

    def split(self, reply: str) -> tuple[str, str]:
        """Split a reply into its thinking and its answer. A reply that was cut off may be all thinking."""
        thinking, _, answer = reply.partition(THINKING_ENDS) if self.thinks else ("", "", reply)
        return thinking.strip(), answer.strip()

    def _plain(self, text: str) -> str:
        """Break up any control token in a name or an intent, such as `<image>`, so that it stays text."""
        return _TAG.sub(lambda tag: f"< {tag[0][1:]}" if tag[0] in self._control_tokens else tag[0], text)


def picture(image: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(image)).convert("RGB")
    except OSError as error:
        raise ItemError("refused", f"the picture cannot be decoded: {error}") from None


def cannot_load(name: str, error: Exception) -> OcsodError:
    cause = first_line(error)
    return OcsodError(
        f"Cannot load {name}: {cause}. Give an image-text model's name on the Hugging Face Hub or its "
        "folder, and check the model's `options`."
    )
