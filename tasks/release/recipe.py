"""The release's `recipe` folder: the settings and the prompts that made it, with no path or server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

import ocsod
from ocsod.core.files import replacing
from ocsod.prompts import PromptName, Prompts
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.release import public_name

_PRIVATE = {
    *("workspace", "until", "prices", "retry_failed", "replace", "drop_curated"),
    *("dataset", "saliency", "agent", "finetune", "prefect", "ray"),
    *("endpoints", "api_key_env", "same_roots", "extra_body", "url", "port", "exclude"),
}
"""Keys, at any depth, that may hold a server, a token or a removed photo, or that do not shape the rows."""
_MODEL_OPTIONS = {"dtype", "quantization", "revision"}
"""A back end's other options may hold a path or a token."""
_AGENT_PROMPTS = "predict", "reflect"

CONFIG = "ocsod.toml"
PSEUDO_LABEL_CONFIG = "pseudo-labels.toml"
"""A build of pseudo-labels alone leaves the pairs as they are, and so leaves their recipe too."""


def write_recipe(config: BuildConfig, folder: Path) -> None:
    if config.pseudo_labels_only:
        files = {folder / PSEUDO_LABEL_CONFIG: _config_text(config)}
    else:
        files = {folder / f"prompts/{name}.jinja": source for name, source in _prompts(config)}
        files[folder / CONFIG] = _config_text(config)
        for stale in {*folder.glob("prompts/*.jinja"), folder / PSEUDO_LABEL_CONFIG} - files.keys():
            stale.unlink(missing_ok=True)
    for path, text in files.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")


def _prompts(config: BuildConfig) -> Iterator[tuple[PromptName, str]]:
    writer, verifier = (Prompts.of(role, config).sources for role in (config.writer, config.verifier))
    for name in writer:
        if name not in _AGENT_PROMPTS:
            yield name, (verifier if name == "verify" else writer)[name]


def _config_text(config: BuildConfig) -> str:
    """Every setting is written out, since another version may have other defaults."""
    settings = _public(config.model_dump(exclude={"max_tokens"}))
    for role in "writer", "verifier":
        table = settings[role]
        table["name"] = public_name(table["name"])
        table["options"] = {key: value for key, value in table["options"].items() if key in _MODEL_OPTIONS}
    settings["pseudo_labels"]["sam2_model"] = public_name(config.pseudo_labels.sam2_model)
    for source in settings["sources"]:
        source["path"] = f"PATH_OF_{(source['name'] or source['kind']).upper()}"
    if not config.pseudo_labels_only:
        settings["annotation"]["prompts"] = "prompts"
    for name, mode in config.modes.items():
        table = settings["modes"][name] = mode.model_dump(exclude_none=True)
        table |= {"template": f"prompts/{name}.jinja"} if mode.template else {}
    head = f"# The settings of this release, for ocsod {ocsod.__version__}. Add your own paths and servers.\n"
    return head + tomlkit.dumps(settings)


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        kept = ((key, each) for key, each in value.items() if key not in _PRIVATE and each is not None)
        return {key: _public(each) for key, each in kept if not isinstance(each, Path)}
    if isinstance(value, tuple | list):
        return [_public(each) for each in value if not isinstance(each, Path)]
    return value
