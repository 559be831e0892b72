"""Making masks for the targets that have only boxes, and dropping the doubtful ones."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from ocsod.core.concurrency import Cluster
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Outcome, PseudoLabel, Scene, Target
from ocsod.tasks.filtering.targets import check_size, with_instances
from ocsod.tasks.pseudolabels.labelling import LabelJob, label_photos

_UNTRUSTED = frozenset({"box_outside_photo", "flat_colour", "nothing_found", "short_of_box", "tiny_box"})
"""The flags that mean a filled box, a lost object or a fragment of one."""
MOST_SPECKS = 100
"""SAM 2 speckles a surface that it is unsure of, such as a table, and its confidence does not show that."""


def with_labeller_masks(
    scenes: Sequence[Scene],
    source: SourceConfig,
    config: BuildConfig,
    progress: Progress,
    cluster: Cluster | None,
) -> tuple[list[Scene], list[Outcome]]:
    """Replace the filled boxes of the source's targets with its labeller's masks."""
    waiting = {
        scene.photo.id: [t for t in scene.targets if t.boxed and t.origin.source == source.name]
        for scene in scenes
    }
    asking = [scene for scene in scenes if waiting[scene.photo.id]]
    if not asking or (method := source.labeller) is None:
        return list(scenes), []
    jobs = [
        LabelJob(
            scene.photo,
            tuple(group for target in waiting[scene.photo.id] for group in _groups(scene, target)),
        )
        for scene in asking
    ]

    def stage(_: str, done: int, total: int) -> None:
        progress(f"Making masks for {source.name}", done, total)

    finished: dict[str, Scene] = {}
    outcomes: list[Outcome] = []
    made = label_photos(jobs, method, config.pseudo_labels, Workspace(config.workspace).cache, stage, cluster)
    for scene, labels in zip(asking, made, strict=True):
        targets = [target for target in scene.targets if target not in waiting[scene.photo.id]]
        for result in _judged(scene, waiting[scene.photo.id], labels, config):
            if isinstance(result, Target):
                targets.append(result)
            else:
                outcomes.append(result)
        finished[scene.photo.id] = replace(scene, targets=tuple(targets))
    return [finished.get(scene.photo.id, scene) for scene in scenes], outcomes


def _groups(scene: Scene, target: Target) -> list[tuple[Box, ...]]:
    """A saliency mask is one label of all the boxes; a named object gets a label for each box."""
    if target.kind == "saliency":
        return [scene.salient_boxes]
    return [(target.masks[number].box,) for number in target.boxed]


def _judged(
    scene: Scene, targets: Sequence[Target], labels: Sequence[PseudoLabel] | ItemError, config: BuildConfig
) -> Iterator[Target | Outcome]:
    photo = scene.photo
    if isinstance(labels, ItemError):
        for target in targets:
            yield Outcome.of(target, photo, "failed", "pseudo_label", labels.reason, labels.detail)
        return
    unused = iter(labels)
    for target in targets:
        own = {number: next(unused) for number in target.boxed}
        confidence = min(label.confidence for label in own.values())
        flags = sorted(_UNTRUSTED.intersection(flag for label in own.values() for flag in label.flags))
        if flags or confidence < config.filter.min_mask_confidence:
            detail = (
                f"The {target.mask_origin} mask has the flags {flags} and confidence {confidence:.2f}; "
                f"filter.min_mask_confidence is {config.filter.min_mask_confidence:g}."
            )
            yield Outcome.of(target, photo, "rejected", "pseudo_label", "doubtful_mask", detail)
        elif (specks := _specks(target, own.values())) > MOST_SPECKS:
            detail = f"The {target.mask_origin} mask is speckled: it has {specks:,} pieces and holes."
            yield Outcome.of(target, photo, "rejected", "pseudo_label", "doubtful_mask", detail)
        else:
            masks = [own[number].mask if number in own else mask for number, mask in enumerate(target.masks)]
            made = replace(with_instances(target, masks), mask_confidence=confidence, boxed=())
            yield check_size(photo, made, config.filter)


def _specks(target: Target, labels: Iterable[PseudoLabel]) -> int:
    """Count the pieces and holes of a named object's most broken mask from SAM 2."""
    if target.kind == "saliency" or target.mask_origin != "sam2":
        return 0
    bitmaps = (label.mask.bitmap().view(np.uint8) for label in labels)
    return max(len(cv2.findContours(each, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) for each in bitmaps)
