"""The built-in modes. A mode is one way to describe an observer, and a config can add its own."""

import re
from collections.abc import Iterable

import msgspec

Mode = str
"""A mode's name, such as `intent`."""


class ModeSpec(msgspec.Struct, frozen=True, gc=False):
    name: Mode
    instruction: str
    """The whole instruction, with `{}` where a pair's text goes."""
    text_name: str = ""
    """What the text of a pair is called. It is empty if the mode has no text."""
    drafts: tuple[int, int] = (0, 0)
    """The fewest and the most texts that the writer gives for one target."""
    suits_parts: bool = False
    """Whether the target may be a part of an object."""
    language: str = "en"
    """The code of the language that the texts are in."""

    @property
    def title(self) -> str:
        return mode_title(self.name)

    @property
    def languages(self) -> set[str]:
        """The languages of a whole instruction. A built-in sentence is English whatever the text is."""
        is_built_in = any(self.instruction == each.instruction for each in MODES.values())
        return {self.language, "en"} if is_built_in else {self.language}

    def instruction_for(self, text: str) -> str:
        """A text that ends with its own mark, such as a question, gets no full stop after it."""
        before, _, after = self.instruction.partition("{}")
        if text.endswith(("?", "\uff1f", "\u061f", "…")):
            after = re.sub(r"^[.\u3002]", "", after)
        return before + text + after


_BUILT_IN = (
    ModeSpec(
        "free_viewing",
        "Identify and segment the most salient regions according to visual context, color contrast, and "
        "semantic meaning.",
    ),
    ModeSpec(
        "preference",
        "Here is the observer's portrait: {}. Identify and segment the most salient regions according to the "
        "observer's interest and preference.",
        text_name="portrait",
        drafts=(2, 3),
    ),
    ModeSpec(
        "intent",
        "Here is the observer's intent: {}. Identify and segment the most salient regions according to this "
        "intent.",
        text_name="intent",
        drafts=(3, 4),
        suits_parts=True,
    ),
)
MODES: dict[Mode, ModeSpec] = {spec.name: spec for spec in _BUILT_IN}

WRITTEN_MODES: tuple[Mode, ...] = tuple(mode for mode, spec in MODES.items() if spec.text_name)
"""The built-in modes whose pairs have a text. Every mode of a config's own has one too."""


def instruction_for(mode: Mode, text: str) -> str:
    """Return the English instruction of a built-in mode."""
    return MODES[mode].instruction_for(text)


def if_custom(spec: ModeSpec) -> ModeSpec | None:
    """Return None for a built-in mode that the config leaves as it is."""
    return None if spec == MODES.get(spec.name) else spec


def mode_title(mode: Mode) -> str:
    return mode.replace("_", " ").capitalize()


def mode_named(typed: str) -> Mode:
    """Return the name that a user means by `Free-Viewing`."""
    return re.sub(r"[- ]", "_", typed.strip().lower())


def in_order(modes: Iterable[Mode]) -> list[Mode]:
    """Return each mode once: the built-in ones first, and then the others by name."""
    names = set(modes)
    return [*(mode for mode in MODES if mode in names), *sorted(names - MODES.keys())]
