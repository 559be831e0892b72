"""One template file a prompt, and their rendering.

A template has an `instructions` block, which comes before the photo, and a `question` block, which comes
after it. An optional `schema` block holds a JSON schema that narrows the reply's grammar.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jinja2

from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import WRITTEN_MODES, Mode
from ocsod.schemas.records import Reading

BUILT_IN = Path(__file__).parent

PromptName = Mode | Literal["list_objects", "categorize", "read", "search", "verify", "predict", "reflect"]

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
    "predict": {"mode": "intent", "instruction": "Identify the most salient regions."},
    "reflect": {
        "instruction": "Identify the most salient regions.",
        "objects": [{"label": "the mug", "bbox_2d": [0, 0, 500, 500]}],
    },
}
"""The variables that each template gets."""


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

    A broken template is refused here, before any model call.
    """

    def __init__(self, built_in: str, own: Path | None = None) -> None:
        sets = BUILT_IN / "full", BUILT_IN / built_in
        paths = {path.stem: path for folder in sets for path in folder.glob("*.jinja")} | _own_templates(own)
        environment = jinja2.Environment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self.sources: dict[PromptName, str] = {}
        self._templates: dict[PromptName, tuple[jinja2.Template, str]] = {}
        for name, example in EXAMPLES.items():
            try:
                source = self.sources[name] = paths[name].read_text(encoding="utf-8-sig")
                template = environment.from_string(source)
                if not template.blocks.keys() >= {"instructions", "question"}:
                    raise ValueError("it needs the blocks `instructions` and `question`")
                self._templates[name] = template, f"{name}@{digest(source, length=8)}"
                self.render(name, **example)
            except (jinja2.TemplateError, ValueError, TypeError) as error:
                line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
                raise OcsodError(
                    f"Cannot use {paths[name]}{line}: {error}. Its variables are {', '.join(example)}."
                ) from None

    def render(self, prompt: PromptName, /, **variables: Any) -> Prompt:
        template, tag = self._templates[prompt]
        context = template.new_context(variables)
        text = {name: "".join(block(context)).strip() for name, block in template.blocks.items()}
        schema = json.loads(text["schema"]) if "schema" in text else None
        return Prompt(prompt, tag, text["instructions"], text["question"], schema)


def _own_templates(folder: Path | None) -> dict[str, Path]:
    if folder is None:
        return {}
    paths = {path.stem.lower(): path for path in folder.glob("[!.]*") if path.suffix.lower() == ".jinja"}
    if not paths or paths.keys() - EXAMPLES.keys():
        found = ", ".join(sorted(path.name for path in paths.values())) or "no template"
        known = ", ".join(f"{name}.jinja" for name in EXAMPLES)
        raise OcsodError(f"{folder} holds {found}. The templates that can be replaced are {known}.")
    return paths
