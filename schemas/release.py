"""The columns of a release, and the row that each record becomes."""

import re
from pathlib import PureWindowsPath
from typing import Any, Literal

from ocsod.schemas.records import LabelledPhoto, Origin, Pair, Photo, Record, Status

FORMAT_VERSION = 2
"""Version 2 added `file_name` and `url`, and for pairs `boxes`, `look_alikes` and `found_blind`."""
PAIRS = "default"
"""The config that holds the pairs of all modes."""
PSEUDO_LABELS = "pseudo_labels"
NO_TARGET = "no_target"
"""The config of observers for whom nothing fits. It has the pairs' columns, and its masks are empty."""
NOT_MODES = PAIRS, PSEUDO_LABELS, NO_TARGET
"""Every other config of a release holds the pairs of one mode."""

Withheld = Literal["photos", "test_answers"]
"""What `ocsod publish` can leave out of a folder."""

NO_PAIRS = "this-release-has-no-accepted-pairs--README.md-says-why"
"""An empty default config lists this as its only file, so that the error on loading names the cause."""

_PROVENANCE = {
    "source": ("string", "The source's name"),
    "source_image_id": ("string", "The photo's id in that source"),
    "file_name": ("string", "The name of the photo's file in that source"),
    "url": ("string", "The photo's address, for attribution; empty if the source gives none"),
    "license": ("string", "The photo's licence, as the source states it"),
}
_PICTURES = {
    "image_id": ("string", "A hash of the photo's bytes: the same for one photo in any source"),
    "image": ("image", "The photo, without its metadata"),
    "mask": ("image", "A PNG of 0 and 255 that lines up with the photo after its EXIF rotation"),
}

PAIR_COLUMNS = {
    "id": ("string", "The pair's id"),
    **_PICTURES,
    "instruction": ("string", "The whole instruction"),
    "mode": ("string", "The way that the observer is described, such as `intent`"),
    "status": (
        "string",
        "`verified` by a proven blind reader or verifier, `curated` in review, or `unreviewed`",
    ),
    "text": ("string", "The bare portrait or intent; empty in free viewing"),
    "text_origin": ("string", "`writer`, or `reviewer` if it was rewritten"),
    "object_name": ("string", "What the target is"),
    "referring": ("string", "A phrase that singles the target out"),
    "reasoning": ("string", "The writer's reason why this observer looks there"),
    "box": ("ints", "The mask's box in pixels: x0, y0, x1, y1, the last two exclusive"),
    "boxes": ("boxes", "One such box for each instance in the mask"),
    "look_alikes": ("int", "How many instances of the target's kind lie outside the mask"),
    "area_ratio": ("float", "The share of the photo that the mask covers"),
    "mask_origin": ("string", "`source`, `reviewer`, or the model that made the mask"),
    "mask_confidence": ("float", "The labeller's estimate of its IoU, for a mask made from a box"),
    "target_id": ("string", "The same for the pairs of one target"),
    **_PROVENANCE,
    "source_annotation_ids": ("strings", "The source's annotations behind the mask"),
    "writer": ("string", "The model that wrote the row"),
    "found_blind": (
        "bool",
        "Whether a proven reader found the mask from the bare photo; null if none read it",
    ),
    "verifier": ("string", "The model that judged it; empty if the blind reading was enough"),
    "verdict": ("string", "`valid`, `invalid` or `uncertain`; null if the verifier was not asked"),
    "verifier_reasoning": ("string", "The verifier's reason"),
    "prompts": ("strings", "Each template behind the row, as `name@digest`"),
}

PSEUDO_LABEL_COLUMNS = {
    **_PICTURES,
    "boxes": ("boxes", "The boxes that the mask was made from, each x0, y0, x1, y1"),
    "method": ("string", "The labeller"),
    "confidence": ("float", "An estimate of the mask's IoU that uses no truth; weigh or drop rows by it"),
    "flags": ("strings", "What the labeller found wrong or repaired"),
    **_PROVENANCE,
}


QUESTION_COLUMNS = "id", "image_id", "image", "instruction", "mode", "text", *_PROVENANCE
"""What a hidden test shows of a pair. Any other column, now or later, may give the mask away."""


def is_mode(config: str) -> bool:
    """Return whether a config holds the pairs of one mode, which may be a custom one."""
    return config not in NOT_MODES


def columns_of(config: str) -> dict[str, tuple[str, str]]:
    """Return the kind and the meaning of each column of a config."""
    return PSEUDO_LABEL_COLUMNS if config == PSEUDO_LABELS else PAIR_COLUMNS


def public_name(name: str) -> str:
    """Return a model's name as a release may show it. Of a path, that is only the last folder."""
    if cached := re.search(r"models--([\w.-]+?)--([\w.-]+)[/\\]snapshots[/\\]", name):
        return "/".join(cached.groups())
    is_path = re.match(r"[/\\~.]|[A-Za-z]:[/\\]|\w+://|[\w .-]+(\\|/[\w .-]+/)", name)
    return PureWindowsPath(name).name or "local model" if is_path else name


class ReleasedPhoto(Record, frozen=True):
    """The columns that say which photo a row shows. Version 1 lacks the last two."""

    image_id: str
    source: str
    source_image_id: str
    license: str
    file_name: str = ""
    url: str = ""


def pair_row(pair: Pair, status: Status | None) -> dict[str, Any]:
    """`image` and `mask` are still a `Photo` and a `Mask` here."""
    target = pair.target
    return {
        "id": pair.id,
        "image_id": pair.photo.id,
        "image": pair.photo,
        "mask": target.mask,
        "instruction": pair.instruction,
        "mode": pair.mode,
        "status": status,
        "text": pair.text,
        "text_origin": pair.text_origin,
        "object_name": target.name,
        "referring": pair.referring,
        "reasoning": pair.reasoning,
        "box": target.mask.box,
        "boxes": [mask.box for mask in target.masks if mask.area],
        "look_alikes": target.look_alikes,
        "area_ratio": target.mask.area_ratio,
        "mask_origin": target.mask_origin,
        "mask_confidence": target.mask_confidence,
        "target_id": target.id,
        **_provenance(pair.photo, target.origin),
        "source_annotation_ids": target.annotation_ids,
        # A reviewed pair from an earlier version may name its models by their paths.
        "writer": public_name(pair.writer),
        "found_blind": pair.found_blind,
        "verifier": public_name(pair.verifier),
        "verdict": pair.verdict,
        "verifier_reasoning": pair.verifier_reasoning,
        "prompts": pair.prompts,
    }


def pseudo_label_row(labelled: LabelledPhoto) -> dict[str, Any]:
    label = labelled.label
    return {
        "image_id": labelled.photo.id,
        "image": labelled.photo,
        "mask": label.mask,
        "boxes": label.boxes,
        "method": label.method,
        "confidence": label.confidence,
        "flags": label.flags,
        **_provenance(labelled.photo, labelled.origin),
    }


def _provenance(photo: Photo, origin: Origin) -> dict[str, str]:
    return {
        "source": origin.source,
        "source_image_id": origin.image_id,
        "file_name": photo.file_name,
        "url": origin.url,
        "license": origin.license,
    }
