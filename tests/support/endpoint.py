"""A scripted OpenAI-style server on loopback, which plays a good writer and a good verifier.

It sees only what a real model would. As the writer it signs each text with a hash of the outlined picture,
and as the verifier it passes a text only on the picture that it was written for. So it catches plants.
"""

import asyncio
import base64
import hashlib
import io
import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from aiohttp import web
from PIL import Image

DOMINANT = "elephant"
"""An instance scene is simple if it has this object."""
_KINDS = {"complexity": "categorize", "answer": "generate", "judgements": "verify", "numbers": "locate"}


def word(*parts):
    """A word of letters that is no object's name."""
    return "q" + "".join(chr(97 + byte % 26) for byte in hashlib.sha256(repr(parts).encode()).digest()[:7])


@dataclass
class Call:
    body: dict
    authorization: str | None
    at: float = field(default_factory=time.time)

    @property
    def schema(self):
        return self.body["response_format"]["json_schema"]["schema"]

    @property
    def kind(self):
        return next(kind for key, kind in _KINDS.items() if key in self.schema["properties"])

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def question(self):
        return self.body["messages"][1]["content"][1]["text"]

    @cached_property
    def jpeg(self):
        return base64.b64decode(self.body["messages"][1]["content"][0]["image_url"]["url"].partition(",")[2])

    @cached_property
    def signature(self):
        return word(hashlib.sha256(self.jpeg).digest())

    @property
    def identity(self):
        return self.body["model"], self.instructions, self.question, self.signature

    @property
    def listed(self):
        """The numbered lines of the question: candidates, or the texts to verify."""
        return re.findall(r"^\d+\. (?:The observer's \w+: )?(.*)$", self.question, re.MULTILINE)

    @property
    def red(self):
        pixels = np.asarray(Image.open(io.BytesIO(self.jpeg)), int)
        return (pixels[..., 0] > 170) & (pixels[..., 0] - pixels[..., 1:].max(axis=2) > 130)


class Script:
    """Override a method to change one habit. Return a `web.Response` from `reply` to misbehave."""

    async def reply(self, call):
        return getattr(self, call.kind)(call)

    def salient(self, call):
        """The numbers of the dominant objects, or None for a complex scene."""
        if call.listed:
            return [number for number, name in enumerate(call.listed, 1) if name == DOMINANT] or None
        return [0] if ord(call.signature[1]) % 2 else None

    def categorize(self, call):
        salient = self.salient(call)
        return {
            "caption": "A test scene.",
            "salient": [{"name": DOMINANT, "reason": "It is bright.", "number": n} for n in salient or []],
            "not_salient": [],
            "complexity": "high" if salient is None else "low",
        }

    def texts(self, call, count):
        opening = "I want to" if count == 3 else "A visitor who likes"
        asked = call.signature, call.instructions, call.question
        return [f"{opening} {word(asked, n)} {word(n, asked)} {call.signature}." for n in range(count)]

    def generate(self, call):
        count = call.schema["properties"]["answer"]["anyOf"][0]["properties"]["drafts"]["minItems"]
        answer = {
            "object_name": "block",
            "synonyms": ["brick"],
            "referring": "the bright block",
            "drafts": [{"text": text, "analysis": "Only it will do."} for text in self.texts(call, count)],
        }
        return {"reasoning": "It is real and whole.", "answer": answer}

    def is_right(self, call, text):
        if text != "The observer views freely.":
            return call.signature in text
        red = call.red
        rows, columns = np.nonzero(red)
        if DOMINANT not in call.question or not len(rows):
            return False
        return rows.min() < red.shape[0] / 2 < rows.max() and columns.min() < red.shape[1] / 2 < columns.max()

    def verdict(self, call, text):
        return "valid" if self.is_right(call, text) else "invalid"

    def verify(self, call):
        verdicts = [self.verdict(call, text) for text in call.listed]
        return {"judgements": [{"reasoning": f"It looks {each}.", "verdict": each} for each in verdicts]}

    def locate(self, call):
        return {"reasoning": "The largest.", "numbers": [1]}


class Always(Script):
    def __init__(self, verdict):
        self.verdict = lambda call, text: verdict


def chat(text, finish_reason="stop"):
    choice = {"message": {"content": text}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})


def _bound(port):
    """Refuses connections until it listens, as vLLM's does while the model loads."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    return listener


class Endpoint:
    """`with Endpoint() as server:` gives `server.url`, and `server.calls` fills as it is asked."""

    def __init__(self, script=None, models=("scripted",), key=None):
        self.script, self.models, self.key = script or Script(), models, key
        self.calls = []
        self._listener = _bound(0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"

    def __enter__(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes([web.get("/v1/models", self._models), web.post("/v1/chat/completions", self._chat)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.SockSite(self._runner, self._listener, backlog=1024).start())
        return self

    def __exit__(self, *error):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def down(self):
        """Drops its calls, and is back at the same address after the block."""
        port = self._listener.getsockname()[1]
        self.__exit__()
        self._listener = _bound(port)
        try:
            yield
        finally:
            self.__enter__()

    @contextmanager
    def frozen(self):
        """Like a stopped process: connections are taken, and nothing is answered."""
        thawed = threading.Event()
        self._loop.call_soon_threadsafe(thawed.wait)
        try:
            yield
        finally:
            thawed.set()

    def take(self):
        """The calls since the last `take`."""
        calls, self.calls = self.calls, []
        return calls

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _admit(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            raise web.HTTPUnauthorized

    async def _models(self, request):
        self._admit(request)
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _chat(self, request):
        self._admit(request)
        call = Call(await request.json(), request.headers.get("Authorization"))
        if call.body["model"] not in self.models:
            raise web.HTTPNotFound
        self.calls.append(call)
        reply = await self.script.reply(call)
        return reply if isinstance(reply, web.StreamResponse) else chat(json.dumps(reply))
