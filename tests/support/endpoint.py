"""A scripted OpenAI-style server on loopback, which plays a good writer, reader and verifier.

It sees only what a real model would. The writer spells the outlined boxes into each text, and signs it with a
hash of the picture. The reader marks those boxes on the photo, wherever that lies. The verifier
passes a text only on the picture that it was written for. So both catch planted errors.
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

import cv2
import numpy as np
from aiohttp import web
from PIL import Image

DOMINANT = "elephant"
"""An instance scene is simple if it has this object."""
_KINDS = {
    "incomplete": "list_objects",
    "complexity": "categorize",
    "answer": "generate",
    "judgements": "verify",
    "readings": "read",
    "searches": "search",
}
FRAME = 7
"""The grey pixels around an outlined photo."""
FREE = "The observer views freely."


def word(*parts):
    """A word of letters that is no object's name."""
    return "q" + "".join(chr(97 + byte % 26) for byte in hashlib.sha256(repr(parts).encode()).digest()[:7])


def spelt(boxes):
    """Boxes on the grid of 1000 as one word of letters."""
    return "z" + "".join(f"{value:04}" for box in boxes for value in box).translate(
        str.maketrans("0123456789", "abcdefghij")
    )


def boxes_in(text):
    letters = "".join(re.findall(r"\bz([a-j]+)\b", text))
    digits = letters.translate(str.maketrans("abcdefghij", "0123456789"))
    return np.reshape([int(each) for each in re.findall("....", digits)], (-1, 4)).tolist()


def added_to(text):
    """Whether a text has a clause that the scripted writer would not write."""
    return ", " in text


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

    @cached_property
    def pixels(self):
        return np.asarray(Image.open(io.BytesIO(self.jpeg)), np.int16)

    @cached_property
    def grey(self):
        return abs(self.pixels - 128).max(axis=2) < 12

    @property
    def red(self):
        """The outline on the photo, without the frame and the close-up."""
        pixels = self.pixels
        red = (pixels[..., 0] > 150) & (pixels[..., 0] - pixels[..., 1:].max(axis=2) > 90)
        close_up = min(len(red) - 2 * FRAME, 384) + FRAME
        beside = close_up + 4 < red.shape[1] and self.grey[:, -close_up - 4].mean() > 0.98
        return red[:, :-close_up] if beside else red

    @property
    def outlined(self):
        """The box inside each red line, on the grid of 1000."""
        red = self.red
        lines, _ = cv2.findContours(red.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        size = np.array(red.shape[::-1] * 2) - 2 * FRAME
        corners = [
            (x + 5, y + 5, x + w - 5, y + h - 5)
            for x, y, w, h in map(cv2.boundingRect, lines)
            if min(w, h) > 10
        ]
        return sorted((1000 * (np.array(box) - FRAME) // size).clip(0, 1000).tolist() for box in corners)[:5]

    def placed(self, box):
        """A box of the photo as a box of the picture, which may hold the photo in a corner."""
        rows, columns = (np.flatnonzero(self.grey.mean(axis) < 0.9) for axis in (1, 0))
        start, extent = np.array([columns[0], rows[0]] * 2), np.array([len(columns), len(rows)] * 2)
        return ((1000 * start + np.array(box) * extent) // np.array(self.grey.shape[::-1] * 2)).tolist()

    @property
    def bright(self):
        """The box of the bright rectangle that some test photos have."""
        inside = cv2.morphologyEx(
            (self.pixels.min(axis=2) > 140).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5))
        )
        x, y, width, height = cv2.boundingRect(inside)
        return (
            [(1000 * np.array([x, y, x + width, y + height]) // (inside.shape[::-1] * 2)).tolist()]
            if width
            else []
        )


class Script:
    """Override a method to change one habit. Return a `web.Response` from `reply` to misbehave."""

    async def reply(self, call):
        return getattr(self, call.kind)(call)

    def salient(self, call):
        """The numbers of the dominant objects, or None for a complex scene."""
        if call.listed:
            return [number for number, name in enumerate(call.listed, 1) if name == DOMINANT] or None
        return [0] if ord(call.signature[1]) % 2 else None

    def list_objects(self, call):
        return {"objects": [{"label": "Block", "bbox_2d": box} for box in call.bright], "incomplete": []}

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
        where = spelt(call.outlined)
        return [
            f"{opening} {word(asked, n)} {word(n, asked)} {where} {call.signature}." for n in range(count)
        ]

    def generate(self, call):
        count = call.schema["properties"]["answer"]["anyOf"][0]["properties"]["drafts"]["minItems"]
        answer = {
            "object_name": "block",
            "synonyms": ["brick"],
            "referring": "the bright block",
            "drafts": [{"text": text, "analysis": "Only it will do."} for text in self.texts(call, count)],
        }
        return {"reasoning": "It is real and whole.", "answer": answer}

    def boxes(self, call, text):
        return call.bright if text == FREE else [call.placed(box) for box in boxes_in(text)]

    def reading(self, call, text):
        label = DOMINANT if text == FREE else "the block"
        objects = [{"label": label, "bbox_2d": box} for box in self.boxes(call, text)]
        return {"objects": objects, "rival": "", "fault": "unsafe" if added_to(text) else "none"}

    def read(self, call):
        return {"readings": [self.reading(call, text) for text in call.listed]}

    def search(self, call):
        def one(text):
            found = self.reading(call, text)["objects"]
            nearest = found[0] if found else {"label": "the wall", "bbox_2d": [0, 0, 50, 50]}
            return {"nearest": nearest, "fit": "clear" if found else "none"}

        return {"searches": list(map(one, call.listed))}

    def is_right(self, call, text):
        if text != FREE:
            return call.signature in text and not added_to(text)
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


class FindsNothing(Script):
    """Its reader is unproven, so its verifier judges every pair."""

    def boxes(self, call, text):
        return []


class Always(FindsNothing):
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
