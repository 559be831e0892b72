"""What flows through a build: photos become scenes, whose targets get pairs, and each ends in an outcome."""

import os
from typing import Literal

import msgspec

from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES, Mode, ModeSpec

Split = Literal["train", "validation", "test"]
Verdict = Literal["valid", "invalid", "uncertain"]
ReadingFault = Literal["none", "unsafe", "child", "gives_away"]
BARRED: tuple[ReadingFault, ...] = "unsafe", "child"
"""The faults for which the reader's word alone rejects a pair."""
Status = Literal["verified", "curated", "unreviewed"]
Level = Literal["photo", "target", "pair", "pseudo_label"]
State = Literal["accepted", "awaiting_review", "awaiting_verification", "rejected", "failed", "pending"]
Stage = Literal[
    "read",
    "list_objects",
    "filter",
    "pseudo_label",
    "split",
    "categorize",
    "generate",
    "rules",
    "verify",
    "review",
]


def bare_text(text: str) -> str:
    """Return a portrait or intent as one line, without the full stop that the instruction adds."""
    return " ".join(text.split()).rstrip(".!。 ")


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A record is immutable, and is stored as JSON."""


class Photo(Record, frozen=True):
    id: str
    """The first 16 hex digits of the file's SHA-256: the release's `image_id`."""
    path: str
    width: int
    """Width and height are those of the upright photo."""
    height: int

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path)  # noqa: PTH119 (a Path costs more)


class Origin(Record, frozen=True):
    """Where a source lists a photo."""

    source: str
    image_id: str
    license: str
    url: str = ""
    """The photo's public address, if the source gives one."""


class Target(Record, frozen=True):
    """The one right answer to an instruction.

    A scene's target holds every instance of one object or part. A pair's target may hold only one of them.
    """

    id: str
    kind: Literal["object", "part", "saliency"]
    name: str
    """In plain words ("mug", "mug handle"). A saliency mask has none until the model names it."""
    mask: Mask
    origin: Origin
    annotation_ids: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    """Other words that would give the object away. For a part: its bare name and its object's names."""
    instances: tuple[Mask, ...] = ()
    """The masks that `mask` unites, if there are several."""
    mask_origin: str = "source"
    """`source`, `reviewer`, or the labeller that made the mask from a box."""
    mask_confidence: float | None = None
    boxed: tuple[int, ...] = ()
    """The numbers of the instances, from 0, that are filled boxes until the labeller has run."""
    members: tuple[str, ...] = ()
    """The ids of the scene's targets whose instances this one holds. It is empty for a scene's own target."""
    look_alikes: int = 0
    """How many instances of its kind lie outside the mask."""
    local_names: tuple[str, ...] = ()
    """Its names in the language of its texts, if that is not English. The usual one is first."""

    @property
    def ids(self) -> tuple[str, ...]:
        """The ids of the scene's targets that this one stands for."""
        return self.members or (self.id,)

    @property
    def masks(self) -> tuple[Mask, ...]:
        """The mask of each instance, also if there is only one."""
        return self.instances or (self.mask,)

    @property
    def model_made(self) -> bool:
        return self.mask_origin not in ("source", "reviewer")


class Scene(Record, frozen=True):
    """One photo, with all that its sources say of it."""

    photo: Photo
    origins: tuple[Origin, ...]
    split: Split
    targets: tuple[Target, ...]
    """The targets that passed the filter, in the order in which a build uses them. It may be empty."""
    salient_boxes: tuple[Box, ...] = ()
    """Boxes for the `pseudo_labels` config: from a saliency mask, or from a `boxes` source."""
    salient_mask: Mask | None = None
    """The true mask behind those boxes, for scoring their pseudo-label. No labeller sees it."""
    salient_origin: Origin | None = None
    """The source of those boxes, to which their pseudo-label is credited."""


class Reading(Record, frozen=True):
    """What the reader found for a text, with only the bare photo."""

    labels: tuple[str, ...]
    boxes: tuple[Box, ...]
    """In pixels, one for each label."""
    rival: str
    """Something else in the photo that fits the text as well. It is empty if nothing does."""
    fault: ReadingFault


class Pair(Record, frozen=True):
    """One instruction and the mask that answers it."""

    id: str
    """A hash of the photo, target, mask, mode and text, so a changed pair has a new id."""
    photo: Photo
    split: Split
    target: Target
    mode: Mode
    text: str
    """The bare portrait or intent; empty in free viewing."""
    referring: str
    reasoning: str
    writer: str
    prompts: tuple[str, ...]
    """Each template behind the pair, as `name@digest`."""
    verdict: Verdict | None = None
    verifier: str = ""
    verifier_reasoning: str = ""
    found_blind: bool | None = None
    """Whether the reading leads to this target and to nothing else. It is None if there is no reading."""
    text_origin: Literal["writer", "reviewer"] = "writer"
    reading: Reading | None = None
    custom_mode: ModeSpec | None = None
    """Its mode, if a config added or changed that. A reviewed pair keeps it when the config drops it."""

    @property
    def spec(self) -> ModeSpec:
        return self.custom_mode or MODES[self.mode]

    @property
    def instruction(self) -> str:
        return self.spec.instruction_for(self.text)


def pair_id(photo: Photo, target: Target, mode: Mode, text: str) -> str:
    return digest(photo.id, target.id, target.mask, mode, text)


class PseudoLabel(Record, frozen=True):
    """A mask made from boxes alone."""

    boxes: tuple[Box, ...]
    mask: Mask
    method: str
    confidence: float
    """An estimate of the IoU with the unseen truth, from 0 to 1."""
    flags: tuple[str, ...] = ()


class LabelledPhoto(Record, frozen=True):
    """One row of the `pseudo_labels` config."""

    photo: Photo
    origin: Origin
    split: Split
    label: PseudoLabel
    iou: float | None
    """The IoU with the true mask, if there is one. It is for the summary, and is not released."""


class Outcome(Record, frozen=True):
    """What became of one item."""

    level: Level
    id: str
    photo: str
    """The photo's id, or `SOURCE:IMAGE_ID` if its file was never read."""
    source: str
    state: State
    stage: Stage
    reason: str
    """One of a small set of snake_case words, for counting."""
    detail: str = ""
    label: str = ""
    """What a person knows the item by: a photo's id in its source, a target's name, a pair's text."""

    @classmethod
    def of(
        cls,
        item: Scene | Target | Pair,
        photo: Photo,
        state: State,
        stage: Stage,
        reason: str,
        detail: str = "",
    ) -> "Outcome":
        ending = state, stage, reason, detail
        if isinstance(item, Scene):
            label = " ".join(f"{origin.source}:{origin.image_id}" for origin in item.origins)
            return cls("photo", photo.id, photo.id, item.origins[0].source, *ending, label)
        if isinstance(item, Target):
            return cls("target", item.id, photo.id, item.origin.source, *ending, item.name)
        label = f"{item.target.name}: {item.text or 'free viewing'}"
        return cls("pair", item.id, photo.id, item.target.origin.source, *ending, label)


class NoTarget(Record, frozen=True):
    """One row of the `no_target` config: an observer for whom nothing in the photo fits."""

    pair: Pair
    """Its mask is empty."""
    donor: str
    """The id of the pair, on another photo, that its text was written for."""
    donor_photo: str = ""


class Annotation(Record, frozen=True):
    """The models' results for one scene."""

    scene: Scene
    pairs: tuple[Pair, ...]
    losses: tuple[Outcome, ...]
    """The targets and pairs that were rejected or failed on the way."""
    no_target: NoTarget | None = None
