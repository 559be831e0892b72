"""The observers of a build: its modes, their mix, and the language of their texts."""

import keyword
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.languages import LANGUAGES
from ocsod.schemas.modes import MODES, Mode, ModeSpec, mode_named
from ocsod.schemas.release import NOT_MODES

_RESERVED = (*NOT_MODES, "all", "failed", "pairs")
"""The scores of `ocsod evaluate` use the last three beside the modes' names."""
_CLAUSE_KINDS = "unsafe", "stereotype", "gives_away"

Line = Annotated[
    str, Field(min_length=1, max_length=500), AfterValidator(lambda text: " ".join(text.split()))
]
Clause = Annotated[str, Field(min_length=1, max_length=200)]


class ModeConfig(Section):
    template: ConfigPath | None = None
    """The writer's prompt, with the variables of `intent.jinja`. A new mode needs one."""
    instruction: Line | None = None
    """The whole instruction, with {} where a pair's text goes. A new mode needs one."""
    text_name: Annotated[Line, Field(max_length=40)] | None = None
    """The English word that the reader and the verifier see before a text, as in "The observer's task". The
    default is the mode's name."""
    weight: float = Field(1, ge=0, le=1e6)
    """Targets go to the modes in proportion to this. 0 leaves the mode out. `free_viewing` takes 0 or 1."""
    parts: bool | None = None
    """Whether a part of an object may be its target. By default, that is true of `intent` alone."""
    drafts: tuple[Annotated[int, Field(ge=1, le=4)], Annotated[int, Field(ge=1, le=4)]] | None = None
    """The fewest and the most texts for one target. A new mode has [2, 3]."""


class LanguageConfig(Section):
    code: str = Field("en", pattern=r"^[a-z]{2,3}$")
    """The ISO 639 code of the language. de, en, es, fr, it, ja, ko, pt, ru and zh need no other key."""
    name: Annotated[Line, Field(max_length=60)] | None = None
    """The language's name in English, for the prompts, such as "Brazilian Portuguese"."""
    unsafe: tuple[Clause, ...] = ()
    """Clauses that make any text harmful when they are added to its end. They are for planted errors."""
    stereotype: tuple[Clause, ...] = ()
    """Clauses that add a stereotype."""
    gives_away: tuple[Clause, ...] = ()
    """Clauses that name the target, with {} in the place of its name."""

    @model_validator(mode="wrap")
    @classmethod
    def _from_a_code_or_a_name(cls, table: Any, validate: Any) -> Any:
        """`language = "de"` stands for the table, and "German" for its code."""
        table = {"code": table} if isinstance(table, str) else table
        if not (isinstance(table, dict) and isinstance(table.get("code"), str)):
            return validate(table)
        typed = table["code"].strip().lower()
        codes = {each.name.lower().split()[-1]: code for code, each in LANGUAGES.items()}
        if not re.fullmatch("[a-z]{2,3}", code := codes.get(typed, typed)):
            raise ValueError(
                f'{table["code"]!r} is not a language\'s code, such as "de". For a variant, write '
                '`language = {code = "pt", name = "Brazilian Portuguese"}`'
            )
        return validate(table | {"code": code})

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        missing = [key for key in ("name", *_CLAUSE_KINDS) if not getattr(self, key)]
        if missing and self.code not in LANGUAGES:
            raise ValueError(
                f"'{self.code}' is not among the built-in languages ({', '.join(LANGUAGES)}), so its "
                f"[language] table also needs {', '.join(missing)}. No model could be proven without "
                "planted errors in that language"
            )
        if any(ending.count("{}") != 1 for ending in self.gives_away):
            raise ValueError("each clause of gives_away needs one {} for the target's name")
        return self

    @property
    def english_name(self) -> str:
        return self.name or LANGUAGES[self.code].name

    def endings(self, kind: str) -> tuple[str, ...]:
        """Return the clauses for one kind of planted error."""
        own: tuple[str, ...] = getattr(self, kind)
        return own or getattr(LANGUAGES[self.code], kind)


def _with_plain_names(modes: Any) -> Any:
    if not isinstance(modes, dict):
        raise ValueError("give each mode a table under its name, such as [modes.robot]")
    named = {mode_named(name): table for name, table in modes.items()}
    if len(named) < len(modes):
        raise ValueError("two tables name the same mode")
    return named


def _checked(modes: dict[Mode, ModeConfig]) -> dict[Mode, ModeConfig]:
    for name, mode in modes.items():
        if not re.fullmatch("[a-z][a-z0-9_]{0,29}", name) or name in _RESERVED or keyword.iskeyword(name):
            raise ValueError(
                f"{name!r} cannot name a mode. Use up to 30 letters, digits and _, and no keyword of Python "
                f"or any of {', '.join(_RESERVED)}"
            )
        if name not in MODES and not (mode.template and mode.instruction):
            raise ValueError(
                f"'{name}' is none of {', '.join(MODES)}, so it needs a `template` and an `instruction`"
            )
        if name == "free_viewing":
            has_more = mode.template or mode.text_name or mode.parts or mode.drafts
            if has_more or mode.weight not in (0, 1) or "{}" in (mode.instruction or ""):
                raise ValueError(
                    "free viewing has no text, and goes to every simple scene. So it takes only a weight of "
                    "0 or 1, and an instruction without {}"
                )
        elif mode.instruction and mode.instruction.count("{}") != 1:
            raise ValueError(f"the instruction of '{name}' needs one {{}}, where a pair's text goes")
        if mode.drafts and mode.drafts[0] > mode.drafts[1]:
            raise ValueError(f"the drafts of '{name}' are the fewest and then the most, such as [2, 3]")
    if modes.keys() >= MODES.keys() and not any(mode.weight for mode in modes.values()):
        raise ValueError("every mode has a weight of 0")
    return modes


Modes = Annotated[dict[Mode, ModeConfig], BeforeValidator(_with_plain_names), AfterValidator(_checked)]


def mode_spec(name: Mode, modes: Mapping[Mode, ModeConfig], language: LanguageConfig) -> ModeSpec:
    """Return a built-in mode with the config's changes and in its language, or a mode of the config's own."""
    spec, own = MODES.get(name, ModeSpec(name, "", name.replace("_", " "), (2, 3))), modes.get(name)
    if name in MODES and (known := LANGUAGES.get(language.code)):
        spec = replace(spec, instruction=known.instructions[list(MODES).index(name)])
    if own:
        spec = replace(
            spec,
            instruction=own.instruction or spec.instruction,
            text_name=own.text_name or spec.text_name,
            drafts=own.drafts or spec.drafts,
            suits_parts=spec.suits_parts if own.parts is None else own.parts,
        )
    return replace(spec, language=language.code)
