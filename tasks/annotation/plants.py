"""Planted errors: good pairs of a build that are made wrong on purpose, to test the reader and the verifier.

A check must need the picture. So most planted errors keep every word of their pair, and change only its mask.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ProofConfig
from ocsod.schemas.config.observers import LanguageConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Annotation, Pair, Scene, Target
from ocsod.schemas.summary import TEXT_PLANTS, PlantKind
from ocsod.tasks.annotation.targets import by_target, look_alikes
from ocsod.tasks.intake import evenly

_FEW = 5
"""A source that gives fewer wrong objects than this also gets outlines on its background."""
_KEPT_BY_A_CUT = 0.35
"""The share of a mask's longer side that is left when it is cut short."""


@dataclass(frozen=True)
class Plant:
    """The pairs of one call, of which the one at `position` is wrong.

    A photo gives one planted error of a kind, so that catches are independent and their interval is honest.
    """

    kind: PlantKind
    scene: Scene
    pairs: Sequence[Pair]
    position: int

    @property
    def source(self) -> str:
        return self.pairs[0].target.origin.source


def plant_counts(config: ProofConfig) -> dict[PlantKind, int]:
    """Return how many of each kind to plant for both the reader and the verifier."""
    return {
        "wrong_object": config.wrong_object_plants,
        "look_alike": config.ambiguous_plants,
        "damaged": config.damaged_plants,
        **dict.fromkeys(TEXT_PLANTS, config.text_plants),
    }


class Planter:
    """Plants errors in the pairs that `usable` accepts."""

    def __init__(
        self,
        annotations: Sequence[Annotation],
        usable: Callable[[Pair], object],
        config: BuildConfig,
    ) -> None:
        self._annotations, self._usable = annotations, usable
        self._seed, self._language = config.seed, config.language

    def plant(self, counts: Mapping[PlantKind, int]) -> list[Plant]:
        return [plant for kind, count in counts.items() for plant in self._sample(kind, count)]

    def on_background(self, plants: Sequence[Plant], count: int) -> list[Plant]:
        """Return stand-ins for the sources whose photos seldom have a second object, such as DUTS."""
        wrong = [plant.source for plant in plants if plant.kind == "wrong_object"]
        enough = {source for source in wrong if wrong.count(source) >= min(_FEW, count)}
        return self._sample("background", count, enough)

    def _sample(self, kind: PlantKind, count: int, skipped: set[str] | None = None) -> list[Plant]:
        """Photos are ranked by a stable hash, so a larger build keeps most of a smaller one's plants."""
        best: defaultdict[str, list[tuple[float, str, Plant]]] = defaultdict(list)
        for annotation in self._annotations if count else ():
            scene = annotation.scene
            rank = stable_random(self._seed, kind, scene.photo.id)
            targets = by_target(filter(self._usable, annotation.pairs))
            planted = set(skipped or ())
            for pairs in sorted(targets, key=lambda pairs: stable_random(rank, pairs[0].target.id)):
                source = pairs[0].target.origin.source
                heap = best[source]
                if source in planted or (len(heap) == count and rank < heap[0][0]):
                    continue
                if plant := _planted(kind, scene, pairs, int(rank * 2**52) % 2**31, self._language):
                    planted.add(source)
                    add = heapq.heappushpop if len(heap) == count else heapq.heappush
                    add(heap, (rank, scene.photo.id, plant))
        ranked = [[plant for *_, plant in sorted(heap, reverse=True)] for _, heap in sorted(best.items())]
        return evenly(ranked, count)


def _planted(
    kind: PlantKind, scene: Scene, pairs: Sequence[Pair], choice: int, language: LanguageConfig
) -> Plant | None:
    position, target = choice % len(pairs), pairs[0].target
    choice //= len(pairs)
    if kind == "moved_photo":
        return Plant(kind, scene, pairs, position)
    if kind in TEXT_PLANTS:
        good, endings = pairs[position], language.endings(kind)
        name = (*target.local_names, target.name)[0]
        wrong = replace(good, text=good.text + endings[choice % len(endings)].replace("{}", name))
        return (
            Plant(kind, scene, [wrong if pair is good else pair for pair in pairs], position)
            if good.text
            else None
        )
    if not (masks := _WRONG_MASKS[kind](scene, target)):
        return None
    moved = replace(target, mask=masks[choice % len(masks)], instances=())
    return Plant(kind, scene, [replace(pair, target=moved) for pair in pairs], position)


def _other_objects(scene: Scene, target: Target) -> list[Mask]:
    """Return masks that are surely wrong for the target's texts: no part, twin or namesake of it."""
    names = {target.name, *target.synonyms}
    return [
        other.mask
        for other in scene.targets
        if other.kind != "saliency"
        and not names & {other.name, *other.synonyms}
        and _apart(target.mask, other.mask)
    ]


def _wrong_instances(scene: Scene, target: Target) -> list[Mask]:
    """Return the look-alikes of one instance, or single instances that are far from the whole of a kind."""
    if target.instances and target.kind != "saliency":
        return [mask for mask in target.instances if mask.area < 0.5 * target.mask.area]
    return [mask for mask in look_alikes(scene, target) if _apart(target.mask, mask)]


def _damaged(_: Scene, target: Target) -> list[Mask]:
    """Return the mask cut short, and the mask with a copy beside it if the photo has room for one."""
    bitmap, (x0, y0, x1, y1) = target.mask.bitmap(), target.mask.box
    height, width = bitmap.shape
    cut = bitmap.copy()
    if x1 - x0 > y1 - y0:
        cut[:, x0 + round(_KEPT_BY_A_CUT * (x1 - x0)) :] = False
    else:
        cut[y0 + round(_KEPT_BY_A_CUT * (y1 - y0)) :] = False
    damaged = [cut] if cut.any() else []
    across = (x1 - x0) * (1 if width - x1 > x0 else -1)
    down = (y1 - y0) // 2 * (1 if height - y1 > y0 else -1)
    if 0 <= x0 + across <= width - (x1 - x0) and 0 <= y0 + down <= height - (y1 - y0):
        damaged.append(bitmap | np.roll(bitmap, (down, across), axis=(0, 1)))
    return [Mask.from_bitmap(each) for each in damaged]


def _on_background(_: Scene, target: Target) -> list[Mask]:
    """Return the same shape, shrunk into the largest square that the object leaves free."""
    bitmap, box = target.mask.bitmap(), target.mask.box
    room = cv2.distanceTransform(np.pad(~bitmap, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    _min, radius, _at, (x, y) = cv2.minMaxLoc(room)
    if radius < max(4, 0.06 * max(bitmap.shape)):
        return []
    scale = min(1, 2 * (radius - 2) / max(box.width, box.height))
    width, height = max(1, int(box.width * scale)), max(1, int(box.height * scale))
    shape = bitmap[box.y0 : box.y1, box.x0 : box.x1].astype(np.uint8) * np.uint8(255)
    moved = np.zeros_like(bitmap)
    top, left = y - height // 2, x - width // 2
    moved[top : top + height, left : left + width] = (
        cv2.resize(shape, (width, height), interpolation=cv2.INTER_AREA) > 0
    )
    return [Mask.from_bitmap(moved)]


def _apart(one: Mask, other: Mask) -> bool:
    return one.shared_area(other) < 0.1 * min(one.area, other.area)


_WRONG_MASKS: dict[PlantKind, Callable[[Scene, Target], list[Mask]]] = {
    "wrong_object": _other_objects,
    "background": _on_background,
    "look_alike": _wrong_instances,
    "damaged": _damaged,
}
