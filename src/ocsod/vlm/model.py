"""Asking a model for a validated reply. A stored reply is used in place of a call."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, replace

from ocsod.core.progress import log
from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.config.models import ModelConfig, Sampling
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.replies import R, json_schema
from ocsod.vlm.backend import Backend, Completion, Request
from ocsod.vlm.budget import UnpaidError
from ocsod.vlm.context import likely_prompt_tokens, room_for_reply, shortened
from ocsod.vlm.meter import Meter
from ocsod.vlm.parsing import parse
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
        self._has_shortened = False

    @property
    def root(self) -> str:
        return self._backend.root

    @property
    def context(self) -> int | None:
        return self._backend.context

    async def start(self) -> None:
        self._started = self._started or asyncio.create_task(self._backend.start())
        await asyncio.shield(self._started)

    def fit(self, config: ModelConfig, instructions: str, sampling: Sampling) -> Sampling:
        """Shorten the reply to what the started model's context holds. Raises `OcsodError` if none fits."""
        context = self.context
        if not context or (room := room_for_reply(config, instructions, context)) >= sampling.max_tokens:
            return sampling
        if not self._has_shortened:
            self._has_shortened = True
            log.print(
                f"warning: {config.name} has a context of {context:,} tokens, so a reply gets about {room:,} "
                f"tokens, and not the {sampling.max_tokens:,} of max_tokens."
            )
        return shortened(sampling, room)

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
        picture = view.identity(self.config.image_side)
        extras = [self.config.extra_body] if self.config.extra_body else []
        key = digest(self.config.name + self.weights, asked, picture, *extras, length=32)
        call = Call(key, self.config.name, prompt.name, view.photo_id)
        if key in self.meter.failed:
            raise self.meter.failed[key]
        if stored := self.store.reply(call):
            self.meter.used(call, stored)
            return parse(stored, reply)
        try:
            return await self._fetch(call, prompt, view, reply, sampling)
        except UnpaidError:
            raise
        except ItemError as error:
            # The error is copied, since its traceback would keep the photo's pixels in memory.
            self.meter.failed[key] = ItemError(error.reason, error.detail)
            raise

    async def _fetch(
        self, call: Call, prompt: Prompt, view: Picture, reply: type[R], sampling: Sampling
    ) -> R:
        failures = self.store.failures(call)
        unusable = [failure for failure in failures if failure.text is not None]
        tries = range(len(unusable), self.attempts + (len(unusable) if self.retry_failed else 0))
        if not tries:
            raise ItemError(unusable[-1].reason, unusable[-1].detail)
        if budget := self.meter.budget:
            # A run that may pay for nothing must finish the same photos as the last one did.
            if not budget.limit and failures and failures[-1].text is None:
                raise ItemError(failures[-1].reason, failures[-1].detail)
            budget.check(call)
        try:
            await self.backend.start()
        except OcsodError as error:
            # The writer's server may have been stopped for the verifier's. A call that failed before must
            # not stop that build.
            if failures:
                raise ItemError("model_unavailable", str(error)) from None
            raise

        request = Request(
            instructions=prompt.instructions,
            image=await view.jpeg(self.config.image_side),
            question=prompt.question,
            schema=prompt.schema or json_schema(reply),
            sampling=self.backend.fit(self.config, prompt.instructions, sampling),
            seed=0,
            photo=call.photo,
            extra_body=self.config.extra_body,
            omit=self.config.omit,
        )
        reason = unusable[-1].reason if unusable else ""
        for attempt in tries:
            request = replace(request, seed=(int(call.key[:8], 16) + attempt) % 2**31)
            if reason == "unparsable":  # A server may take the schema and then ignore it.
                request = request.with_schema_in_prompt()
            completion = None
            try:
                completion = await self._call(call, request)
                parsed = parse(completion, reply)
            except UnpaidError:
                raise
            except ItemError as error:
                self.store.add_failure(call, last := error, completion)
                reason = error.reason
                if completion is None:
                    break  # The back end has made its own retries.
            else:
                self.store.add_reply(call, completion)
                self.meter.first_try(None)
                self.meter.used(call, completion)
                return parsed
        if not failures:
            self.meter.first_try(last)
        raise last

    async def _call(self, call: Call, request: Request) -> Completion:
        budget, prompt = self.meter.budget, likely_prompt_tokens(self.config, request.instructions)
        async with budget.holding(call, prompt, request.sampling.max_tokens) if budget else nullcontext():
            with self.meter.calling(call):
                completion = await self.backend.complete(request)
            self.meter.paid(call, completion, prompt)
        return completion
