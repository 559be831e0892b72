"""The HTTP client for an OpenAI-style server, which turns each kind of failure into an error."""

import os
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from http import HTTPStatus
from typing import NoReturn

import aiohttp
import msgspec

from ocsod.core.text import one_line
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion
from ocsod.vlm.parsing import split_thinking
from ocsod.vlm.proxy import proxy_for

MAX_REPLY_BYTES = 4 << 20
"""This is about twenty times the 40,960 tokens that Qwen3-VL-Thinking is meant to write at most."""
_CONNECT_SECONDS = 10
_LONGEST_MESSAGE = 4000


class _ContentPart(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class _ChatChoice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _TokenCounts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _ErrorInBody(msgspec.Struct):
    code: object = None


class _ChatResponse(msgspec.Struct):
    choices: tuple[_ChatChoice] | None = None
    usage: _TokenCounts | None = None
    error: _ErrorInBody | None = None
    """OpenRouter sends status 200 before the model answers, and so must put a later error here."""


class _LlamaDetails(msgspec.Struct):
    n_ctx: object = None
    size: object = None


class _ServedModel(msgspec.Struct):
    id: str
    root: object = None
    max_model_len: object = None
    context_length: object = None
    meta: _LlamaDetails | None = None

    @property
    def origin(self) -> str:
        """Where the weights come from. llama.cpp does not say, but their size tells most models apart."""
        if isinstance(self.root, str):
            return self.root
        return f"weights of {self.meta.size} bytes" if self.meta and self.meta.size else ""

    @property
    def context(self) -> int | None:
        """vLLM, OpenRouter and llama.cpp each have their own name for it."""
        lengths = self.max_model_len, self.context_length, self.meta and self.meta.n_ctx
        return next((length for length in lengths if isinstance(length, int) and length > 0), None)


class _ModelList(msgspec.Struct):
    data: list[_ServedModel]


class TransientError(Exception):
    """The same call may succeed later."""

    def __init__(self, cause: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status = status
        """The HTTP status, or 0 if the server sent none."""
        self.retry_after = retry_after


class UnreachableError(TransientError):
    """The server never saw the call."""


class BadRequestError(ItemError):
    """The server will not take the request as it is written."""

    def __init__(self, detail: str, message: str) -> None:
        super().__init__("refused", detail)
        self.message = message
        """What the server said, at greater length than in `detail`."""


class HttpClient:
    """Raises `TransientError` if a retry may help, `ItemError` for a bad request, and else `OcsodError`."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self.root = ""
        """Where the first server that said so loaded the model from."""
        self._contexts: dict[str, int | None] = {}
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise OcsodError(f"{config.api_key_env} holds a character that no API key has.")
        self._proxies = {url: proxy_for(url) for url in config.endpoints}
        # These go with each request, since aiohttp would show a session's own headers to the proxy too.
        self._headers = {"Content-Type": "application/json"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    @property
    def context(self) -> int | None:
        """The shortest context that a replica has stated."""
        return min(filter(None, self._contexts.values()), default=None)

    async def aclose(self) -> None:
        await self._session.close()

    async def chat(self, url: str, body: bytes) -> Completion:
        try:
            payload = await self._send(url, "chat/completions", body)
            chat = msgspec.json.decode(payload, type=_ChatResponse)
        except (ValueError, RecursionError) as error:
            raise TransientError(f"the reply is not a chat completion: {error}") from None
        if chat.error and isinstance(chat.error.code, int):
            self._raise_for_status(url, "chat/completions", chat.error.code, payload, {})
        if not chat.choices:
            raise TransientError(f"the reply is not a chat completion: {self._shown(payload)[:300]}")
        return _completion(url, chat.choices[0], chat.usage or _TokenCounts())

    async def check(self, url: str) -> None:
        """Check that the server lists the model, with the same root as every earlier check found."""
        if not self._config.listed:
            with suppress(ItemError, OcsodError):  # Any answer shows that the server is up.
                await self._send(url, "models")
            return
        model = await self._listed_model(url)
        self._contexts[url] = model.context
        if root := model.origin:
            root = self._config.same_roots[0] if root in self._config.same_roots else root
            self.root = self.root or root
            if root != self.root:
                raise OcsodError(
                    f"{url} loads {self._config.name} from {root!r}, but this run uses the weights in "
                    f"{self.root!r}. If they are the same weights, list both in the model's same_roots."
                )

    async def _listed_model(self, url: str) -> _ServedModel:
        try:
            payload = await self._send(url, "models")
            listed = msgspec.json.decode(payload, type=_ModelList | list[_ServedModel])
        except (ItemError, ValueError, RecursionError) as error:
            raise OcsodError(
                f"{url}/models is not a list of models ({error}). Give the base URL that ends in /v1, and "
                f"check the key in {self._config.api_key_env}."
            ) from None
        name = self._config.name
        served = {model.id: model for model in (listed if isinstance(listed, list) else listed.data)}
        # Gemini and Ollama list a model under a longer name than the one that people use.
        for spelling in name, f"models/{name}", f"{name}:latest":
            if spelling in served:
                return served[spelling]
        nearest = ", ".join(get_close_matches(name, served, n=5, cutoff=0)) or "no model"
        raise OcsodError(
            f"{url} serves {nearest}, not {name}. Pass --model, or set the name in the config. If the server "
            "takes names that it does not list, set the model's `listed` to false."
        )

    async def _send(self, url: str, path: str, body: bytes | None = None) -> bytearray:
        payload, proxy, is_whole = bytearray(), self._proxies[url], False
        try:
            async with self._session.request(
                "POST" if body else "GET",
                f"{url}/{path}",
                data=body,
                headers=self._headers,
                proxy=proxy.url if proxy else None,
                allow_redirects=False,
            ) as reply:
                while not is_whole and max(reply.content_length or 0, len(payload)) <= MAX_REPLY_BYTES:
                    piece = await reply.content.readany()
                    payload += piece
                    is_whole = not piece
        except aiohttp.ClientHttpProxyError as error:
            raise UnreachableError(f"{proxy} answered with HTTP {error.status}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UnreachableError(f"{error}, through {proxy}" if proxy else str(error)) from None
        except aiohttp.ClientError as error:
            raise TransientError(str(error)) from None
        if reply.status != HTTPStatus.OK:
            self._raise_for_status(url, path, reply.status, payload, reply.headers)
        if not is_whole:
            raise ItemError(
                "oversized_reply", f"{url}: the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB"
            )
        return payload

    def _raise_for_status(
        self, url: str, path: str, status: int, payload: bytearray, headers: Mapping[str, str]
    ) -> NoReturn:
        message, proxy = self._shown(payload), self._proxies[url]
        cause = f"HTTP {status}{f' through {proxy}' if proxy else ''}: {message[:300]}"
        # At a chat, 403 is a provider's moderation of one photo.
        if status == HTTPStatus.UNAUTHORIZED or (status == HTTPStatus.FORBIDDEN and path == "models"):
            raise OcsodError(f"{url} refused the key ({cause}). Set {self._config.api_key_env}.")
        if status == HTTPStatus.PAYMENT_REQUIRED or '"insufficient_quota"' in message:
            raise OcsodError(
                f"The account at {url} has no credit left ({cause}). Every good reply is saved. Add credit, "
                "and run the same command again."
            )
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise OcsodError(f"Cannot reach {url}: {cause}. Put the user and password in the proxy's URL.")
        if status == HTTPStatus.NOT_FOUND:
            advice = " If the server has no list of models, set the model's `listed` to false."
            raise OcsodError(
                f"{url}/{path} gave {cause}. Check the model's name, and that the URL ends in /v1."
                + (advice if path == "models" else "")
            )
        if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500:
            retry_after = headers.get("Retry-After", "")
            raise TransientError(cause, status, float(retry_after) if retry_after.isdecimal() else 0)
        if status == HTTPStatus.FORBIDDEN:
            raise ItemError("refused", f"{url}: {cause}")
        raise BadRequestError(f"{url}: {cause}", message)

    def _shown(self, payload: bytearray) -> str:
        message = payload.decode(errors="replace")
        return one_line((message.replace(self._key, "***") if self._key else message)[:_LONGEST_MESSAGE])


def _completion(url: str, choice: _ChatChoice, usage: _TokenCounts) -> Completion:
    message, ending = choice.message, choice.finish_reason or "stop"
    ending = "stop" if ending == "eos" else ending  # As Together says it.
    content = message.content or ""
    thinking, text = split_thinking(content if isinstance(content, str) else "".join(p.text for p in content))
    thinking = message.reasoning or message.reasoning_content or thinking
    if message.refusal or ending.startswith("content_filter"):
        cause = one_line(message.refusal or "its content filter ended the reply")
        raise ItemError("refused", f"{url}: {cause[:300]}")
    if ending in ("abort", "error"):
        raise TransientError(f"the server gave up on the call ({ending})")
    # The schema lets no model stop before its first character.
    if ending == "stop" and not (text or thinking):
        raise TransientError("the reply has no content")
    # Gemini counts its thinking only in the total.
    prompt_tokens = usage.prompt_tokens or 0
    completion_tokens = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt_tokens)
    return Completion(text, ending, thinking, prompt_tokens, completion_tokens)
