"""The HTTP client for an OpenAI-style server, which turns each kind of failure into an error."""

import os
from difflib import get_close_matches
from http import HTTPStatus

import aiohttp
import msgspec

from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.backend import Completion, Request

MAX_REPLY_BYTES = 4 << 20
"""This is about twenty times the 40,960 tokens that Qwen3-VL-Thinking is meant to write at most."""
_CONNECT_SECONDS = 10


class _Message(msgspec.Struct):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _ChatChoice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _TokenCounts(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _ChatResponse(msgspec.Struct):
    choices: tuple[_ChatChoice]
    usage: _TokenCounts | None = None


class _ServedModel(msgspec.Struct):
    id: str
    root: object = None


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


class HttpClient:
    """Raises `TransientError` if a retry may help, `ItemError` for a bad request, and else `OcsodError`."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self.root = ""
        """Where the first server that said so loaded the model from."""
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise OcsodError(f"{config.api_key_env} holds a character that no API key has.")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
        )

    async def aclose(self) -> None:
        await self._session.close()

    def body(self, request: Request) -> bytes:
        sampling = request.sampling.model_dump(exclude_none=True)
        if not sampling["top_k"]:
            del sampling["top_k"]
        reply_format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
        chat = {"model": self._config.name, "messages": request.messages(), "response_format": reply_format}
        return msgspec.json.encode(chat | sampling | {"seed": request.seed})

    async def chat(self, url: str, body: bytes) -> Completion:
        try:
            payload = await self._send("POST", url, "chat/completions", body)
            chat = msgspec.json.decode(payload, type=_ChatResponse)
        except (ValueError, RecursionError) as error:
            raise TransientError(f"the reply is not a chat completion: {error}") from None
        (choice,), usage = chat.choices, chat.usage or _TokenCounts()
        text, ending = choice.message.content or "", choice.finish_reason or "stop"
        thinking = choice.message.reasoning or choice.message.reasoning_content or ""
        if ending in ("abort", "error"):
            raise TransientError(f"the server gave up on the call ({ending})")
        # The schema lets no model stop before its first character.
        if ending == "stop" and not (text or thinking):
            raise TransientError("the reply has no content")
        return Completion(text, ending, thinking, usage.prompt_tokens, usage.completion_tokens)

    async def check(self, url: str) -> None:
        """Check that the server lists the model, with the same root as every earlier check found."""
        try:
            listed = msgspec.json.decode(await self._send("GET", url, "models"), type=_ModelList).data
        except (ItemError, ValueError, RecursionError):
            raise OcsodError(
                f"{url}/models is not a list of models. Give the base URL that ends in /v1."
            ) from None
        name, served = self._config.name, {model.id: model.root for model in listed}
        if name not in served:
            nearest = ", ".join(get_close_matches(name, served, n=5, cutoff=0)) or "no model"
            raise OcsodError(
                f"{url} serves {nearest}, not {name}. Pass --model, or set the name in the config."
            )
        if (root := served[name]) and isinstance(root, str):
            root = self._config.same_roots[0] if root in self._config.same_roots else root
            self.root = self.root or root
            if root != self.root:
                raise OcsodError(
                    f"{url} loads {name} from {root!r}, but this run uses the weights in {self.root!r}. If "
                    "they are the same weights, list both in the model's same_roots."
                )

    async def _send(self, method: str, url: str, path: str, body: bytes | None = None) -> bytearray:
        payload = bytearray()
        try:
            async with self._session.request(
                method, f"{url}/{path}", data=body, allow_redirects=False
            ) as reply:
                while max(reply.content_length or 0, len(payload)) <= MAX_REPLY_BYTES:
                    if not (piece := await reply.content.readany()):
                        self._raise_for_status(url, reply, payload)
                        return payload
                    payload += piece
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UnreachableError(str(error)) from None
        except aiohttp.ClientError as error:
            raise TransientError(str(error)) from None
        self._raise_for_status(url, reply, payload)
        raise ItemError(
            "oversized_reply", f"{url}: the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB"
        )

    def _raise_for_status(self, url: str, reply: aiohttp.ClientResponse, payload: bytearray) -> None:
        if reply.status == HTTPStatus.OK:
            return
        message = payload.decode(errors="replace")
        message = " ".join((message.replace(self._key, "***") if self._key else message).split())
        cause = f"HTTP {reply.status}: {message[:300]}"
        if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise OcsodError(f"{url} refused the key (HTTP {reply.status}). Set {self._config.api_key_env}.")
        if reply.status == HTTPStatus.NOT_FOUND:
            raise OcsodError(
                f"{reply.url} gave {cause}. Check the model's name, and that the URL ends in /v1."
            )
        if reply.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or reply.status >= 500:
            retry_after = reply.headers.get("Retry-After", "")
            raise TransientError(cause, reply.status, float(retry_after) if retry_after.isdecimal() else 0)
        raise ItemError("refused", f"{url}: {cause}")
