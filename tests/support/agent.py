"""A scripted model that knows the true boxes, and a segmenter that costs nothing."""

import json
import re
import threading
import weakref

import pytest

from ocsod.agent import masking
from ocsod.schemas.geometry import Mask
from ocsod.segment.boxes import filled
from tests.support.endpoint import Script

WRONG = [0, 0, 150, 150]


def bbox(box, size):
    """Worked out apart from the product's own conversion."""
    return [round(1000 * value / size[index % 2]) for index, value in enumerate(box)]


def objects(*boxes, label="the block"):
    return [{"label": label, "bbox_2d": list(box)} for box in boxes]


def write_finetuned(folder, **keys):
    """A folder with no weights, whose record is that of version 1."""
    record = {"format": 1, "model": "base", "prompt_set": "compact", "templates": "0", "image_side": 96}
    record |= {"segmenter": None, "release": "0", "processes": 1, "finetune": {}, "finished": True}
    folder.mkdir()
    (folder / "ocsod-agent.json").write_text(json.dumps(record | keys))
    return folder


def is_reflection(call):
    return "answer" in call.schema["properties"]


class Oracle(Script):
    """`truths` maps words of an instruction to boxes on the grid. If `errs`, its first box is WRONG."""

    def __init__(self, truths, errs=False):
        self.truths, self.errs = truths, errs

    async def reply(self, call):
        boxes = next(boxes for words, boxes in self.truths.items() if words in call.question)
        return self.reflect(call, boxes) if is_reflection(call) else self.predict(call, boxes)

    def predict(self, call, boxes):
        return {"reasoning": "It helps.", "objects": objects(*([WRONG] if self.errs else boxes))}

    def reflect(self, call, boxes):
        shown = [[*map(int, box)] for box in re.findall(r"\[(\d+), (\d+), (\d+), (\d+)\]", call.question)]
        if shown == boxes:
            return {"reasoning": "It fits.", "answer": "finish"}
        return {"reasoning": "It is elsewhere.", "answer": objects(*boxes)}


class Replies(Script):
    """Gives these replies in turn, and then the last one again and again."""

    def __init__(self, *replies):
        self.replies = list(replies)

    async def reply(self, call):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply() if callable(reply) else reply


class BoxFiller:
    """Stands in for SAM 2: a box's mask is the box. It counts its work."""

    def __init__(self):
        self.loads = self.encodings = self.boxes = self.most_alive = 0
        self._alive, self._lock = weakref.WeakSet(), threading.Lock()

    def load(self):
        self.loads += 1
        return self

    def encode(self, pixels):
        assert threading.current_thread() is not threading.main_thread()
        encoding = _Encoding(pixels.shape)
        with self._lock:
            self._alive.add(encoding)
            self.encodings += 1
            self.most_alive = max(self.most_alive, len(self._alive))
        return encoding

    def masks(self, encoding, boxes):
        with self._lock:
            self.boxes += len(boxes)
        return [Mask.from_bitmap(filled([box], encoding.shape)) for box in boxes]


@pytest.fixture
def segmenter(monkeypatch):
    filler = BoxFiller()
    monkeypatch.setattr(masking.Masker, "_load", lambda self: filler.load())
    monkeypatch.setattr(masking, "find_checkpoint", lambda name: None)
    monkeypatch.setattr(masking, "require_extra", lambda *extra: None)
    return filler


class _Encoding:
    def __init__(self, shape):
        self.shape = shape
