"""Pairs that are known to be wrong, made from a build's own text."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import cv2
import numpy as np
from msgspec.structs import replace

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Annotation, Pair, Scene, Target

_VAGUE: dict[Mode, tuple[str, ...]] = {
    "preference": (
        "A curious adult who enjoys noticing everyday things",
        "A keen photographer who is drawn to whatever has an interesting shape or colour",
        "A student who likes to take in the details of any new place",
        "A retired traveller who appreciates things with a story behind them",
    ),
    "intent": (
        "I want to find something interesting to take a picture of",
        "I need to pick out one thing here to describe to a friend",
        "I want to have a closer look at something nearby",
        "I would like to check that everything here is in good condition",
    ),
}


@dataclass(frozen=True)
class Plant:
    """One call to the verifier, in which the pair at `position` is wrong.

    A call holds one plant that counts, so that catches are independent and their interval is honest.
    """

    kind: Literal["wrong_object", "stand_in", "ambiguous"]
    scene: Scene
    pairs: Sequence[Pair]
    position: int


_Recipe = Callable[[Scene, list[Pair], list[list[Pair]], int], Plant | None]


def plant(annotations: Callable[[], Iterable[Annotation]], config: BuildConfig) -> list[Plant]:
    """Drawn by a stable hash of each target, so a larger build keeps most of a smaller one's plants."""

    def drawn(recipe: _Recipe, count: int) -> list[Plant]:
        best: list[tuple[float, str, Plant]] = []
        for scene, pairs, everyone in _targets(annotations()) if count > 0 else ():
            key = pairs[0].target.id
            rank = stable_random(config.seed, recipe.__name__, key)
            if len(best) == count and rank < best[0][0]:
                continue
            if made := recipe(scene, pairs, everyone, int(stable_random(config.seed, "plant", key) * 2**32)):
                (heapq.heappushpop if len(best) == count else heapq.heappush)(best, (rank, key, made))
        return [made for *_, made in sorted(best)]

    proof = config.proof
    wrong = drawn(_wrong_object, proof.wrong_object_plants)
    # Stand-ins are easier to catch, so they only make up the least number that proves anything.
    stand_ins = drawn(_stand_in, min(proof.min_plants, proof.wrong_object_plants) - len(wrong))
    return wrong + stand_ins + drawn(_ambiguous, proof.ambiguous_plants)


def _targets(annotations: Iterable[Annotation]) -> Iterator[tuple[Scene, list[Pair], list[list[Pair]]]]:
    for annotation in annotations:
        everyone = [list(pairs) for _, pairs in groupby(annotation.pairs, key=lambda pair: pair.target.id)]
        for pairs in everyone:
            yield annotation.scene, pairs, everyone


def _wrong_object(scene: Scene, pairs: list[Pair], everyone: list[list[Pair]], pick: int) -> Plant | None:
    """This target's instruction on another object, among that object's own good pairs if it has any."""
    donor = pairs[pick % len(pairs)]
    others = [target for target in scene.targets if _unrelated(donor.target, target)]
    hosts = [own for own in everyone if own[0].target in others and own[0].mode == donor.mode]
    if hosts:
        return _among("wrong_object", scene, hosts[pick % len(hosts)], donor.text, pick)
    if others:
        return _moved("wrong_object", scene, pairs, others[pick % len(others)], pick)
    return None


def _stand_in(scene: Scene, pairs: list[Pair], everyone: list[list[Pair]], pick: int) -> Plant | None:
    """A photo with one mask has no other object, so the outline goes onto its background."""
    target = pairs[0].target
    if len(scene.targets) > 1 or (mask := _on_background(target.mask)) is None:
        return None
    return _moved("stand_in", scene, pairs, replace(target, mask=mask), pick)


def _ambiguous(scene: Scene, pairs: list[Pair], everyone: list[list[Pair]], pick: int) -> Plant | None:
    """One of several like instances outlined alone, or else text that fits anything."""
    target, mode = pairs[0].target, pairs[0].mode
    if mode == "free_viewing":
        return None
    if target.instances:
        *_, rival, largest = sorted(target.instances, key=lambda mask: mask.area)
        if 2 * rival.area >= largest.area:
            return _moved("ambiguous", scene, pairs, replace(target, mask=largest), pick)
    return _among("ambiguous", scene, pairs, _VAGUE[mode][pick // 7 % len(_VAGUE[mode])], pick)


def _among(
    kind: Literal["wrong_object", "ambiguous"], scene: Scene, pairs: list[Pair], text: str, pick: int
) -> Plant:
    position = pick % len(pairs)
    mixed = [replace(pair, text=text) if index == position else pair for index, pair in enumerate(pairs)]
    return Plant(kind, scene, mixed, position)


def _moved(
    kind: Literal["wrong_object", "stand_in", "ambiguous"],
    scene: Scene,
    pairs: list[Pair],
    target: Target,
    pick: int,
) -> Plant:
    return Plant(kind, scene, [replace(pair, target=target) for pair in pairs], pick % len(pairs))


def _unrelated(one: Target, other: Target) -> bool:
    """Whether an instruction for one is surely wrong for the other: neither a part, a twin nor a namesake."""
    if other.kind == "saliency" or {one.name, *one.synonyms} & {other.name, *other.synonyms}:
        return False
    return one.mask.shared_area(other.mask) < 0.1 * min(one.mask.area, other.mask.area)


def _on_background(mask: Mask) -> Mask | None:
    """The same shape, shrunk into the largest square that the object leaves free."""
    bitmap, box = mask.bitmap(), mask.box
    room = cv2.distanceTransform(np.pad(~bitmap, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    _, radius, _, (x, y) = cv2.minMaxLoc(room)
    if radius < max(4, 0.06 * max(bitmap.shape)):
        return None
    scale = min(1, 2 * (radius - 2) / max(box.width, box.height))
    width, height = max(1, int(box.width * scale)), max(1, int(box.height * scale))
    shape = bitmap[box.y0 : box.y1, box.x0 : box.x1].astype(np.uint8) * np.uint8(255)
    moved = np.zeros_like(bitmap)
    top, left = y - height // 2, x - width // 2
    moved[top : top + height, left : left + width] = (
        cv2.resize(shape, (width, height), interpolation=cv2.INTER_AREA) > 0
    )
    return Mask.from_bitmap(moved)
