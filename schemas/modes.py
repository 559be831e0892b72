"""The table of modes. A mode is one way to describe an observer.

To add a mode, add its name and its row here, and a template `MODE.jinja` to each prompt set.
"""

from typing import Literal, NamedTuple

Mode = Literal["free_viewing", "preference", "intent"]


class ModeSpec(NamedTuple):
    title: str
    instruction: str
    """The whole instruction, with `{}` where a pair's text goes."""
    text_name: str = ""
    """What the text of a pair is called. It is empty if the mode has no text."""
    drafts: tuple[int, int] = (0, 0)
    """The fewest and the most texts that the writer gives for one target."""
    suits_parts: bool = False
    """Whether the target may be a part of an object."""


MODES: dict[Mode, ModeSpec] = {
    "free_viewing": ModeSpec(
        title="Free viewing",
        instruction="Identify and segment the most salient regions according to visual context, "
        "color contrast, and semantic meaning.",
    ),
    "preference": ModeSpec(
        title="Preference",
        instruction="Here is the observer's portrait: {}. Identify and segment the most salient regions "
        "according to the observer's interest and preference.",
        text_name="portrait",
        drafts=(2, 3),
    ),
    "intent": ModeSpec(
        title="Intent",
        instruction="Here is the observer's intent: {}. Identify and segment the most salient regions "
        "according to this intent.",
        text_name="intent",
        drafts=(3, 4),
        suits_parts=True,
    ),
}

WRITTEN_MODES: tuple[Mode, ...] = tuple(mode for mode, spec in MODES.items() if spec.text_name)
"""The modes whose pairs have a text."""


def instruction_for(mode: Mode, text: str) -> str:
    """A text that ends with its own mark, such as a question, gets no full stop after it."""
    template = MODES[mode].instruction
    return (template.replace("{}.", "{}") if text.endswith(("?", "\uff1f", "…")) else template).format(text)
