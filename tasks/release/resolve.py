"""Apply the reviewers' corrections to a photo's pairs, and give each pair, target and photo its outcome."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ocsod.schemas.records import Annotation, Outcome, Pair, Stage, State, pair_id
from ocsod.schemas.review import Decision, Reviews, mask_key
from ocsod.schemas.summary import Proof
from ocsod.tasks.release.status import PairStatus, decide

_BEST_FIRST: tuple[State, ...] = (
    "accepted",
    "awaiting_review",
    "awaiting_verification",
    "failed",
    "rejected",
)


class ResolvedPair(NamedTuple):
    pair: Pair
    """The pair with the reviewers' corrections."""
    status: PairStatus
    made: Pair | None
    """The pair as this build's models made it. It is None for a reviewed pair that they no longer make."""


def resolve(
    annotation: Annotation,
    earlier: Sequence[Decision],
    reviews: Reviews,
    proof: Proof | None,
    gaze_doubts: Mapping[str, str],
) -> list[ResolvedPair]:
    """`earlier` is every decision on this photo. An accepted pair stays, whatever the models now write."""
    scene = annotation.scene
    by_id: dict[str, ResolvedPair] = {}
    for start, made in [*((pair, pair) for pair in annotation.pairs), *((d.pair, None) for d in earlier)]:
        pair, decision = _follow(start, reviews)
        pair = replace(pair, photo=scene.photo, split=scene.split)
        status = decide(pair, proof, text=decision, gaze_doubt=gaze_doubts.get(pair.id, ""))
        if decision and status.state == "accepted" and decision.text != pair.text:
            pair = replace(pair, text=decision.text, text_origin="reviewer")
        if made or (decision and status.state != "rejected"):
            by_id.setdefault(pair.id, ResolvedPair(pair, status, made))

    curated = {_wording(pair): pair.id for pair, status, _ in by_id.values() if status.reason == "curated"}
    for pair, status, _ in by_id.values():
        if status.stage != "review" and (twin := curated.get(_wording(pair))):
            superseded = PairStatus("rejected", "review", "superseded", f"curated pair {twin} says the same")
            by_id[pair.id] = ResolvedPair(pair, superseded, None)
    return list(by_id.values())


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


def _follow(pair: Pair, reviews: Reviews) -> tuple[Pair, Decision | None]:
    """Return the pair with its latest mask, and the latest decision on it.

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


def _wording(pair: Pair) -> tuple[str, str]:
    return pair.mode, pair.text.casefold()
