"""docs/config.md, made from the model that validates the config: `python -m tests.support.reference`."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.observers import ModeConfig
from ocsod.schemas.config.section import Section
from ocsod.schemas.config.sources import SourceConfig

PAGE = Path(__file__).parents[2] / "docs/config.md"
HEAD = """\
# Config reference

One TOML file sets up every command. `ocsod init` writes it with all of these keys, commented out. Flags and
Prefect's `settings` win over the file. Relative paths start at the file's folder, and an unknown key is an
error that suggests the nearest one. Keys and tokens come from the environment.
"""
_REPEATED = {"sources": SourceConfig, "modes": ModeConfig}


def reference():
    return "\n".join([HEAD, *_tables(BuildConfig, "", "", {})])


def _tables(section, path, description, seen):
    """A key that an earlier table has, with the same meaning and default, is only named."""
    rows, repeated, inner = [], {}, []
    for name, field in section.model_fields.items():
        default, about = (
            field.get_default(call_default_factory=True),
            " ".join((field.description or "").split()),
        )
        if (name in _REPEATED and not path) or isinstance(default, Section):
            inner.append((_REPEATED.get(name, type(default)), f"{path}.{name}".strip("."), about))
            continue
        value = "required" if field.is_required() else "" if default is None else f"`{_toml(default)}`"
        choices = _choices(field.annotation)
        if not all(choice in about for choice in choices):
            about = f"{about} One of {', '.join(f'`{choice}`' for choice in choices)}.".strip()
        row = f"| `{name}` | {value} | {about} |"
        if about and seen.setdefault(row, path) != path:
            repeated.setdefault(seen[row], []).append(f"`{name}`")
        else:
            rows.append(row)
    yield f"## {_title(path)}\n"
    yield from [f"{description}\n"] if description else []
    yield from ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []
    yield from (f"As under {_title(earlier)}: {', '.join(names)}.\n" for earlier, names in repeated.items())
    for table in inner:
        yield from _tables(*table, seen)


def _title(path):
    return {"": "Top level", "sources": "`[[sources]]`", "modes": "`[modes.NAME]`"}.get(path, f"`[{path}]`")


def _choices(annotation):
    kinds = annotation, *get_args(annotation)
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _toml(value):
    return json.dumps(to_jsonable_python(value), separators=(", ", " = "))


if __name__ == "__main__":
    PAGE.write_text(reference())
