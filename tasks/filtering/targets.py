"""Turning the labels of one photo into its targets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from msgspec.structs import replace
from pycocotools import mask as rle

from ocsod.schemas.config.sources import FilterConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Outcome, Photo, Scene, Target
from ocsod.tasks.filtering.rules import CategoryRules
from ocsod.tasks.ingest.categories import SourceCategory, with_needed_qualifiers
from ocsod.tasks.ingest.listing import OpenedPhoto, Region, read_failure

_KINDS = "saliency", "object", "part"
"""If targets of two kinds show the same object, the earlier kind stays."""


def target_id(photo: Photo, kind: str, name: str) -> str:
    """A photo has one target of a name, so the id needs no source, path or mask."""
    return digest(photo.id, kind, name)


@dataclass
class _NamedRegions:
    """The regions that one source gives one name in one photo."""

    opened: OpenedPhoto
    category: SourceCategory
    regions: list[Region] = field(default_factory=list)

    @property
    def kind(self) -> Literal["object", "part"]:
        return "part" if self.category.whole else "object"

    def rejection(self, reason: str, detail: str) -> Outcome:
        return _rejection(self.opened, self.kind, self.category.name, reason, detail)


def candidate_targets(
    copies: Sequence[OpenedPhoto], config: FilterConfig, rules: CategoryRules
) -> Iterator[Target | Outcome]:
    """Apply the rules that need no mask. `copies` is one photo as each source has it, the best source first.

    A target that still needs a labeller has filled boxes for masks.
    """
    yield from _saliency([opened for opened in copies if opened.is_salient and not opened.names_objects])

    regions: dict[OpenedPhoto, list[Region]] = defaultdict(list)
    for opened in copies:
        for region in opened.regions():
            if isinstance(region, Outcome):
                yield replace(region, photo=opened.photo.id)
            else:
                regions[opened].append(region)
    categories = with_needed_qualifiers([{region.category for region in own} for own in regions.values()])

    rivals: dict[tuple[str, str], list[_NamedRegions]] = defaultdict(list)
    for opened, own in regions.items():
        groups: dict[tuple[str, str], _NamedRegions] = {}
        for region in own:
            category = categories[region.category]
            key = category.whole, category.name
            if key not in groups:
                groups[key] = _NamedRegions(opened, category)
                rivals[key].append(groups[key])
            groups[key].regions.append(region)

    for (whole, _), named in rivals.items():
        # The source that found the most instances is the likeliest to have found them all.
        group = max(named, key=lambda group: len(group.regions))
        for other in named:
            if other is not group:
                yield _superseded(other.opened, group.opened, other.kind, other.category.name)
        if objection := rules.objection(group.category):
            yield group.rejection("uninformative", objection)
        elif ambiguity := _ambiguity([*named, *(rivals.get(("", whole), ()) if whole else ())], config):
            yield group.rejection(*ambiguity)
        else:
            synonyms = (
                word
                for rival in named
                for region in rival.regions
                for word in categories[region.category].synonyms
            )
            yield from _rasterized(group, tuple(dict.fromkeys(synonyms)))


def _saliency(copies: Sequence[OpenedPhoto]) -> Iterator[Target | Outcome]:
    """A photo has one saliency mask: that of its first source."""
    if not copies:
        return
    opened, photo = copies[0], copies[0].photo
    mask = opened.salient_mask or Mask.from_boxes(opened.salient_boxes, photo.width, photo.height)
    id = target_id(photo, "saliency", "")
    boxed = () if opened.salient_mask else (0,)
    maker = opened.listed.mask_origin(boxed=bool(boxed))
    yield Target(id, "saliency", "", mask, opened.listed.origin, mask_origin=maker, boxed=boxed)
    for other in copies[1:]:
        yield _superseded(other, opened, "saliency", "")


def _ambiguity(groups: Sequence[_NamedRegions], config: FilterConfig) -> tuple[str, str] | None:
    """Say why an instruction would have no single right answer. A part is ambiguous if its object is."""
    for group in groups:
        source, name = group.opened.listed.origin.source, group.category.name
        if any(region.crowd for region in group.regions):
            advice = 'If its `iscrowd` marks single painted objects, set the source\'s `iscrowd = "mask"`.'
            return "crowd", f"{source} marks a crowd of '{name}'. {advice}"
        if not all(region.exhaustive for region in group.regions):
            return "not_exhaustive", f"{source} says that some instances of '{name}' have no annotation."
        if (count := len(group.regions)) > config.max_instances:
            return (
                "dense_cluster",
                f"{source} has {count} of '{name}'; filter.max_instances is {config.max_instances}.",
            )
    return None


def _rasterized(group: _NamedRegions, synonyms: tuple[str, ...]) -> Iterator[Target | Outcome]:
    opened, origin = group.opened, group.opened.listed.origin
    name, masks = group.category.name, []
    for region in group.regions:
        try:
            masks.append(region.rasterize())
        except ItemError as error:
            fault = ItemError(error.reason, f"Annotation {region.id} ({name}): {error.detail}")
            failure = read_failure("target", origin.source, origin.image_id, region.id, fault)
            yield replace(failure, photo=opened.photo.id)
    if len(masks) == len(group.regions):
        id, ids = target_id(opened.photo, group.kind, name), tuple(region.id for region in group.regions)
        boxed = tuple(number for number, region in enumerate(group.regions) if region.boxed)
        maker = opened.listed.mask_origin(boxed=bool(boxed))
        target = Target(id, group.kind, name, masks[0], origin, ids, synonyms, mask_origin=maker, boxed=boxed)
        yield with_instances(target, masks)
    elif masks:
        detail = f"Only {len(masks)} of the {len(group.regions)} annotations of '{name}' can be used."
        yield group.rejection("incomplete", detail)


def with_instances(target: Target, masks: Sequence[Mask]) -> Target:
    if len(masks) == 1:
        return replace(target, mask=masks[0], instances=())
    return replace(target, mask=Mask.union(masks), instances=tuple(masks))


def _rejection(opened: OpenedPhoto, kind: str, name: str, reason: str, detail: str) -> Outcome:
    id = target_id(opened.photo, kind, name)
    source = opened.listed.origin.source
    return Outcome("target", id, opened.photo.id, source, "rejected", "filter", reason, detail, name)


def _superseded(opened: OpenedPhoto, winner: OpenedPhoto, kind: str, name: str) -> Outcome:
    outcome = _rejection(opened, kind, name, "duplicate", f"{winner.listed.id} labels it too, and is used.")
    return replace(outcome, id=digest(outcome.id, opened.listed.id))


def check_size(photo: Photo, target: Target, config: FilterConfig) -> Target | Outcome:
    """Filled boxes can show that a target is too small, but not that it is too large."""
    largest = max(mask.area_ratio for mask in target.masks)
    if largest < config.min_area:
        detail = (
            f"Its largest instance covers {largest:.3%} of the photo; filter.min_area is {config.min_area:g}."
        )
        return Outcome.of(target, photo, "rejected", "filter", "too_small", detail)
    if not target.boxed and (share := target.mask.area_ratio) > config.max_area:
        detail = f"It covers {share:.1%} of the photo; filter.max_area is {config.max_area:g}."
        return Outcome.of(target, photo, "rejected", "filter", "too_large", detail)
    return target


def drop_duplicates(scene: Scene, config: FilterConfig) -> Iterator[Target | Outcome]:
    """Keep one of the targets that show the same object. It takes the others' names as synonyms."""
    if len(scene.targets) < 2:
        yield from scene.targets
        return

    def precedence(target: Target) -> tuple[int, int, int, int, str]:
        # The best source's origin comes first, and the longer of two names is usually the more exact.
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
    """For each two targets, return the best IoU of an instance of one with an instance of the other."""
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
