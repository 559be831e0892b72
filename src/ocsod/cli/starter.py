"""The config that `ocsod init` writes. It is made from the model that validates it, so it is never stale."""

import json
import textwrap
from collections.abc import Iterator

from pydantic_core import to_jsonable_python

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.section import Section
from ocsod.schemas.config.sources import SourceConfig

_HEAD = """\
# Each setting is shown with its default: remove the # to change one. `...` means that it has none.
# Relative paths start at this file's folder. Keys and tokens come from the environment."""

_FILLED_IN: dict[str, object] = {
    "sources.kind": "duts",
    "sources.path": "data/DUTS",
    "writer.endpoints": ["http://127.0.0.1:8000/v1"],
    "verifier.endpoints": ["http://127.0.0.1:8000/v1"],
}


def starter_config() -> str:
    return "\n".join([_HEAD, "", *_table(BuildConfig, "", set())]) + "\n"


def _table(section: type[Section], prefix: str, explained: set[str]) -> Iterator[str]:
    """A table's own keys, then the tables inside it. What the writer's keys explain is not said again."""
    tables: list[tuple[str, str, type[Section]]] = []
    for name, field in section.model_fields.items():
        key, default = prefix + name, field.get_default(call_default_factory=True)
        description = " ".join((field.description or "").split())
        comment = "" if description in explained else _comment(description)
        explained.add(description)
        if key == "sources":
            tables.append((f"{comment}[[{key}]]", key, SourceConfig))
        elif isinstance(default, Section):
            tables.append((f"{comment}[{key}]", key, type(default)))
        elif key in _FILLED_IN:
            yield f"{comment}{name} = {_toml(_FILLED_IN[key])}"
        else:
            yield f"{comment}# {name} = {_toml(default)}"
    for header, key, table in tables:
        yield f"\n{header}"
        yield from _table(table, f"{key}.", explained)


def _comment(text: str) -> str:
    return "".join(f"## {line}\n" for line in textwrap.wrap(text, 105))


def _toml(value: object) -> str:
    return "..." if value is None else json.dumps(to_jsonable_python(value), separators=(", ", " = "))
