"""Resolve the agent's settings, and open its language model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from ocsod.agent.model_folder import TEMPLATES, read_record, require_finished
from ocsod.core.configuration import load_config
from ocsod.core.files import stamp
from ocsod.prompts import Prompts
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.hashing import digest
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import LimitedBackend, Model
from ocsod.vlm.roles import backend_for, check_model
from ocsod.vlm.store import ReplyStore
from ocsod.vlm.weights import identify


def agent_config(
    path: Path | None, settings: Mapping[str, Any], model: Mapping[str, Any], **defaults: Any
) -> AgentConfig:
    """`settings` override the file, and `model` overrides agent.model. `defaults` fill its other keys.

    A fine-tuned model is asked as it was trained, unless a key says otherwise. A model with no server runs
    in this process.
    """
    agent = settings.get("agent", {})

    def loaded(**keys: Any) -> AgentConfig:
        return load_config(
            path, {**settings, "agent": agent | {"model": agent.get("model", {}) | keys}}
        ).agent

    config = loaded(**model)
    name, as_trained = config.model.name, dict[str, Any]()
    if trained := read_record(name):
        defaults |= {"prompt_set": trained.prompt_set, "image_side": trained.image_side}
        if not config.prompts and Path(name, TEMPLATES).is_dir():
            as_trained["prompts"] = Path(name, TEMPLATES)
        if trained.finetune.get("reflections") == 0 and "rounds" not in config.model_fields_set:
            as_trained["rounds"] = 1  # The model has never been shown a reflection.
    # A model's name can imply a prompt set, which must not count as the user's choice.
    chosen = loaded(**{**model, "name": "-"}).model.model_fields_set
    keys = {key: value for key, value in defaults.items() if key not in chosen}
    if config.model.backend == "endpoint" and not config.model.endpoints:
        keys["backend"] = "embedded"
    return loaded(**{**model, **keys}).model_copy(update=as_trained)


@asynccontextmanager
async def open_model(config: AgentConfig, store: ReplyStore, retry_failed: bool) -> AsyncIterator[Model]:
    """Refuse a bad template, URL, key or name. A model with stored replies is checked at its first call."""
    require_finished(config.model.name)
    role, backend = config.model, LimitedBackend(backend_for(config.model))
    prompts = Prompts(role.prompt_set, config.prompts)
    # The embedded back end would give the very same reply again.
    attempts = 1 if role.backend == "embedded" and not role.sampling.temperature else config.attempts
    try:
        if not store.has_replies_from(role.name):
            await check_model(role, backend)
        weights = await identify("agent", role, backend, store, _format_1_suffix(role))
        yield Model(role, prompts, backend, store, Meter(1), attempts, retry_failed, weights)
    finally:
        await backend.close()


def _format_1_suffix(model: ModelConfig) -> str:
    """Format 1 of the store identified the agent's weights by their revision and their files' times."""
    folder, revision = Path(model.name).resolve(), str(model.options.get("revision", ""))
    if not (folder / "config.json").is_file():
        return revision
    return digest([stamp(path) for path in sorted(folder.glob("[!.]*")) if path.is_file()]) + revision
