"""The config file: finding it, reading it with overrides, and writing the one that a user starts from."""

import json
import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ocsod.core.text import read_text
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.observers import ModeConfig
from ocsod.schemas.config.section import BACKSLASH_ADVICE, Section
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import mode_named

DEFAULT_CONFIG = Path("ocsod.toml")
MAX_CONFIG_BYTES = 1 << 20
MOVE_SPLITS: dict[str, object] = {"splits": {"conflicts": "move"}}


def find_config(path: Path | None) -> Path | None:
    """Return the file that was named, or else `ocsod.toml` if the working folder has one."""
    if path is None and not DEFAULT_CONFIG.is_file():
        return None
    return (path or DEFAULT_CONFIG).resolve()


def load_config(
    path: Path | None, settings: Mapping[str, Any], defaults: Mapping[str, Any] = {}
) -> BuildConfig:
    """Relative paths start at the file's folder. Key by key, `settings` wins and `defaults` loses."""
    return _validated(path, settings, path.parent if path else Path(), defaults)


def flag_settings(*, move_splits: bool = False, **flags: object) -> dict[str, object]:
    """Turn a build's flags into config keys. A switch that is off leaves the file's value as it is."""
    given = {key: value for key, value in flags.items() if value is not False}
    return given | MOVE_SPLITS if move_splits else given


def overrides(
    path: Path | None,
    settings: Mapping[str, object],
    endpoint: str | Sequence[str] | None = None,
    model: str | Path | None = None,
) -> dict[str, Any]:
    """Turn flags or keyword arguments into `settings` for `load_config`, as the JSON that Prefect stores.

    A value of None is left out, and a relative path starts at the working folder. `endpoint` and `model` are
    for both the writer and the verifier.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    given = to_jsonable_python(given, fallback=str)
    config = _validated(path, given, Path())
    roles: dict[str, dict[str, object]] = {}
    for name, role in (("writer", config.writer), ("verifier", config.verifier)):
        roles[name] = {} if model is None else {"name": str(model)}
        if endpoint:
            endpoints = [endpoint] if isinstance(endpoint, str) else list(endpoint)
            roles[name] |= {"backend": "endpoint", "endpoints": endpoints}
        elif model and role.backend == "endpoint" and not role.endpoints:
            roles[name] |= {"backend": "embedded"}
    return merged(_with_absolute_paths(given, config), roles)


def _with_absolute_paths(given: Any, validated: object) -> Any:
    if isinstance(validated, Path):
        return str(validated)
    if isinstance(validated, Section) and isinstance(given, dict):
        return {key: _with_absolute_paths(value, getattr(validated, key)) for key, value in given.items()}
    if isinstance(validated, dict) and isinstance(given, dict):  # Of these, only [modes] holds paths.
        return {
            key: _with_absolute_paths(each, validated.get(mode_named(key))) for key, each in given.items()
        }
    if isinstance(validated, tuple) and isinstance(given, list):
        return list(map(_with_absolute_paths, given, validated))
    return given


def _validated(
    path: Path | None, settings: Mapping[str, Any], folder: Path, defaults: Mapping[str, Any] = {}
) -> BuildConfig:
    table = merged(merged(defaults, _read(path) if path else {}), settings)
    try:
        return BuildConfig.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        faults = (
            f"\n  {'.'.join(map(str, fault['loc'])) or 'top level'}: "
            f"{fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise OcsodError(f"Bad settings{f' for {path}' if path else ''}:{''.join(faults)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise OcsodError(f"{path} is over 1 MB, so it is not a config. Name a source with --source.")
        return tomllib.loads(read_text(path))
    except OSError as error:
        raise OcsodError(f"Cannot read {path}: {error.strerror}. `ocsod init` writes a config.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OcsodError(f"{path}, line {line}, is not Unicode text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        advice = f" {BACKSLASH_ADVICE}" if re.search("(?i)escape|hex value", str(error)) else ""
        raise OcsodError(f"{path} is not valid TOML: {error}.{advice}") from None


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, and `over` wins."""
    table = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        table[key] = merged(base[key], value) if both_tables else value
    return table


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
    """Write out every setting. They come from the model that validates them, so they are never stale."""
    return "\n".join([_HEAD, "", *_table(BuildConfig, "", set())]) + "\n"


def _table(section: type[Section], prefix: str, explained: set[str]) -> Iterator[str]:
    """Yield a table's own keys, then the tables inside it. Each description is given only once."""
    tables: list[tuple[str, str, type[Section]]] = []
    for name, field in section.model_fields.items():
        key, default = prefix + name, field.get_default(call_default_factory=True)
        description = " ".join((field.description or "").split())
        comment = "" if description in explained else _comment(description)
        explained.add(description)
        if key == "sources":
            tables.append((f"{comment}[[{key}]]", key, SourceConfig))
        elif key == "modes":
            tables.append((f"{comment}# [modes.robot]", key, ModeConfig))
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
