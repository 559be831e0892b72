"""The back end that starts vLLM's engine itself, for a GPU machine with no server."""

import asyncio
import os
from itertools import count
from typing import TYPE_CHECKING, Any

from ocsod.core.concurrency import in_background
from ocsod.core.environment import require_extra
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion, Request
from ocsod.vlm.watchdog import BUILD_VARIABLE, Watchdog

if TYPE_CHECKING:
    from ocsod.vlm.chat import Chat

_ENVIRONMENT = {
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    # A build has threads, so a forked engine could inherit a lock that nobody will free.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "VLLM_HOST_IP": "127.0.0.1",
}
_OPTIONS = {
    "disable_log_stats": True,
    "limit_mm_per_prompt": {"image": 1, "video": 0},
    # Qwen3-VL's own 256k does not fit beside its weights on one GPU.
    "max_model_len": -1,
    "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
    "worker_extension_cls": f"{Watchdog.__module__}.{Watchdog.__name__}",
}


class VllmBackend:
    """Runs the same engine as vLLM's server. It batches calls as they come, and each one fails alone."""

    root = ""
    context: int | None = None
    _chat: "Chat"
    _engine: Any = None

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._ids = count()
        self.capacity = config.concurrency

    async def start(self) -> None:
        require_extra("vllm", f"Running {self._config.name} in this process")
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        os.environ[BUILD_VARIABLE] = str(os.getpid())
        self._chat, self._engine = await in_background(self._load)
        self.context = self._engine.model_config.max_model_len

    async def complete(self, request: Request) -> Completion:
        from vllm.exceptions import VLLMError
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        from ocsod.vlm.chat import picture

        text = self._chat.prompt(request.instructions, request.question)
        image = await asyncio.to_thread(picture, request.image)
        prompt = {"prompt": text, "multi_modal_data": {"image": image}}
        unused = set() if self._chat.thinks else {"thinking_token_budget"}
        try:
            parameters = SamplingParams(
                **request.sampling.model_dump(exclude=unused),
                seed=request.seed,
                structured_outputs=StructuredOutputsParams(json=request.schema),
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            (rendered,) = await self._engine.renderer.render_cmpl_async([prompt])
            replies = self._engine.generate(rendered, parameters, str(next(self._ids)))
            (reply,) = [each async for each in replies]
        except (VLLMError, ValueError) as error:
            if self._engine.errored:
                raise OcsodError(
                    f"vLLM's engine died while it ran {self._config.name}; its log above says why. Every "
                    "good reply is saved, so run the same command again."
                ) from None
            raise ItemError("refused", f"vLLM: {error.__cause__ or error}") from None
        (output,) = reply.outputs
        if output.finish_reason in ("abort", "error"):
            raise ItemError("server_error", f"vLLM gave up on the call ({output.finish_reason})")
        thinking, answer = self._chat.split(output.text)
        return Completion(
            answer, output.finish_reason, thinking, len(reply.prompt_token_ids), len(output.token_ids)
        )

    async def close(self) -> None:
        if engine := self._engine:
            self._engine = None
            # The weights are in the engine's own processes. By default vLLM gives them 5 s to end, and then
            # kills them and returns before their memory is free.
            await asyncio.to_thread(engine.shutdown, timeout=120)
            engine.shutdown = lambda: None  # Its finalizer calls this again at exit, and prints a traceback.

    def _load(self) -> tuple["Chat", Any]:
        from vllm import AsyncEngineArgs
        from vllm.config import StructuredOutputsConfig
        from vllm.v1.engine.async_llm import AsyncLLM

        from ocsod.vlm.chat import Chat, cannot_load

        name, chosen = self._config.name, self._config.options
        chat = Chat(self._config)
        options: dict[str, Any] = _OPTIONS | ({"reasoning_parser": "qwen3"} if chat.thinks else {}) | chosen
        try:
            grammars = StructuredOutputsConfig(**options.pop("structured_outputs_config"))
            arguments = AsyncEngineArgs(model=name, structured_outputs_config=grammars, **options)
            return chat, AsyncLLM.from_engine_args(arguments)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise cannot_load(name, error) from None
