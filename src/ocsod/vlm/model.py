"""Asking a model for a validated reply. A stored reply is used in place of a call."""

import asyncio
from dataclasses import dataclass

from pydantic import ValidationError

from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.config.models import ModelConfig, Sampling
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.replies import R, Reply, json_schema
from ocsod.vlm.backend import Backend, Completion, Request
from ocsod.vlm.meter import Meter
from ocsod.vlm.store import Call, ReplyStore
from ocsod.vlm.view import Picture

UNUSABLE = "cut_off", "unparsable"
"""The failures that are not tried again unless the user asks."""


class LimitedBackend:
    """Limits a back end's calls in flight. It starts on the first call, so stored replies need no model."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.capacity = backend.capacity
        self._slots = asyncio.Semaphore(backend.capacity)
        self._started: asyncio.Task[None] | None = None

    @property
    def root(self) -> str:
        return self._backend.root

    async def start(self) -> None:
        self._started = self._started or asyncio.create_task(self._backend.start())
        await asyncio.shield(self._started)

    async def complete(self, request: Request) -> Completion:
        async with self._slots:
            return await self._backend.complete(request)

    async def close(self) -> None:
        if self._started:
            self._started.cancel()
            await asyncio.gather(self._started, return_exceptions=True)
            self._started = None
            await self._backend.close()


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    prompts: Prompts
    backend: LimitedBackend
    store: ReplyStore
    meter: Meter
    attempts: int
    retry_failed: bool
    weights: str = ""
    """The suffix that `identify` gave, which tells these weights from others of the same name."""

    async def ask(self, prompt: Prompt, view: Picture, reply: type[R], sampling: Sampling) -> R:
        """Raises `ItemError` if no usable reply can be had."""
        schema = prompt.schema or json_schema(reply)
        asked = prompt.instructions, prompt.question, schema, sampling.model_dump(exclude_none=True)
        key = digest(self.config.name + self.weights, asked, view.identity(self.config.image_side), length=32)
        call = Call(key, self.config.name, prompt.name, view.photo_id)
        if key in self.meter.failed:
            raise self.meter.failed[key]
        try:
            completion = self.store.reply(call) or await self._fetch(call, prompt, view, reply, sampling)
        except ItemError as error:
            # The error is copied, since its traceback would keep the photo's pixels in memory.
            self.meter.failed[key] = ItemError(error.reason, error.detail)
            raise
        self.meter.used(call, completion)
        return _parse(completion, reply)

    async def _fetch(
        self, call: Call, prompt: Prompt, view: Picture, reply: type[Reply], sampling: Sampling
    ) -> Completion:
        failures = self.store.failures(call)
        unusable = [failure for failure in failures if failure.text is not None]
        tries = range(len(unusable), self.attempts + (len(unusable) if self.retry_failed else 0))
        if not tries:
            raise ItemError(unusable[-1].reason, unusable[-1].detail)
        try:
            await self.backend.start()
        except OcsodError as error:
            # The writer's server may have been stopped for the verifier's. A call that failed before must
            # not stop that build.
            if failures:
                raise ItemError("model_unavailable", str(error)) from None
            raise

        image, schema = await view.jpeg(self.config.image_side), prompt.schema or json_schema(reply)
        for attempt in tries:
            seed = (int(call.key[:8], 16) + attempt) % 2**31
            request = Request(prompt.instructions, image, prompt.question, schema, sampling, seed, call.photo)
            self.meter.called(call)
            completion = None
            try:
                completion = await self.backend.complete(request)
                _parse(completion, reply)
            except ItemError as error:
                self.store.add_failure(call, last := error, completion)
                if completion is None:
                    break  # The back end has made its own retries.
            else:
                self.store.add_reply(call, completion)
                self.meter.first_try(None)
                return completion
        if not failures:
            self.meter.first_try(last)
        raise last


def _parse(completion: Completion, reply: type[R]) -> R:
    if completion.finish_reason != "stop":
        raise ItemError(
            "cut_off",
            f"the reply ended with '{completion.finish_reason}' after {completion.completion_tokens} tokens; "
            "see sampling.max_tokens and sampling.thinking_token_budget",
        )
    if completion.thinking and not completion.text:
        raise ItemError("unparsable", "the reply is all reasoning; serve Instruct with no --reasoning-parser")
    try:
        return reply.model_validate_json(completion.text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the reply"
        raise ItemError("unparsable", f"{place}: {fault['msg']}") from None
