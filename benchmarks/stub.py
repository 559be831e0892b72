"""A stand-in for vLLM on loopback, which serves the replies of `benchmarks.replies`."""

import asyncio
import json
import math
import random
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from urllib.request import urlopen

import aiohttp
from aiohttp import web

from benchmarks.replies import StubModel

MODEL = "stub"
THINKING_TOKENS = 1500
"""The length of each of the verifier's replies."""
TAIL = 0.6
"""The sigma of a log-normal factor on each latency: one call in a hundred takes four times the median."""


@dataclass(frozen=True)
class Stub:
    url: str

    def take_counts(self) -> dict[str, float]:
        """Since the last time: the calls of each kind, their `tokens`, and the share of `busy` slots."""
        with urlopen(f"{self.url}/counts") as reply:
            return json.load(reply)


@contextmanager
def stub_endpoint(
    scenes: Path | None = None, slots: int | None = None, token_seconds: float = 0, relay: str = ""
) -> Iterator[Stub]:
    """Without `slots` it answers at once. With them, a call waits for one and holds it for each token.

    Its blind reader looks the answers up in a workspace's `scenes`.
    The real server at `relay` reads each request first, and writes one token, which is dropped.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        arguments = listener, StubModel(scenes), slots, token_seconds, relay
        server = get_context("spawn").Process(target=_serve, args=arguments)
        server.start()
        try:
            stub = Stub(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
            stub.take_counts()
            yield stub
        finally:
            server.kill()


def _serve(
    listener: socket.socket, model: StubModel, slots: int | None, token_seconds: float, relay: str
) -> None:
    free = asyncio.Semaphore(slots or 1)
    counts: dict[str, float] = {}

    async def chat(request: web.Request) -> web.Response:
        counts.setdefault("first", time.monotonic())
        body = await request.read()
        if relay:
            asked = json.loads(body) | {"max_tokens": 1, "response_format": None, "seed": None}
            async with aiohttp.request("POST", f"{relay}/chat/completions", json=asked) as relayed:
                relayed.raise_for_status()
        chance = random.Random(zlib.crc32(body))
        kind, reply = model.reply(body, chance)
        content = json.dumps(reply)
        tokens = THINKING_TOKENS if kind == "verify" else len(content) // 4
        if slots:
            seconds = tokens * token_seconds * math.exp(chance.gauss(0, TAIL))
            async with free:
                await asyncio.sleep(seconds)
            counts["held"] = counts.get("held", 0) + seconds
        counts[kind] = counts.get(kind, 0) + 1
        counts["tokens"] = counts.get("tokens", 0) + tokens
        counts["last"] = time.monotonic()
        usage = {"prompt_tokens": 700, "completion_tokens": tokens, "total_tokens": 700 + tokens}
        choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        return web.json_response({"model": MODEL, "choices": [choice], "usage": usage})

    async def models(_: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": MODEL}]})

    async def take_counts(_: web.Request) -> web.Response:
        taken = counts.copy()
        counts.clear()
        if slots and "held" in taken:
            taken["busy"] = taken["held"] / slots / (taken["last"] - taken["first"])
        return web.json_response(taken)

    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/v1/chat/completions", chat)
    app.router.add_get("/v1/models", models)
    app.router.add_get("/v1/counts", take_counts)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)
