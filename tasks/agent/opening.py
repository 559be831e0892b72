"""From the config and the flags to an agent's model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from prompts import Prompts
from schemas.config.agent import AgentConfig
from tasks.agent.weights import weights_in
from tasks.configuration import load_config
from tasks.models.meter import Meter
from tasks.models.model import Line, Model
from tasks.models.roles import backend_for, check_model
from tasks.models.store import ReplyStore
from tasks.training.agent.stamp import trained_prompts, trained_settings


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
    role, line = config.model, Line(backend_for(config.model))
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
