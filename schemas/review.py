"""What reviewers see, what they answer, and the decisions that their answers lead to."""

from collections.abc import Iterator
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from ocsod.schemas.geometry import Mask
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Pair, Photo, Record, Target

TextFault = Literal["focus_relevance", "unique_object", "context", "safety"]
"""Why a reviewer rejects a text. These are the paper's four criteria."""

BAD_MASK = "bad_mask"
UNSAFE_PHOTO = "unsafe_photo"
UNSAFE_TEXT_OR_PHOTO = "unsafe_text_or_photo"

TextKey = tuple[tuple[str, ...], Mode, str]


def text_key(pair: Pair) -> TextKey:
    """Identify a text within its photo. The mask has no part in this, so a new mask keeps the decision."""
    return pair.target.ids, pair.mode, pair.text.casefold()


class QueuedPair(Record, frozen=True):
    pair: Pair
    why: Literal["audit", "uncertain", "test", "everything"]


class Repair(Record, frozen=True):
    """A mask as a reviewer painted it, in the photo's upright, full-size frame."""

    mask: Mask
    instances: tuple[Mask, ...] = ()


class ShownText(Record, frozen=True):
    pair: Pair
    note: str = ""
    rewrites: tuple[str, ...] = ()
    """Earlier rewrites that the reviewer is asked to settle. The first one fills the text box."""


class Screen(Record, frozen=True):
    """One target and its waiting texts, as a reviewer sees them."""

    id: str
    photo: Photo
    target: Target
    texts: tuple[ShownText, ...]
    note: str = ""
    follow_up: bool = False
    """Whether the screen asks again about something that earlier answers left open."""
    repairs: tuple[Repair, ...] = ()
    """Two earlier repairs of the mask that the reviewer chooses between."""
    asks_about_photo: bool = False
    other_texts: tuple[str, ...] = ()
    """The photo's other texts. They are not shown, but a rewrite must not repeat one."""


class TextAnswer(Record, frozen=True):
    fault: TextFault | None = None
    """None accepts the text."""
    rewrite: str | None = None


class Answer(Record, frozen=True):
    """What one reviewer submitted on one screen. None means that the answer says nothing on that point."""

    reviewer: str
    at: str
    """When it was last edited, as ISO 8601 in UTC."""
    mask: Repair | Literal["good", "bad"] | None = None
    texts: tuple[TextAnswer | None, ...] = ()
    """These are in the order of the screen's texts."""
    photo: Literal["unsafe", "unclear"] | None = None
    """An `unclear` answer comes from format 1, which did not tell an unsafe photo from an unsafe text."""
    is_edit: bool = False
    """Whether the reviewer made it by editing a colleague's answer. The store works this out as it reads."""


class Decision(Record, frozen=True):
    """The result of all answers about one photo, mask or text."""

    state: Literal["accepted", "rejected", "disputed"]
    reason: str
    """Why it was rejected or is disputed."""
    reviewers: tuple[str, ...]
    decided_at: str

    @property
    def signature(self) -> str:
        return f"{', '.join(self.reviewers)} at {self.decided_at}"


class MaskDecision(Decision, frozen=True):
    repairs: tuple[Repair, ...]
    """This holds the repair that replaces an accepted mask, or the two that are in dispute."""


class TextDecision(Decision, frozen=True):
    pair: Pair
    """The pair as it was first shown."""
    rewrites: tuple[str, ...]
    """This holds the rewrite that replaces an accepted text, or those that are in dispute."""
    refusal: str = ""
    """The rule that a refused rewrite breaks."""


class PhotoDecisions(Record, frozen=True):
    """All decisions about one photo, its masks and its texts."""

    photo: Decision | None = None
    """A photo is never accepted. It has a decision only if somebody has called it unsafe."""
    masks: dict[Mask, MaskDecision] = field(default_factory=dict)
    texts: dict[TextKey, TextDecision] = field(default_factory=dict)
    last_judged: dict[str, Target] = field(default_factory=dict)
    """For each target's id, the target with the mask that reviewers judged last."""

    def mask_of(self, target: Target) -> tuple[Target, MaskDecision | None]:
        """Return the target with its one current mask, and the decision on that mask.

        A mask that reviewers passed or repaired stays when the source changes. A rejected one does not.
        """
        current, decision = self._after_repairs(self.last_judged.get(target.id, target))
        if decision and decision.state == "rejected":
            current, decision = self._after_repairs(target)
        if current.mask == target.mask:
            return target, decision
        return replace(current, name=target.name), decision

    def _after_repairs(self, target: Target) -> tuple[Target, MaskDecision | None]:
        """A repaired mask may have been shown and repaired in its turn."""
        decision, passed = self.masks.get(target.mask), set()
        while decision and decision.state == "accepted" and decision.repairs and decision not in passed:
            passed.add(decision)
            (repair,) = decision.repairs
            target = replace(
                target,
                mask=repair.mask,
                instances=repair.instances,
                mask_origin="reviewer",
                mask_confidence=None,
            )
            decision = self.masks.get(repair.mask, decision)
        return target, decision


class Agreement(Record, frozen=True):
    """How often the first two reviewers of a pair agree on accepting it."""

    pairs: int
    agreed: int
    kappa: float | None
    """Fleiss' kappa, because the two people differ from pair to pair. It needs both answers to occur."""


_UNREVIEWED = PhotoDecisions()


class Reviews(Record, frozen=True):
    photos: dict[str, PhotoDecisions]
    agreement: Agreement

    def of(self, photo: Photo) -> PhotoDecisions:
        return self.photos.get(photo.id, _UNREVIEWED)

    @property
    def removed_photos(self) -> dict[str, Decision]:
        """The photos that nothing may publish, by id."""
        return {id: decisions.photo for id, decisions in self.photos.items() if decisions.photo}

    def text_decisions(self) -> Iterator[TextDecision]:
        return (each for decisions in self.photos.values() for each in decisions.texts.values())
