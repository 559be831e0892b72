"""A stand-in for vLLM on loopback, whose replies fit their schemas and depend on the request alone.

Every scene is complex, every target gets three texts, and the verifier catches every plant on another object.
"""

import asyncio
import json
import math
import random
import re
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from urllib.request import urlopen

import aiohttp
from aiohttp import web

MODEL = "stub"
TAIL = 0.6
"""The sigma of a log-normal factor on each latency: one call in a hundred takes four times the median."""


@dataclass(frozen=True)
class Stub:
    url: str

    def take_counts(self) -> dict[str, float]:
        """Since the last time: the calls of each kind, and the share of slots that were `busy`."""
        with urlopen(f"{self.url}/counts") as reply:
            return json.load(reply)


@contextmanager
def stub_endpoint(slots: int | None = None, token_seconds: float = 0, relay: str = "") -> Iterator[Stub]:
    """Without `slots` it answers at once. With them, a call waits for one and holds it for each token.

    The real server at `relay` reads each request first, and writes one token, which is dropped.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        server = get_context("spawn").Process(target=_serve, args=(listener, slots, token_seconds, relay))
        server.start()
        try:
            stub = Stub(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
            stub.take_counts()
            yield stub
        finally:
            server.kill()


_LABEL = re.compile(rb"(?:target is|labelled|instance of): ([^.\\]*)")
_OBSERVER = re.compile(rb"\\n\d+\. The observer[^\\\"]*")
_SUBJECT = re.compile(rb"subject(\d+)")
_WORDS = "the scene has light from a window and several things on a surface near the wall behind it".split()  # noqa: SIM905


def _reply(text: bytes, chance: random.Random) -> tuple[str, object]:
    def prose(least: int, most: int) -> str:
        return " ".join(chance.choices(_WORDS, k=chance.randint(least, most)))

    # A text holds a hash of its target's name, by which the verifier knows one that was moved.
    label = zlib.crc32(found[1] if (found := _LABEL.search(text)) else b"thing")
    if b"You judge what draws" in text:
        return "categorize", {
            "caption": prose(30, 80),
            "salient": [],
            "not_salient": [],
            "complexity": "high",
        }
    if b"You check data" in text:
        subjects = (_SUBJECT.search(observer) for observer in _OBSERVER.findall(text))
        valid = [found and int(found[1]) == label for found in subjects]
        verdicts = [{"reasoning": prose(15, 50), "verdict": "valid" if ok else "invalid"} for ok in valid]
        return "verify", {"judgements": verdicts}
    if b"image_url" not in text:
        return "other", {"name": "", "age": 0}  # Curator's test of structured output.
    texts = (f"I want to finish errand{chance.getrandbits(24)} for subject{label}" for _ in range(3))
    drafts = [
        {"text": f"{text} by time{chance.getrandbits(24)}", "analysis": prose(10, 30)} for text in texts
    ]
    answer = {"object_name": "thing", "synonyms": [], "referring": "the left one", "drafts": drafts}
    return "generate", {"reasoning": prose(20, 80), "answer": answer}


def _serve(listener: socket.socket, slots: int | None, token_seconds: float, relay: str) -> None:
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
        start = body.find(b";base64,")
        kind, reply = _reply(body[:start] + body[body.find(b'"', start) :], chance)
        content = json.dumps(reply)
        tokens = len(content) // 4
        if slots:
            seconds = tokens * token_seconds * math.exp(chance.gauss(0, TAIL))
            async with free:
                await asyncio.sleep(seconds)
            counts["held"] = counts.get("held", 0) + seconds
        counts[kind] = counts.get(kind, 0) + 1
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
