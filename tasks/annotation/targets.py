"""The mask is what the text points at: a whole kind, one instance among look-alikes, or what is salient."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest, stable_random
from ocsod.schemas.modes import MODES, ModeSpec
from ocsod.schemas.records import Pair, Scene, Target
from ocsod.segment.boxes import boxes_from_mask

NOTICEABLE = 1 / 8
"""An instance with less than this share of the largest one's area is easily overlooked beside it."""


def targets_to_write(scene: Scene, config: BuildConfig) -> list[Target]:
    """Return the targets that texts could be written for, in the order in which the budget takes them."""
    return [each for target in scene.targets if mode_of(target, config) for each in _choices(target, config)]


def mode_of(target: Target, config: BuildConfig) -> ModeSpec | None:
    """Sample a mode with a text by the config's weights. Return None if no such mode takes the target.

    Each mode in turn takes its share from those before it. So a new mode moves no target between the others,
    and their stored replies still count.
    """
    chosen, total, weights = None, 0.0, config.mode_weights
    for name in sorted(weights, key=lambda name: (name not in MODES, name)):
        mode = config.mode(name)
        if mode.text_name and (target.kind != "part" or mode.suits_parts):
            # Of two built-in modes, only the second one's number decides anything, so they can share it.
            number = stable_random(config.seed, "mode", target.id, *([] if name in MODES else [name]))
            before, total = total, total + weights[name]
            chosen = mode if number * total >= before else chosen
    return chosen


def salient_union(targets: Sequence[Target]) -> Target:
    """Return the one target of free viewing. It leaves out the instances that a viewer would overlook."""
    parts = [_with_instances(target, _noticeable(target)) for target in targets]
    if len(parts) == 1:
        return parts[0]
    least_sure = min(parts, key=lambda target: (not target.model_made, target.mask_confidence or 0))
    return Target(
        id=digest(tuple(sorted(target.id for target in parts))),
        kind="object",
        name=" and ".join(target.name for target in parts),
        mask=Mask.union(target.mask for target in parts),
        origin=parts[0].origin,
        annotation_ids=tuple(each for target in parts for each in target.annotation_ids),
        instances=tuple(mask for target in parts for mask in target.masks),
        mask_origin=least_sure.mask_origin,
        mask_confidence=least_sure.mask_confidence,
        members=tuple(sorted(target.id for target in targets)),
        look_alikes=sum(target.look_alikes for target in parts),
    )


def in_pieces(saliency: Target) -> Target:
    """A saliency mask does not tell its objects apart, so each separate piece counts as an instance."""
    mask = saliency.mask
    boxes = boxes_from_mask(bitmap := mask.bitmap())
    if len(boxes) < 2:
        return saliency
    pieces = (bitmap & Mask.from_boxes([box], mask.width, mask.height).bitmap() for box in boxes)
    return replace(saliency, instances=tuple(map(Mask.from_bitmap, pieces)))


def look_alikes(scene: Scene, target: Target) -> list[Mask]:
    """Return the instances of the target's kind that lie outside it."""
    kinds = (each for each in scene.targets if each.id in target.members)
    return [mask for kind in kinds for mask in kind.masks if mask not in target.masks]


def by_target(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """Group pairs that come target by target."""
    return [list(siblings) for _, siblings in groupby(pairs, key=lambda pair: pair.target.id)]


def _choices(target: Target, config: BuildConfig) -> list[Target]:
    """Several instances give two targets: one instance, and either the whole kind or a second instance."""
    if target.kind == "saliency":
        return [in_pieces(target)]
    if not target.instances:
        return [target]
    noticeable = _noticeable(target)
    large = [index for index in noticeable if target.masks[index].area_ratio >= config.filter.min_area]
    large.sort(key=lambda index: stable_random(config.seed, "instance", target.id, index))
    singles = [_with_instances(target, [index]) for index in large[:2]]
    if len(noticeable) < len(target.masks):
        return singles
    return sorted([target, *singles[:1]], key=lambda each: stable_random(config.seed, "order", each.id))


def _noticeable(target: Target) -> list[int]:
    areas = [mask.area for mask in target.masks]
    return [index for index, area in enumerate(areas) if area >= NOTICEABLE * max(areas)]


def _with_instances(target: Target, indices: Sequence[int]) -> Target:
    if len(indices) == len(target.masks):
        return target
    masks = tuple(target.masks[index] for index in indices)
    return replace(
        target,
        id=digest(target.id, indices),
        mask=Mask.union(masks),
        instances=masks if len(masks) > 1 else (),
        annotation_ids=tuple(target.annotation_ids[index] for index in indices),
        members=(target.id,),
        look_alikes=len(target.masks) - len(masks),
    )
