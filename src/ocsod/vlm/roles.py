"""Opening and checking the writer and the verifier of one build."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from ocsod.core.checkpoints import find_checkpoint
from ocsod.core.concurrency import gather
from ocsod.core.environment import require_extra
from ocsod.core.workspace import Workspace
from ocsod.prompts import EXAMPLES, PromptName, Prompts
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.vlm.backend import Backend
from ocsod.vlm.budget import TokenBudget
from ocsod.vlm.context import room_for_reply
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import LimitedBackend, Model
from ocsod.vlm.store import ReplyStore
from ocsod.vlm.weights import identify


@dataclass(frozen=True)
class Models:
    writer: Model
    verifier: Model
    meter: Meter

    @property
    def take_turns(self) -> bool:
        """Whether two models would share this machine's memory."""
        in_process = "endpoint" not in (self.writer.config.backend, self.verifier.config.backend)
        return in_process and self.writer.backend is not self.verifier.backend


@asynccontextmanager
async def open_models(config: BuildConfig, budget: TokenBudget | None = None) -> AsyncIterator[Models]:
    if _address(config.writer) == _address(config.verifier):
        writer = verifier = LimitedBackend(backend_for(_for_both_roles(config.writer, config.verifier)))
    else:
        writer, verifier = (LimitedBackend(backend_for(role)) for role in (config.writer, config.verifier))
    annotation = config.annotation
    meter = Meter(annotation.max_failure_rate, budget)
    with closing(ReplyStore(Workspace(config.workspace).replies)) as store:

        async def model(role: str, settings: ModelConfig, backend: LimitedBackend) -> Model:
            prompts = Prompts.of(settings, config)
            is_needed = role == "writer" or config.until is None
            weights = await identify(role, settings, backend, store) if is_needed else ""
            attempts = annotation.attempts
            return Model(settings, prompts, backend, store, meter, attempts, config.retry_failed, weights)

        try:
            both = model("writer", config.writer, writer), model("verifier", config.verifier, verifier)
            writing, verifying = await gather(both)
            yield Models(writing, verifying, meter)
        finally:
            await writer.close()
            await verifier.close()


async def check_models(config: BuildConfig) -> None:
    """Refuse a bad template, URL, key, name or context before the sources are read.

    A model that has stored replies may not be needed at all, so it is checked at its first call instead.
    Opening the models also records changed weights in the reply store, which makes the stage cache stale.
    """
    async with open_models(config) as models:
        for model in (models.writer,) if config.until else (models.writer, models.verifier):
            if model.store.has_replies_from(model.config.name):
                continue
            try:
                await check_model(model.config, model.backend)
            except OcsodError as error:
                if model is models.writer or model.config.backend != "endpoint":
                    raise
                advice = "To run the writer and the verifier in turn, start with --until generate."
                raise OcsodError(f"{error} {advice}") from None
            if context := model.backend.context:
                longest: PromptName = "intent" if model is models.writer else "verify"
                prompt = model.prompts.render(longest, **EXAMPLES[longest])
                room_for_reply(model.config, prompt.instructions, context)


async def check_model(config: ModelConfig, backend: LimitedBackend) -> None:
    """Refuse a bad URL, key or name, without loading any weights."""
    if config.backend == "endpoint":
        await backend.start()
    else:
        require_extra(config.backend, f"Running {config.name} in this process")
        find_checkpoint(config.name, str(config.options.get("revision", "main")))


def _address(config: ModelConfig) -> tuple[object, ...]:
    return config.name, config.backend, config.endpoints, config.api_key_env, config.options


def _for_both_roles(writer: ModelConfig, verifier: ModelConfig) -> ModelConfig:
    """The two roles share one server, so what either says about that server holds for both."""
    limits = {
        name: min(filter(None, (getattr(writer, name), getattr(verifier, name))), default=None)
        for name in ("requests_per_minute", "tokens_per_minute")
    }
    return writer.model_copy(update=limits | {"listed": writer.listed and verifier.listed})


def backend_for(config: ModelConfig) -> Backend:
    match config.backend:
        case "endpoint":
            from ocsod.vlm.endpoint import EndpointBackend

            return EndpointBackend(config)
        case "vllm":
            from ocsod.vlm.vllm import VllmBackend

            return VllmBackend(config)
        case "embedded":
            from ocsod.vlm.embedded import EmbeddedBackend

            return EmbeddedBackend(config)
