"""A config file, with flags or Prefect's parameters laid over it."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ocsod.core.text import read_text
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.section import BACKSLASH_ADVICE
from ocsod.schemas.errors import OcsodError

DEFAULT_CONFIG = Path("ocsod.toml")
MAX_CONFIG_BYTES = 1 << 20


def find_config(path: Path | None) -> Path | None:
    """The file that was named, or else `ocsod.toml` if this folder has one."""
    if path is None and not DEFAULT_CONFIG.is_file():
        return None
    return (path or DEFAULT_CONFIG).resolve()


def load_config(path: Path | None, settings: Mapping[str, Any]) -> BuildConfig:
    """Relative paths start at the file's folder. Tables merge key by key, and `settings` wins."""
    table = _merged(_read(path) if path else {}, settings)
    try:
        return BuildConfig.model_validate(table, context={"folder": path.parent if path else Path()})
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
            raise OcsodError(f"{path} is over 1 MB, which no config is. Name a source with --source.")
        return tomllib.loads(read_text(path))
    except OSError as error:
        raise OcsodError(f"Cannot read {path}: {error.strerror}. `ocsod init` writes a config.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OcsodError(f"{path}, line {line}, is not Unicode text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        advice = f" {BACKSLASH_ADVICE}" if re.search("(?i)escape|hex value", str(error)) else ""
        raise OcsodError(f"{path} is not valid TOML: {error}.{advice}") from None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged
