"""A blind reader gets the bare photo and its texts, and its boxes are compared with the masks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from ocsod.core.cache import DiskCache
from ocsod.core.concurrency import gather
from ocsod.core.workspace import Workspace
from ocsod.schemas.agent import in_pixels
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import boxes_iou
from ocsod.schemas.hashing import digest, stable_random
from ocsod.schemas.modes import Mode
from ocsod.schemas.reading import readings_of
from ocsod.schemas.records import Pair, Reading, Scene, Split, Target
from ocsod.schemas.summary import ModelProof
from ocsod.tasks.annotation.pictures import BarePhoto
from ocsod.tasks.annotation.rules import says_name
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model
from ocsod.vlm.view import Picture

MOST_TEXTS = 12
"""A photo with more texts takes several calls, so that each reply fits its limit of tokens."""
MIN_IOU = 0.5
MIN_IOU_UNNAMED = 0.8
"""A coat's box is much like its wearer's, so a reader that uses none of the target's names must be closer."""


class Observer(NamedTuple):
    text_name: str
    """What the text is called, such as "intent". It is empty in free viewing, and so is the text."""
    text: str


class Decoy(NamedTuple):
    """The text of a pair on another photo."""

    observer: Observer
    pair: str
    mode: Mode
    split: Split
    writer: str
    names: tuple[str, ...]
    """The names of the target that it was written for."""
    language: str = "en"
    photo: str = ""
    """The id of that pair's photo."""


class Decoys:
    """Gives each photo a text of another photo, so that a reader gains nothing by elimination.

    A photo keeps its first decoy. Otherwise, adding photos to a build would change the calls of the old ones.
    It gets a new one only if the config has dropped that decoy's mode or language.
    """

    def __init__(self, stored: DiskCache[Decoy], config: BuildConfig, *, remember: bool) -> None:
        self._stored, self._config, self._remember = stored, config, remember
        self._modes = {(name, config.mode(name).text_name) for name in config.mode_weights}
        self._donors: dict[str, Pair] = {}
        self._donor_photos: set[str] = set()
        self._unstored: dict[str, Decoy] = {}

    def add_donors(self, pairs: Iterable[Pair]) -> None:
        self._donors.update((pair.id, pair) for pair in pairs if pair.text)
        self._donor_photos = {pair.photo.id for pair in self._donors.values()}

    def for_photo(self, photo: str) -> Decoy | None:
        key, language = digest("decoy", photo, length=32), self._config.language.code
        decoy = self._unstored.get(key) or self._stored.get(key)
        if decoy and decoy.language == language and (decoy.mode, decoy.observer.text_name) in self._modes:
            return decoy
        others = list(self._donors.values())
        if photo in self._donor_photos:
            others = [pair for pair in others if pair.photo.id != photo]
        if not others:
            return None
        pair = others[int(stable_random(self._config.seed, "decoy", photo) * len(others))]
        names = pair.target.name, *pair.target.synonyms
        decoy = Decoy(
            observer_of(pair), pair.id, pair.mode, pair.split, pair.writer, names, language, pair.photo.id
        )
        (self._stored if self._remember else self._unstored)[key] = decoy
        return decoy


@contextmanager
def open_decoys(config: BuildConfig, *, remember: bool = True) -> Iterator[Decoys]:
    with DiskCache(Workspace(config.workspace).decoys, Decoy) as stored:
        yield Decoys(stored, config, remember=remember)


@dataclass(frozen=True)
class BlindReader:
    model: Model
    decoys: Decoys
    config: BuildConfig
    proof: ModelProof | None = None
    is_trusted: bool = False
    """Whether it reads without a proof, as in a preview. Such a reading must never reach a release."""

    async def read_if_proven(self, sheet: Worksheet, pairs: Sequence[Pair]) -> list[Pair]:
        """Only the pairs that the proof covers get a reading. The verifier then judges all the others."""
        if self.is_trusted:
            return await self.read(sheet, pairs)
        if self.proof is None or not any(map(self.proof.covers, pairs)):
            return list(pairs)
        read = await self.read(sheet, pairs)
        return [each if self.proof.covers(pair) else pair for pair, each in zip(pairs, read, strict=True)]

    async def read(self, sheet: Worksheet, pairs: Sequence[Pair]) -> list[Pair]:
        """Return the pairs with their readings. Those of a call that fails have none."""
        read = {pair.id: pair for pair in pairs}

        async def one_call(asked: Sequence[Pair]) -> None:
            with suppress(ItemError):
                read.update((pair.id, pair) for pair in await self.ask(sheet, asked, BarePhoto(sheet.canvas)))

        calls = ceil(len(pairs) / MOST_TEXTS)
        await gather(one_call(pairs[first::calls]) for first in range(calls))
        return list(read.values())

    async def ask(self, sheet: Worksheet, pairs: Sequence[Pair], picture: Picture) -> list[Pair]:
        """Make one call. Planted errors take this same way, so nothing gives them away."""
        scene, photo = sheet.scene, sheet.scene.photo
        decoy = self.decoys.for_photo(photo.id) if any(pair.text for pair in pairs) else None
        decoys = [decoy.observer] if decoy else []
        observers = sorted(
            {*map(observer_of, pairs), *decoys}, key=lambda each: stable_random(photo.id, each)
        )
        prompt = self.model.prompts.render("read", observers=observers)
        sampling = self.config.writer.read_sampling
        reply = await self.model.ask(prompt, picture, readings_of(len(observers)), sampling)
        readings = {
            observer: Reading(
                tuple(" ".join(each.label.split()) for each in answer.objects),
                tuple(in_pixels(each.box, photo.width, photo.height) for each in answer.objects),
                " ".join(answer.rival.split()),
                answer.fault,
            )
            for observer, answer in zip(observers, reply.readings, strict=True)
        }
        sheet.decoy_readings += [readings[each] for each in decoys]
        return [
            replace(
                pair,
                prompts=(*pair.prompts, prompt.tag),
                reading=(reading := readings[observer_of(pair)]),
                found_blind=leads_to(reading, pair.target, scene),
            )
            for pair in pairs
        ]


def leads_to(reading: Reading, target: Target, scene: Scene) -> bool:
    """Return whether the reader marked the target's instances and nothing else, and had no objection."""
    if reading.rival or reading.fault != "none" or not reading.boxes:
        return False
    # The pieces of a saliency mask are no true count of its objects.
    if target.kind != "saliency" and len(reading.boxes) != len(target.masks):
        return False
    named = any(says_name(label, (target.name, *target.synonyms)) for label in reading.labels)
    own = boxes_iou(reading.boxes, [mask.box for mask in target.masks])
    if own < (MIN_IOU if named else MIN_IOU_UNNAMED):
        return False
    others = (mask for each in scene.targets if each.kind != "saliency" for mask in each.masks)
    rivals = (mask.box for mask in others if mask not in target.masks)
    near = (box for box in rivals if any(map(box.within, reading.boxes)))
    return all(boxes_iou(reading.boxes, [box]) <= own for box in near)


def observer_of(pair: Pair) -> Observer:
    return Observer(pair.spec.text_name, pair.text)
