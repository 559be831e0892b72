"""Apply the reviewers' corrections to a photo's pairs, and give each pair, target and photo its outcome."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ocsod.schemas.records import Annotation, Outcome, Pair, Scene, Stage, State, Target, pair_id
from ocsod.schemas.review import PhotoDecisions, TextDecision, text_key
from ocsod.schemas.summary import Proof
from ocsod.tasks.release.audit import AuditSample
from ocsod.tasks.release.status import PairStatus, decide

_BEST_FIRST: tuple[State, ...] = (
    "accepted",
    "awaiting_review",
    "awaiting_verification",
    "pending",
    "failed",
    "rejected",
)


class ResolvedPair(NamedTuple):
    pair: Pair
    """The pair with the reviewers' corrections."""
    status: PairStatus
    made_id: str | None
    """The id that this build's models gave it. It is None for a reviewed pair that they no longer make."""


def resolve(
    annotation: Annotation,
    decisions: PhotoDecisions,
    proof: Proof | None,
    audit: AuditSample,
    gaze_doubts: Mapping[str, str],
) -> list[ResolvedPair]:
    """A pair whose text was accepted stays as it was reviewed, whatever the models now write."""
    scene = annotation.scene
    made = {text_key(pair): pair for pair in annotation.pairs}
    targets = {pair.target.id: pair.target for pair in annotation.pairs}
    kept = [key for key, text in decisions.texts.items() if key not in made and text.state != "rejected"]

    resolved = []
    for key in *made, *kept:
        text = decisions.texts.get(key)
        pair = replace(text.pair, photo=scene.photo, split=scene.split) if text else made[key]
        target, mask = decisions.mask_of(targets.get(pair.target.id, pair.target))
        if text and text.state == "accepted" and mask is None:
            # Reviewers accepted the text for a mask that was rejected later, and have not seen the new one.
            if key not in made:
                continue
            text, pair = None, made[key]
            target, mask = decisions.mask_of(pair.target)
        status = decide(
            pair,
            proof,
            photo=decisions.photo,
            mask=mask,
            text=text,
            gaze_doubt=gaze_doubts.get(pair.id, ""),
            failed_audit=audit.has_failed(pair),
        )
        if text or mask:
            pair = _with_current_origin(_corrected(pair, target, text, status), scene)
        resolved.append(ResolvedPair(pair, status, made[key].id if key in made else None))
    return _without_twins(resolved)


def _corrected(pair: Pair, target: Target, text: TextDecision | None, status: PairStatus) -> Pair:
    """A new mask gives the pair a new id, unless its text has a decision."""
    if target.mask != pair.target.mask:
        id = pair.id if text else pair_id(pair.photo, target, pair.mode, pair.text)
        pair = replace(pair, id=id, target=replace(target, name=pair.target.name))
    if text and text.rewrites and status.state == "accepted":
        # What the models found was about the old text.
        pair = replace(pair, verdict=None, verifier="", verifier_reasoning="", found_blind=None, reading=None)
        pair = replace(pair, text=text.rewrites[0], text_origin="reviewer")
    return pair


def _with_current_origin(pair: Pair, scene: Scene) -> Pair:
    """A source may have changed the photo's licence or address since the pair was reviewed."""
    then = pair.target.origin
    now = (each for each in scene.origins if (each.source, each.image_id) == (then.source, then.image_id))
    return replace(pair, target=replace(pair.target, origin=next(now, then)))


def _without_twins(resolved: list[ResolvedPair]) -> list[ResolvedPair]:
    """An instruction must have one answer in a photo, so a curated pair supersedes its unreviewed twin."""
    curated = {_wording(pair): pair.id for pair, status, _ in resolved if status.reason == "curated"}
    for place, (pair, status, _) in enumerate(resolved):
        if status.stage != "review" and (twin := curated.get(_wording(pair))):
            superseded = PairStatus("rejected", "review", "superseded", f"curated pair {twin} says the same")
            resolved[place] = ResolvedPair(pair, superseded, None)
    return resolved


def outcomes_of(annotation: Annotation, resolved: Sequence[ResolvedPair]) -> Iterator[Outcome]:
    """A target ends as its best pair does, and a photo ends as its best target or pair does."""
    scene = annotation.scene
    outcomes = {loss.id: loss for loss in annotation.losses}
    best: dict[str, PairStatus] = {}
    for pair, status, _ in sorted(resolved, key=lambda each: _BEST_FIRST.index(each.status.state)):
        outcomes[pair.id] = Outcome.of(pair, scene.photo, *status)
        for id in pair.target.ids:
            best.setdefault(id, status)
    for target in scene.targets:
        if found := best.get(target.id):
            outcomes[target.id] = Outcome.of(target, scene.photo, found.state, found.stage, found.reason)
    yield from outcomes.values()

    # A target that got no text says nothing about why the photo ended as it did.
    telling = [each for each in outcomes.values() if each.reason not in ("over_budget", "not_salient")]
    ending: tuple[State, Stage, str] = "rejected", "filter", "no_target_left"
    if telling:
        top = min(telling, key=lambda each: (_BEST_FIRST.index(each.state), each.level != "target"))
        ending = top.state, top.stage, top.reason
    yield Outcome.of(scene, scene.photo, *ending)


def _wording(pair: Pair) -> tuple[str, str]:
    return pair.mode, pair.text.casefold()
