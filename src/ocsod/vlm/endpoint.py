"""The back end for vLLM's server or any OpenAI-style endpoint, with one or several replicas.

A call that fails on a healthy server is retried, and then its item fails. A call that fails because the
server is out uses no retry. It waits, and the command stops if no server comes back.
"""

import asyncio
import random
import time
from contextlib import AsyncExitStack, aclosing
from http import HTTPStatus

from ocsod.core.concurrency import gather
from ocsod.core.progress import log
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion, Request
from ocsod.vlm.context import likely_prompt_tokens
from ocsod.vlm.dialect import Dialect
from ocsod.vlm.http_client import BadRequestError, HttpClient, TransientError, UnreachableError
from ocsod.vlm.rate_limit import RateLimit
from ocsod.vlm.replicas import Replica, Replicas

CHECK_SECONDS = 5
WATCH_SECONDS = 0.5
LONGEST_WAIT = 60


class EndpointBackend:
    _client: HttpClient

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._replicas = Replicas(config.endpoints, config.concurrency)
        self._dialect = Dialect(config.name)
        self._rate_limit = RateLimit(config.requests_per_minute, config.tokens_per_minute)
        self._open = AsyncExitStack()
        self._answered_at = 0.0
        self.capacity = self._replicas.capacity

    @property
    def root(self) -> str:
        return self._client.root

    @property
    def context(self) -> int | None:
        return self._client.context

    async def start(self) -> None:
        name, replicas = self._config.name, self._replicas.all
        if not replicas:
            raise OcsodError(
                f"No server is set for {name}. Pass --endpoint URL, or pass --model NAME alone "
                "to run a model in this process."
            )
        self._client = await self._open.enter_async_context(aclosing(HttpClient(self._config)))
        await gather(map(self._first_check, replicas))
        if all(replica.down for replica in replicas):
            url, cause = replicas[0].url, replicas[0].down
            raise OcsodError(f"Cannot reach {url} for {name}: {cause}. Start it, or correct the URL.")
        for replica in replicas:
            self._open.callback(asyncio.create_task(self._watch(replica)).cancel)

    async def close(self) -> None:
        await self._open.aclose()

    async def complete(self, request: Request) -> Completion:
        config = self._config
        last: Replica | None = None
        retries, pause, out_since = 0, config.backoff, 0.0
        while True:
            wait = 0.0
            if replica := self._replicas.choose(request.photo, avoid=last):
                try:
                    if completion := await self._call(replica, request):
                        return completion
                    continue
                except TransientError as error:
                    replica.failed(request.photo, first_try=last is None)
                    last, cause = replica, f"{replica.url}: {error}"
                    wait = min(max(error.retry_after, pause * random.uniform(0.75, 1.25)), LONGEST_WAIT)
                    pause *= 2
                    is_out = isinstance(error, UnreachableError) or self._is_failing(replica)
            else:
                is_out, cause = True, f"{self._replicas.all[0].url}: {self._replicas.all[0].down}"
            if is_out:
                out_since, wait = out_since or time.monotonic(), max(wait, WATCH_SECONDS)
                self._stop_if_out_too_long(out_since, cause)
            elif (retries := retries + 1) > config.retries:
                raise ItemError("server_error", cause)
            await asyncio.sleep(wait)

    async def _call(self, replica: Replica, request: Request) -> Completion | None:
        """Return None if the call should be made again at once.

        That is so if the replica went out while the call waited, or if the server wants other parameters.
        """
        queued_at = time.monotonic()
        async with replica.slot():
            prompt_tokens = likely_prompt_tokens(self._config, request.instructions)
            charge = await self._rate_limit.admit(prompt_tokens, request.sampling.max_tokens)
            if replica.down or (replica.failing and replica.failed_at > queued_at):
                self._rate_limit.settle(charge, 0, 0)
                return None
            wording, sent_at = self._dialect.word(request), time.monotonic()
            try:
                async with replica.deadline(self._config.timeout):
                    completion = await self._client.chat(replica.url, wording.body)
            except TimeoutError:
                raise TransientError(replica.down or f"no reply within {self._config.timeout:g} s") from None
            except UnreachableError as error:
                replica.down = str(error)
                raise
            except BadRequestError as error:
                self._rate_limit.settle(charge, 0, 0)
                if self._dialect.learn_from_refusal(wording, error.message):
                    return None
                raise ItemError(error.reason, error.detail) from None
        if completion.prompt_tokens:
            self._rate_limit.settle(charge, completion.prompt_tokens, completion.completion_tokens)
        self._dialect.learn_from_answer(wording)
        replica.answered(request.photo, sent_at)
        self._answered_at = time.monotonic()
        return completion

    def _is_failing(self, replica: Replica) -> bool:
        """A server that has only ever given errors is set up wrongly, so waiting will not help."""
        return replica.failing and bool(self._answered_at)

    def _stop_if_out_too_long(self, since: float, cause: str) -> None:
        if time.monotonic() - max(since, self._answered_at) >= self._config.patience:
            raise OcsodError(
                f"No server has answered for {self._config.name} in {self._config.patience:g} s, which is "
                f"its `patience`. {cause}\nEvery good reply is saved. Once a server is back, run the same "
                "command again."
            )

    async def _first_check(self, replica: Replica) -> None:
        replica.down = ""
        try:
            await asyncio.wait_for(self._client.check(replica.url), CHECK_SECONDS)
        except TimeoutError:
            replica.down = f"no answer within {CHECK_SECONDS} s"
        except TransientError as error:
            replica.down = "" if error.status else str(error)  # Calls wait for a server that is only busy.

    async def _watch(self, replica: Replica) -> None:
        """Notice when the replica dies, freezes or comes back, and tell the user."""
        silence = max(CHECK_SECONDS, self._config.timeout / 10)
        was_out = False
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            is_out = bool(replica.down) or self._is_failing(replica)
            if is_out and not was_out:
                log.print(
                    f"warning: {replica.url} is out: {replica.down or 'it fails every call'}. Calls go to "
                    f"another replica, or wait for one for up to {self._config.patience:g} s."
                )
            elif was_out and not is_out:
                log.print(f"{replica.url} is back.")
            was_out = is_out
            if replica.down or replica.needs_check:
                await self._check(replica, CHECK_SECONDS if replica.down else silence)
            elif replica.deadlines and time.monotonic() - replica.heard_at > silence:
                await self._check(replica, silence)

    async def _check(self, replica: Replica, seconds: float) -> None:
        replica.needs_check, asked_at = False, time.monotonic()
        try:
            await asyncio.wait_for(self._client.check(replica.url), seconds)
        except TimeoutError:
            if replica.heard_at < asked_at:
                replica.down = "it has stopped answering"
                replica.abandon_calls()
        except TransientError as error:
            replica.down = "" if error.status == HTTPStatus.TOO_MANY_REQUESTS else str(error)
        except OcsodError as error:
            replica.down = str(error)
        else:
            replica.passed_check()
