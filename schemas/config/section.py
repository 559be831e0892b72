"""What every table of the config shares."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

BACKSLASH_ADVICE = "Between double quotes, \\ begins an escape: put the path in single quotes, or use /."


def _absolute(path: Path, info: ValidationInfo) -> Path:
    if re.search(r"[\0-\x1f]", text := str(path)):
        raise ValueError(f"{text!r} holds a control character. {BACKSLASH_ADVICE}")
    if re.match(r"[A-Za-z]:[\\/]|\\\\", text) and not path.drive:
        raise ValueError(f"{text} is a place on a Windows machine. Give its path on this one.")
    folder: Path = (info.context or {}).get("folder", Path())
    # A relative path may have been written on Windows. An absolute one is this machine's own.
    return (folder / Path(text if path.root else text.replace("\\", "/")).expanduser()).resolve()


ConfigPath = Annotated[Path, AfterValidator(_absolute)]
"""A relative path starts at the config file's folder."""


class Section(BaseModel):
    """A table that refuses an unknown key, and suggests a known key that is near it."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {cls._advice(str(key).lower())}")
        return table

    @classmethod
    def _advice(cls, key: str) -> str:
        """Suggest a key that is spelled alike, or that has the same words and more. Or else list them all."""
        words = set(re.split(r"[\W_]+", key))
        near = get_close_matches(key, cls.model_fields, n=1, cutoff=0.75)
        near = near or [name for name in cls.model_fields if words <= set(name.split("_"))]
        if near:
            return f"did you mean {' or '.join(map(repr, near))}?"
        return f"the keys here are {', '.join(cls.model_fields)}."

    @field_validator("*", mode="before")
    @classmethod
    def _choice_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[info.field_name or ""].annotation
        is_choice = Literal in map(get_origin, (kind, *get_args(kind)))
        return value.lower() if is_choice and isinstance(value, str) else value
