"""The rules that look at a target's mask: its size, and whether another target shows the same object."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace
from pycocotools import mask as rle

from ocsod.schemas.config.sources import FilterConfig
from ocsod.schemas.records import Outcome, Photo, Scene, Target

_KINDS = "saliency", "object", "part"


def sized(photo: Photo, target: Target, config: FilterConfig, *, boxes: bool = False) -> Target | Outcome:
    """Filled `boxes` hold their objects, so they can only show that those are too small."""
    largest = max(mask.area_ratio for mask in target.masks)
    if largest < config.min_area:
        detail = (
            f"Its largest instance covers {largest:.3%} of the photo; filter.min_area is {config.min_area:g}."
        )
        return Outcome.of(target, photo, "rejected", "filter", "too_small", detail)
    if not boxes and (share := target.mask.area_ratio) > config.max_area:
        detail = f"It covers {share:.1%} of the photo; filter.max_area is {config.max_area:g}."
        return Outcome.of(target, photo, "rejected", "filter", "too_large", detail)
    return target


def distinct(scene: Scene, config: FilterConfig) -> Iterator[Target | Outcome]:
    """Of targets that share an object, one stays, and takes the others' names as synonyms."""
    if len(scene.targets) < 2:
        yield from scene.targets
        return

    def precedence(target: Target) -> tuple[int, int, int, int, str]:
        # Origins come finest first, and the longer of two names is mostly the more exact.
        kind, source = _KINDS.index(target.kind), scene.origins.index(target.origin)
        return kind, -len(target.masks), source, -len(target.name), target.name

    targets = sorted(scene.targets, key=precedence)
    overlaps = _overlaps(targets)
    kept: dict[int, Target] = {}
    for index, target in enumerate(targets):
        for place, other in kept.items():
            if (overlap := overlaps[place][index]) and _same_object(target, other, overlap, config):
                detail = f"It shows the same object as '{other.name or other.kind}' (IoU {overlap:.2f})."
                yield Outcome.of(target, scene.photo, "rejected", "filter", "duplicate", detail)
                if target.kind == "object":
                    words = dict.fromkeys((*other.synonyms, target.name, *target.synonyms))
                    kept[place] = replace(other, synonyms=tuple(word for word in words if word != other.name))
                break
        else:
            kept[index] = target
    yield from kept.values()


def _overlaps(targets: Sequence[Target]) -> list[list[float]]:
    """For each two targets, the best IoU of an instance of one with an instance of the other."""
    masks = [mask.as_rle for target in targets for mask in target.masks]
    starts = np.cumsum([0, *(len(target.masks) for target in targets[:-1])])
    ious = rle.iou(masks, masks, [False] * len(masks))
    best: list[list[float]] = np.maximum.reduceat(np.maximum.reduceat(ious, starts), starts, axis=1).tolist()
    return best


def _same_object(one: Target, other: Target, overlap: float, config: FilterConfig) -> bool:
    """Two sources trace one object differently, so half the overlap will do where their words agree."""
    if overlap >= config.same_object_iou or one.name == other.name:
        return True
    two_tracings = one.kind == other.kind == "object" and one.origin != other.origin
    return two_tracings and overlap >= config.same_object_iou / 2 and bool(_nouns(one) & _nouns(other))


def _nouns(target: Target) -> set[str]:
    return {name.rpartition(" ")[2] for name in (target.name, *target.synonyms)}
