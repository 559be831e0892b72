"""Remember how the release was built, so that `ocsod review` can print the command that builds it again."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ocsod.core.configuration import MOVE_SPLITS
from ocsod.core.files import replacing
from ocsod.core.workspace import Workspace
from ocsod.schemas.config.sources import MASK_FILE_KINDS

_FOR_ONE_RUN = ("drop_curated", "replace", "retry_failed")
"""Repeating these settings could lose rows or cost calls."""
_MODEL_KEYS = {"name", "backend", "endpoints"}


def remember_build(workspace: Workspace, config: Path | None, settings: Mapping[str, Any]) -> None:
    kept = {key: value for key, value in settings.items() if key not in _FOR_ONE_RUN and value != {}}
    if kept.get("splits") == MOVE_SPLITS["splits"]:  # A later conflict must stop the build again.
        del kept["splits"]
    with replacing(_file(workspace)) as scratch:
        scratch.write_bytes(msgspec.json.encode((config and config.resolve(), kept), enc_hook=str))


def build_command(workspace: Workspace) -> str | None:
    """Return a command that works from any folder, or None if no build has been remembered."""
    if not _file(workspace).is_file():
        return None
    config, settings = msgspec.json.decode(
        _file(workspace).read_bytes(), type=tuple[str | None, dict[str, Any]]
    )
    settings["workspace"] = str(workspace.root)
    if (flags := _flags(settings)) is None:
        return shlex.join([sys.executable, "-c", f"import ocsod; ocsod.build({config!r}, **{settings!r})"])
    return shlex.join(["ocsod", "build", *filter(None, [config]), *flags])


def _flags(settings: Mapping[str, Any]) -> list[str] | None:
    """Return None if a setting has no flag. Only Python and Prefect can give such a setting."""
    flags, models = [], settings.get("writer", {})
    for key, value in settings.items():
        match key:
            case "workspace" | "limit" | "max_tokens":
                flags += [f"--{key.replace('_', '-')}", str(value)]
            case "include_unreviewed" if value:
                flags.append("--include-unreviewed")
            case "sources" if given := _source_flags(value):
                flags += given
            case "writer" | "verifier" if settings.get("verifier") == models and models.keys() <= _MODEL_KEYS:
                pass
            case _:
                return None
    flags += ["--model", models["name"]] if "name" in models else []
    return flags + [word for url in models.get("endpoints", ()) for word in ("--endpoint", url)]


def _source_flags(sources: list[dict[str, Any]]) -> list[str] | None:
    """One `--foreground` applies to all sources that have mask files."""
    given = (item for each in sources for item in each.items())
    if not all(key in ("kind", "path", "foreground") and isinstance(value, str) for key, value in given):
        return None
    foregrounds = {each.get("foreground") for each in sources if each["kind"] in MASK_FILE_KINDS}
    if len(foregrounds) > 1:
        return None
    flags = [word for each in sources for word in ("--source", f"{each['kind']}={each['path']}")]
    return flags + [word for each in foregrounds if each for word in ("--foreground", each)]


def _file(workspace: Workspace) -> Path:
    return workspace.build / "invocation.json"
