"""From the config and the flags to an agent's model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from ocsod.agent.model_folder import trained_prompts, trained_settings, weights_in
from ocsod.core.configuration import load_config
from ocsod.prompts import Prompts
from ocsod.schemas.config.agent import AgentConfig
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import LimitedBackend, Model
from ocsod.vlm.roles import backend_for, check_model
from ocsod.vlm.store import ReplyStore


def agent_config(
    path: Path | None, settings: Mapping[str, Any], model: Mapping[str, Any], **defaults: Any
) -> AgentConfig:
    """`settings` are laid over the file, `model` over their agent.model, and `defaults` under that.

    What they leave open of a fine-tuned model is as it was trained. With no server, it runs in this process.
    """
    agent = settings.get("agent", {})

    def loaded(**keys: Any) -> AgentConfig:
        return load_config(
            path, {**settings, "agent": agent | {"model": agent.get("model", {}) | keys}}
        ).agent

    config = loaded(**model)
    # A name can imply a prompt set, which would then pass for the user's choice.
    chosen = loaded(**{**model, "name": "-"}).model.model_fields_set
    defaults |= trained_settings(config.model.name)
    keys = {key: value for key, value in defaults.items() if key not in chosen}
    if config.model.backend == "endpoint" and not config.model.endpoints:
        keys["backend"] = "embedded"
    own_prompts = config.prompts or trained_prompts(config.model.name)
    return loaded(**{**model, **keys}).model_copy(update={"prompts": own_prompts})


@asynccontextmanager
async def open_model(config: AgentConfig, store: ReplyStore, retry_failed: bool) -> AsyncIterator[Model]:
    """Refuses a bad template, URL, key or name. A model with stored replies is checked at its first call."""
    role, line = config.model, LimitedBackend(backend_for(config.model))
    prompts = Prompts(role.prompt_set, config.prompts)
    # The embedded back end would give the very same reply again.
    attempts = 1 if role.backend == "embedded" and not role.sampling.temperature else config.attempts
    weights = weights_in(role.name) + str(role.options.get("revision", ""))
    try:
        if not store.has_replies_from(role.name):
            await check_model(role, line)
        yield Model(role, prompts, line, store, Meter(1), attempts, retry_failed, weights)
    finally:
        await line.close()
