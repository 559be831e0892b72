"""One template file a prompt, and their rendering.

A template has an `instructions` block, which comes before the photo, and a `question` block, which comes
after it. An optional `schema` block holds a JSON schema that narrows the reply's grammar.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
from jinja2.defaults import DEFAULT_NAMESPACE

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import WRITTEN_MODES, Mode
from ocsod.schemas.records import Reading

BUILT_IN = Path(__file__).parent

PromptName = str
"""A key of `EXAMPLES`, or the name of a mode that a config adds."""

_TARGET = {
    "name": "mug",
    "kind": "object",
    "several": False,
    "look_alikes": 1,
    "rejected": [("I want a mug", "it says so")],
}
EXAMPLES: dict[PromptName, dict[str, Any]] = {
    "list_objects": {"most": 24},
    "categorize": {"candidates": ["mug"]},
    **dict.fromkeys(WRITTEN_MODES, _TARGET),
    "read": {"observers": [("intent", "I am thirsty")]},
    "search": {"observers": [("intent", "I am thirsty"), ("portrait", "A keen gardener")]},
    "verify": {
        "name": "mug",
        "mode": "intent",
        "text_name": "intent",
        "texts": ["I am thirsty"],
        "readings": [Reading(("the glass",), (Box(0, 0, 9, 9),), "the mug", "none")],
    },
    "language": {"language": "German", "task": "write"},
    "predict": {"mode": "intent", "instruction": "Identify the most salient regions."},
    "reflect": {
        "instruction": "Identify the most salient regions.",
        "objects": [{"label": "the mug", "bbox_2d": [0, 0, 500, 500]}],
    },
}
"""The variables that each template gets."""
_TASKS_ON_TEXTS = {"read": "read", "search": "search", "verify": "verify"}


@dataclass(frozen=True)
class Prompt:
    name: PromptName
    tag: str
    """The template's name and digest, for the release."""
    instructions: str
    question: str
    schema: dict[str, Any] | None


class Prompts:
    """The user's own templates, then those of a built-in set, and then those of the `full` set.

    A broken template is refused here, before any model call. `modes` has the templates that a config's
    `[modes]` name. `language` is the English name of the texts' language, and is empty for English itself.
    """

    def __init__(
        self, built_in: str, own: Path | None = None, modes: Mapping[Mode, Path] = {}, language: str = ""
    ) -> None:
        if taken := modes.keys() & (EXAMPLES.keys() - WRITTEN_MODES):
            raise OcsodError(f"A mode cannot be named '{min(taken)}', which is the name of another prompt.")
        examples = EXAMPLES | dict.fromkeys(modes, _TARGET)
        self._language = language
        self._tasks = dict.fromkeys((*WRITTEN_MODES, *modes), "write") | _TASKS_ON_TEXTS
        sets = BUILT_IN / "full", BUILT_IN / built_in
        paths = {path.stem: path for folder in sets for path in folder.glob("*.jinja")}
        paths |= _own_templates(own, examples) | dict(modes)
        environment = jinja2.Environment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self.sources: dict[PromptName, str] = {}
        self._templates: dict[PromptName, tuple[jinja2.Template, str]] = {}
        for name, example in examples.items():
            try:
                source = self.sources[name] = paths[name].read_text(encoding="utf-8-sig")
                template = environment.from_string(source)
                if not template.blocks.keys() >= {"instructions", "question"}:
                    raise ValueError("it needs the blocks `instructions` and `question`")
                self._templates[name] = template, f"{name}@{digest(source, length=8)}"
                self._rendered(name, example)
            except OSError as error:
                raise OcsodError(f"Cannot read the template {paths[name]}: {error.strerror}.") from None
            except (jinja2.TemplateError, ValueError, TypeError) as error:
                line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
                raise OcsodError(
                    f"Cannot use {paths[name]}{line}: {error}. Its variables are {', '.join(example)}."
                ) from None

    @classmethod
    def of(cls, role: ModelConfig, config: BuildConfig) -> "Prompts":
        """Return the prompts of a build's writer or verifier."""
        modes = {name: mode.template for name, mode in config.modes.items() if mode.template}
        language = "" if config.language.code == "en" else config.language.english_name
        if language and config.writer.prompt_set == "compact":
            raise OcsodError(f"{config.writer.name} has the compact prompts, which write English alone.")
        return cls(role.prompt_set, config.annotation.prompts, modes, language)

    def render(self, prompt: PromptName, /, **variables: Any) -> Prompt:
        """The note on the language is added here, so that it also reaches a user's own templates."""
        own = self._rendered(prompt, variables)
        if not (self._language and prompt in self._tasks):
            return own
        note = self._rendered("language", {"language": self._language, "task": self._tasks[prompt]})
        return replace(
            own,
            tag=f"{prompt}@{digest(own.tag, note.tag, length=8)}",
            instructions=f"{own.instructions}\n\n{note.instructions}".strip(),
            question=f"{own.question}\n{note.question}".strip(),
        )

    def _rendered(self, prompt: PromptName, variables: dict[str, Any]) -> Prompt:
        template, tag = self._templates[prompt]
        context = template.new_context(DEFAULT_NAMESPACE | variables, shared=True)
        text = {name: "".join(block(context)).strip() for name, block in template.blocks.items()}
        schema = json.loads(text["schema"]) if "schema" in text else None
        return Prompt(prompt, tag, text["instructions"], text["question"], schema)


def _own_templates(folder: Path | None, names: Mapping[PromptName, object]) -> dict[str, Path]:
    if folder is None:
        return {}
    paths = {path.stem.lower(): path for path in folder.glob("[!.]*") if path.suffix.lower() == ".jinja"}
    if not paths or paths.keys() - names.keys():
        found = ", ".join(sorted(path.name for path in paths.values())) or "no template"
        known = ", ".join(f"{name}.jinja" for name in names)
        raise OcsodError(f"{folder} holds {found}. The templates that can be replaced are {known}.")
    return paths
