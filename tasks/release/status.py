"""The one function that decides what becomes of a pair."""

from typing import NamedTuple

from ocsod.schemas.records import BARRED, Pair, Stage, State, Status
from ocsod.schemas.review import Decision
from ocsod.schemas.summary import Proof

LITTLE_GAZE = "little_gaze"
"""The reason why a free-viewing pair awaits review if recorded fixations mostly miss its mask."""


class PairStatus(NamedTuple):
    state: State
    stage: Stage
    reason: str
    detail: str = ""

    def in_release(self, include_unreviewed: bool) -> Status | None:
        """Return the row's `status`, or None if the pair stays out of the release."""
        if self.state == "accepted":
            return "curated" if self.stage == "review" else "verified"
        undecided = self.state == "awaiting_review" and self.stage != "review"
        return "unreviewed" if undecided and include_unreviewed else None


def decide(
    pair: Pair,
    proof: Proof | None,
    *,
    photo: Decision | None = None,
    mask: Decision | None = None,
    text: Decision | None = None,
    gaze_doubt: str = "",
    failed_audit: bool = False,
) -> PairStatus:
    """Decide from the reviewers' decisions on the pair's photo, mask and text, or else from the models.

    One rejection or dispute keeps the pair out. Only a decision on its text can make it curated.
    """
    against = [decision for decision in (photo, text, mask) if decision and decision.state != "accepted"]
    if against:
        return status_by_review(min(against, key=lambda decision: decision.state != "rejected"))
    if text:
        return status_by_review(text)
    state, stage, reason = _model_checks(pair, proof)
    if gaze_doubt and stage == "verify":
        return PairStatus("awaiting_review", "verify", LITTLE_GAZE, gaze_doubt)
    if failed_audit and state == "accepted":
        state, reason = "awaiting_review", "low_precision"
    return PairStatus(state, stage, reason, pair.verifier_reasoning)


def status_by_review(decision: Decision) -> PairStatus:
    if decision.state == "disputed":
        return PairStatus("awaiting_review", "review", "disputed", f"{decision.reason}; {decision.signature}")
    return PairStatus(decision.state, "review", decision.reason or "curated", decision.signature)


def _model_checks(pair: Pair, proof: Proof | None) -> tuple[State, Stage, str]:
    """A pair has a reading only if the reader is proven for it. A blind miss alone decides nothing."""
    if proof is None:
        return "awaiting_verification", "generate", "written"
    if pair.reading and pair.reading.fault in BARRED:
        return "rejected", "verify", pair.reading.fault
    if pair.verdict == "uncertain":
        return "awaiting_review", "verify", "uncertain"
    verifier = proof.verifier if pair.verdict else None
    if verifier and pair.verdict == "invalid" and verifier.fault != "rejects_nearly_everything":
        return "rejected", "verify", "invalid"
    if not (verifier.covers(pair) if verifier else pair.found_blind):
        return "awaiting_review", "verify", "unproven_verifier"
    if pair.split == "test" and pair.target.model_made:
        return "awaiting_review", "verify", "model_made_mask"
    return "accepted", "verify", "verified"
