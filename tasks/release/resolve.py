"""Nothing disappears: every photo, target and pair gets its line in the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Annotation, Outcome, Stage, State
from ocsod.schemas.review import Decision, Reviews
from ocsod.schemas.summary import Proof
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.release.queue import Queue
from ocsod.tasks.release.status import PairStatus, standings

_BEST_FIRST: tuple[State, ...] = (
    "accepted",
    "awaiting_review",
    "awaiting_verification",
    "failed",
    "rejected",
)


def settle(
    annotations: Iterable[Annotation],
    reviews: Reviews,
    proof: Proof | None,
    gaze_doubts: Mapping[str, str],
    config: BuildConfig,
    ledger: Ledger,
) -> Queue:
    decisions: defaultdict[str, list[Decision]] = defaultdict(list)
    for decision in reviews.decisions.values():
        decisions[decision.pair.photo.id].append(decision)
    queue = Queue(config.review, reviews, config.seed, gaze_doubts)
    for annotation in annotations:
        photo = annotation.scene.photo
        settled = standings(annotation, decisions.get(photo.id, ()), reviews, proof, gaze_doubts)
        ledger.add_photo(photo)
        ledger.add_outcomes(_outcomes(annotation, settled))
        for standing in settled:
            ledger.add_pair(standing.pair, standing.status(config.include_unreviewed))
            queue.add(standing)
    return queue


def _outcomes(annotation: Annotation, settled: Sequence[PairStatus]) -> Iterator[Outcome]:
    """A target ends as its best pair does, and a photo as its best target or pair does."""
    scene = annotation.scene
    outcomes = {loss.id: loss for loss in annotation.losses}
    best: dict[str, PairStatus] = {}
    for each in sorted(settled, key=lambda each: _BEST_FIRST.index(each.state)):
        outcomes[each.pair.id] = Outcome.of(
            each.pair, scene.photo, each.state, each.stage, each.reason, each.detail
        )
        for id in each.pair.target.ids:
            best.setdefault(id, each)
    for target in scene.targets:
        if pair := best.get(target.id):
            outcomes[target.id] = Outcome.of(target, scene.photo, pair.state, pair.stage, pair.reason)
    yield from outcomes.values()

    # Targets that were never written for say nothing of why the photo ended as it did.
    telling = [each for each in outcomes.values() if each.reason not in ("over_budget", "not_salient")]
    ending: tuple[State, Stage, str] = "rejected", "filter", "no_target_left"
    if telling:
        top = min(telling, key=lambda each: (_BEST_FIRST.index(each.state), each.level != "target"))
        ending = top.state, top.stage, top.reason
    yield Outcome.of(scene, scene.photo, *ending)
