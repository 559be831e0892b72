"""The stand-in's replies. They fit their schemas, and cost so little that a benchmark times ocsod alone.

Every scene is complex, and every target gets three texts. A text holds a hash of its picture, by which the
verifier knows a planted error, and a hash of its target's name, by which the reader finds the boxes.
"""

import hashlib
import json
import random
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pybase64

from ocsod.core.files import read_records
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.records import Scene
from ocsod.tasks.annotation.pictures import MOVED_SCALE

MISSED = 0.15
"""The share of targets of which the reader misses a text. It also mixes up look-alikes."""

_IMAGE_SIDE = ModelConfig.model_fields["image_side"].default
_LABEL = re.compile(rb"The target is: ([^.\\]*)")
_OBSERVER = re.compile(rb"\d+\. The observer'[^\\\"]*")
_TEXT = re.compile(rb"errand(\d+) for subject(\d+)x(\d+) at place(\d+)")
_WORDS = "the scene has light from a window and several things on a surface near the wall behind it".split()  # noqa: SIM905

Boxes = list[list[int]]


class StubModel:
    def __init__(self, scenes: Path | None) -> None:
        self._scenes = scenes
        self._found: dict[bytes, Boxes] = {}

    def reply(self, body: bytes, chance: random.Random) -> tuple[str, object]:
        """Return the kind of call, and the reply."""

        def prose(least: int, most: int) -> str:
            return " ".join(chance.choices(_WORDS, k=chance.randint(least, most)))

        before, _, rest = body.partition(b";base64,")
        picture, _, after = rest.partition(b'"')
        text = before + after
        if not picture:
            return "other", {"name": "", "age": 0}  # Curator's test of structured output.
        if b"You judge what draws" in text:
            scene = {"caption": prose(30, 80), "salient": [], "not_salient": [], "complexity": "high"}
            return "categorize", scene
        if b"You get a photo and numbered" in text:
            jpeg = pybase64.b64decode(picture)
            objects = self._objects.get(self._photo_in(jpeg))
            marked = [self._read(each, objects, jpeg) for each in _OBSERVER.findall(text)]
            if b"search the whole photo" not in text:
                return "read", {"readings": marked}
            anything = [{"label": "the wall", "bbox_2d": [0, 0, 500, 500]}]
            searches = [
                {"nearest": (each["objects"] or anything)[0], "fit": "clear" if each["objects"] else "none"}
                for each in marked
            ]
            return "search", {"searches": searches}
        place = zlib.crc32(picture)
        if b"You check data" in text:
            valid = (b"place%d" % place in each and b", " not in each for each in _OBSERVER.findall(text))
            verdicts = [{"reasoning": prose(15, 50), "verdict": "valid" if ok else "invalid"} for ok in valid]
            return "verify", {"judgements": verdicts}
        name = zlib.crc32(found[1] if (found := _LABEL.search(text)) else b"")
        subject = f"subject{name}x{int(b'all the outlined instances' in text)}"
        texts = (f"I want to finish errand{chance.getrandbits(24)} for {subject}" for _ in range(3))
        drafts = [
            {"text": f"{text} at place{place} by time{chance.getrandbits(24)}", "analysis": prose(10, 30)}
            for text in texts
        ]
        answer = {"object_name": "thing", "synonyms": [], "referring": "the left one", "drafts": drafts}
        return "generate", {"reasoning": prose(20, 80), "answer": answer}

    def _read(self, observer: bytes, objects: dict[int, Boxes] | None, jpeg: bytes) -> dict[str, Any]:
        errand, name, whole, place = _TEXT.search(observer).groups()
        if objects is None:
            boxes = _moved(self._found.get(errand + place, []), jpeg)
        else:
            boxes = objects.get(int(name), [])[: None if int(whole) else 1]
            boxes = self._found[errand + place] = [] if int(place) % 100 < 100 * MISSED else boxes
        marked = [{"label": "the thing", "bbox_2d": box} for box in boxes]
        return {"objects": marked, "rival": "", "fault": "unsafe" if b", " in observer else "none"}

    def _photo_in(self, jpeg: bytes) -> str:
        """A small photo is sent as it is, so its hash is its id. A large one is known by its look."""
        if (id := hashlib.sha256(jpeg).hexdigest()[:16]) in self._objects or not self._thumbnails:
            return id
        seen = _thumbnail(jpeg)
        distance, id = min((cv2.norm(seen, each, cv2.NORM_L1), id) for id, each in self._thumbnails.items())
        return id if distance < 4 * seen.size else ""

    @cached_property
    def _thumbnails(self) -> dict[str, np.ndarray]:
        photos = (scene.photo for scene in read_records(self._scenes, Scene))
        large = (photo for photo in photos if max(photo.width, photo.height) > _IMAGE_SIDE)
        return {photo.id: _thumbnail(Path(photo.path).read_bytes()) for photo in large}

    @cached_property
    def _objects(self) -> dict[str, dict[int, Boxes]]:
        """For each photo, the boxes of each name, on the grid of 1000."""
        objects = {}
        for scene in read_records(self._scenes, Scene):
            size = (scene.photo.width, scene.photo.height) * 2
            objects[scene.photo.id] = {
                zlib.crc32(json.dumps(target.name)[1:-1].encode()): [
                    [1000 * value // length for value, length in zip(mask.box, size, strict=True)]
                    for mask in target.masks
                ]
                for target in scene.targets
            }
        return objects


def _thumbnail(jpeg: bytes) -> np.ndarray:
    grey = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8)
    return cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA)


def _moved(boxes: Boxes, jpeg: bytes) -> Boxes:
    """Return the boxes in the corner of the picture that is not grey."""
    grey = abs(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int) - 128) < 3
    shift = (1 - MOVED_SCALE) * 1000 * np.array([grey[:, 0].all(), grey[0].all()] * 2)
    return [(np.array(box) * MOVED_SCALE + shift).round().astype(int).tolist() for box in boxes]
