"""Where each pair of a photo stands, once the verifier's proof and the reviewers' decisions are counted."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ocsod.schemas.records import Annotation, Pair, Record, Stage, State, Status, pair_id
from ocsod.schemas.review import Decision, Reviews, mask_key
from ocsod.schemas.summary import Proof

LITTLE_GAZE = "little_gaze"
"""Why a free-viewing pair awaits review if recorded fixations mostly miss its mask."""


class PairStatus(Record, frozen=True):
    pair: Pair
    """With the reviewers' corrections."""
    state: State
    stage: Stage
    reason: str
    detail: str
    made: Pair | None
    """The pair as this build's models made it; None for a reviewed pair that they no longer make."""

    def status(self, include_unreviewed: bool) -> Status | None:
        """None keeps a pair out of the release."""
        if self.state == "accepted":
            return "curated" if self.stage == "review" else "verified"
        undecided = self.state == "awaiting_review" and self.stage != "review"
        return "unreviewed" if undecided and include_unreviewed else None


def standings(
    annotation: Annotation,
    earlier: Sequence[Decision],
    reviews: Reviews,
    proof: Proof | None,
    gaze_doubts: Mapping[str, str],
) -> list[PairStatus]:
    """`earlier` is every decision on this photo. An accepted pair stays, whatever the models now write."""
    scene = annotation.scene
    by_id: dict[str, PairStatus] = {}
    for start, made in [*((pair, pair) for pair in annotation.pairs), *((d.pair, None) for d in earlier)]:
        pair, decision = _follow(start, reviews)
        pair = replace(pair, photo=scene.photo, split=scene.split)
        if decision:
            standing = _decided(pair, decision, made)
            if made or standing.state != "rejected":
                by_id.setdefault(pair.id, standing)
        elif made and pair.id in gaze_doubts and proof:
            by_id[pair.id] = PairStatus(
                pair, "awaiting_review", "verify", LITTLE_GAZE, gaze_doubts[pair.id], made
            )
        elif made:
            by_id[pair.id] = PairStatus(pair, *_judged(pair, proof), pair.verifier_reasoning, made)

    curated = {
        _wording(each.pair): each.pair.id for each in by_id.values() if each.status(False) == "curated"
    }
    return [
        PairStatus(each.pair, "rejected", "review", "superseded", f"curated pair {twin} says the same", None)
        if curated and each.stage != "review" and (twin := curated.get(_wording(each.pair)))
        else each
        for each in by_id.values()
    ]


def _follow(pair: Pair, reviews: Reviews) -> tuple[Pair, Decision | None]:
    """The pair with its latest mask, and the latest decision on it.

    A corrected mask makes a new pair, which may be reviewed and corrected in its turn.
    """
    decision = reviews.decisions.get(pair.id)
    seen = set()
    while reviews.masks and (key := mask_key(pair)) in reviews.masks and key not in seen:
        seen.add(key)
        target = replace(
            pair.target, mask=reviews.masks[key], instances=(), mask_origin="reviewer", mask_confidence=None
        )
        pair = replace(pair, id=pair_id(pair.photo, target, pair.mode, pair.text), target=target)
        mended = decision is not None and decision.reason == "bad_mask"
        decision = reviews.decisions.get(pair.id, None if mended else decision)
    if decision is None:
        return pair, None
    return replace(decision.pair, target=pair.target if seen else decision.pair.target), decision


def _decided(pair: Pair, decision: Decision, made: Pair | None) -> PairStatus:
    by = f"{', '.join(decision.reviewers)} at {decision.decided_at}"
    if decision.state == "disputed":
        return PairStatus(pair, "awaiting_review", "review", "disputed", f"{decision.reason}; {by}", made)
    if decision.state == "rejected":
        return PairStatus(pair, "rejected", "review", decision.reason, by, made)
    if decision.text != pair.text:
        pair = replace(pair, text=decision.text, text_origin="reviewer")
    return PairStatus(pair, "accepted", "review", "curated", by, made)


def _judged(pair: Pair, proof: Proof | None) -> tuple[State, Stage, str]:
    if pair.verdict is None or proof is None:
        return "awaiting_verification", "generate", "written"
    if pair.verdict == "uncertain":
        return "awaiting_review", "verify", "uncertain"
    if pair.verdict == "invalid" and proof.fault != "rejects_nearly_everything":
        return "rejected", "verify", "invalid"
    if pair.found_blind is False:
        return "awaiting_review", "verify", "not_found_blind"
    if proof.fault:
        return "awaiting_review", "verify", "unproven_verifier"
    if pair.split == "test" and pair.target.model_made:
        return "awaiting_review", "verify", "model_made_mask"
    return "accepted", "verify", "verified"


def _wording(pair: Pair) -> tuple[str, str]:
    return pair.mode, pair.text.casefold()
