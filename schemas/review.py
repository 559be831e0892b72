"""What goes to reviewers, and what their answers come to."""

from typing import Literal

from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Pair, Record

RejectionReason = Literal["safety", "focus_relevance", "unique_object", "context", "bad_mask"]
"""Why a reviewer rejects a pair: the paper's four criteria, and the mask."""

Dispute = Literal["tie", "different_rewrites", "different_masks"]


class QueuedPair(Record, frozen=True):
    """A pair in the review queue."""

    pair: Pair
    why: Literal["uncertain", "audit", "test", "everything"]


class Answer(Record, frozen=True):
    """What one reviewer submitted for one pair."""

    reviewer: str
    at: str
    """When it was last edited, as ISO 8601 in UTC."""
    fault: RejectionReason | None = None
    """None accepts the pair."""
    text: str | None = None
    """The portrait or intent, if it was rewritten."""
    mask: Mask | None = None
    """The mask in the photo's upright, full-size frame, if it was corrected."""


class Decision(Record, frozen=True):
    """What all standing answers on one pair come to."""

    pair: Pair
    """As it was shown."""
    state: Literal["accepted", "rejected", "disputed"]
    text: str
    """The portrait or intent, rewritten or not."""
    reason: str
    """The `RejectionReason` or the `Dispute`. It is empty for an accepted pair."""
    reviewers: tuple[str, ...]
    decided_at: str
    rewrites: tuple[str, ...] = ()
    """Every rewrite by a reviewer who accepted the pair."""

    @property
    def signature(self) -> str:
        return f"{', '.join(self.reviewers)} at {self.decided_at}"


class Agreement(Record, frozen=True):
    """How often two reviewers of one pair agree on accepting it."""

    pairs: int
    agreed: int
    kappa: float | None
    """Fleiss' kappa, since the two differ from pair to pair. None unless both answers occur."""


class Reviews(Record, frozen=True):
    decisions: dict[str, Decision]
    """By pair id."""
    masks: dict[str, Mask]
    """Corrected masks, by `mask_key` of the target as it was shown."""
    agreement: Agreement


def mask_key(pair: Pair) -> str:
    """Shared by the pairs of one target for as long as its mask stays the same."""
    return f"{pair.target.id}/{pair.target.mask.digest}"
