"""From a photo's regions to candidate targets, by the rules that need no mask."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from ocsod.core.images.orientation import UPRIGHT, turned
from ocsod.schemas.config.sources import FilterConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Outcome, Photo, Target
from ocsod.tasks.filtering.rules import Rules
from ocsod.tasks.ingest.listing import Category, Instances, Region, unreadable
from ocsod.tasks.ingest.opening import Opened

_FINEST_FIRST = "duts", "masks", "lvis", "paco", "coco", "boxes", "egoobjects"


def target_id(photo: Photo, kind: str, name: str) -> str:
    """A photo has one target of a name, so the id needs no source, path or mask."""
    return digest(photo.id, kind, name)


def fineness(opened: Opened) -> int:
    """Lower for the sources whose masks are drawn with more care."""
    return _FINEST_FIRST.index(opened.entry.source.kind)


@dataclass
class _Group:
    """One source's regions of one name."""

    opened: Opened
    category: Category
    regions: list[Region] = field(default_factory=list)

    @property
    def kind(self) -> Literal["object", "part"]:
        return "part" if self.category.whole else "object"

    def rejection(self, reason: str, detail: str) -> Outcome:
        return _rejection(self.opened, self.kind, self.category.name, reason, detail)


def candidates(views: Sequence[Opened], config: FilterConfig, rules: Rules) -> Iterator[Target | Outcome]:
    """Takes one photo as each source sees it, the finest first.

    A target that awaits a labeller has filled boxes for masks.
    """
    yield from _saliency([view for view in views if view.salience])

    rivals: dict[tuple[str, str], list[_Group]] = defaultdict(list)
    for view in views:
        groups: dict[tuple[str, str], _Group] = {}
        for region in view.entry.labels.regions() if isinstance(view.entry.labels, Instances) else ():
            if isinstance(region, Outcome):
                yield replace(region, photo=view.photo.id)
                continue
            key = region.category.whole, region.category.name
            if key not in groups:
                groups[key] = _Group(view, region.category)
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
                word for rival in named for region in rival.regions for word in region.category.synonyms
            )
            yield from _drawn(group, tuple(dict.fromkeys(synonyms)))


def _saliency(views: Sequence[Opened]) -> Iterator[Target | Outcome]:
    """A photo has one saliency mask: that of its first source."""
    if not views or not (salience := (view := views[0]).salience):
        return
    photo = view.photo
    mask = salience.mask or Mask.from_boxes(salience.boxes, photo.width, photo.height)
    id = target_id(photo, "saliency", "")
    yield Target(id, "saliency", "", mask, view.entry.origin, mask_origin=view.entry.mask_origin)
    for other in views[1:]:
        yield _superseded(other, view, "saliency", "")


def _ambiguity(groups: Sequence[_Group], config: FilterConfig) -> tuple[str, str] | None:
    """Why an instruction would have no one right answer. A part shares the trouble of its object."""
    for group in groups:
        source, name = group.opened.entry.origin.source, group.category.name
        if any(region.crowd for region in group.regions):
            return "crowd", f"{source} marks a crowd of '{name}'."
        if not all(region.exhaustive for region in group.regions):
            return "not_exhaustive", f"{source} says that some instances of '{name}' have no annotation."
        if (count := len(group.regions)) > config.max_instances:
            return (
                "dense_cluster",
                f"{source} has {count} of '{name}'; filter.max_instances is {config.max_instances}.",
            )
    return None


def _drawn(group: _Group, synonyms: tuple[str, ...]) -> Iterator[Target | Outcome]:
    view, origin = group.opened, group.opened.entry.origin
    masks, ids = [], []
    for region in group.regions:
        try:
            mask = region.draw()
        except ItemError as error:
            fault = ItemError(error.reason, f"Annotation {region.id} ({group.category.name}): {error.detail}")
            yield replace(
                unreadable("target", origin.source, origin.image_id, region.id, fault), photo=view.photo.id
            )
            continue
        masks.append(mask if view.turn == UPRIGHT else Mask.from_bitmap(turned(mask.bitmap(), view.turn)))
        ids.append(region.id)
    if masks:
        name = group.category.name
        id = target_id(view.photo, group.kind, name)
        target = Target(
            id, group.kind, name, masks[0], origin, tuple(ids), synonyms, mask_origin=view.entry.mask_origin
        )
        yield with_instances(target, masks)


def with_instances(target: Target, masks: Sequence[Mask]) -> Target:
    if len(masks) == 1:
        return replace(target, mask=masks[0], instances=())
    return replace(target, mask=Mask.union(masks), instances=tuple(masks))


def _rejection(view: Opened, kind: str, name: str, reason: str, detail: str) -> Outcome:
    id = target_id(view.photo, kind, name)
    source = view.entry.origin.source
    return Outcome("target", id, view.photo.id, source, "rejected", "filter", reason, detail, name)


def _superseded(view: Opened, winner: Opened, kind: str, name: str) -> Outcome:
    outcome = _rejection(view, kind, name, "duplicate", f"{winner.entry.id} labels it too, and is used.")
    return replace(outcome, id=digest(outcome.id, view.entry.id))
