"""Enter the annotated photos in the ledger, with the decisions on them.

A photo's entries depend on few decisions but its own. So after a review, a build starts from the release's
ledger, and enters only the photos whose decisions have changed. Any other build starts from nothing.
"""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from ocsod.core.files import read_records
from ocsod.core.progress import log
from ocsod.core.workspace import Workspace
from ocsod.evaluate.fixations.coverage import fixation_coverage, pairs_in_build
from ocsod.evaluate.fixations.recording import Recording
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.modes import MODES, if_custom
from ocsod.schemas.records import Annotation, NoTarget, Outcome, Pair, Record
from ocsod.schemas.review import Reviews
from ocsod.schemas.summary import Audit, Proof
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.tasks.release.audit import AuditSample, failed_groups, sample_pairs
from ocsod.tasks.release.queue import DuePhoto, due_for_review, queue_of
from ocsod.tasks.release.resolve import outcomes_of, resolve

_ANNOTATION = msgspec.json.Decoder(Annotation)


class _Survey(Record, frozen=True):
    """What a first pass over all annotations finds. No decision changes it."""

    offsets: dict[str, int]
    """Where each photo's annotation starts in the file, by the photo's id."""
    audit_sample: list[Pair]
    no_targets: list[NoTarget]


class Entered(Record, frozen=True):
    """What a ledger's entries were made from, and what a later build needs to bring them up to date."""

    survey: _Survey
    decisions: dict[str, bytes]
    """A hash of each reviewed photo's decisions, by the photo's id."""
    audit: tuple[Audit, ...]
    due: dict[str, DuePhoto]

    @property
    def queued(self) -> int:
        return sum(len(photo.pairs) for photo in self.due.values())


def enter_photos(
    ledger: Ledger,
    config: BuildConfig,
    proof: Proof | None,
    reviews: Reviews,
    losses: Sequence[Outcome] = (),
    earlier: Entered | None = None,
) -> Entered:
    """Fill an empty ledger with the photos, the pairs, their outcomes and the review queue.

    Args:
        losses: The outcomes of what never reached the models.
        earlier: What this function returned for the release's ledger, if only decisions have changed since.
    """
    workspace = Workspace(config.workspace)
    doubts = _gaze_doubts(config.review, read_records(workspace.annotations, Annotation))
    survey = earlier.survey if earlier else _survey(config, doubts)
    audit = AuditSample(survey.audit_sample, reviews, config.review.min_precision)
    decisions = {
        id: hashlib.sha256(msgspec.msgpack.encode(each)).digest() for id, each in reviews.photos.items()
    }

    changed: set[str] | None = None
    due: dict[str, DuePhoto] = {}
    # A group that fails its audit holds back pairs on any photo.
    if earlier and failed_groups(earlier.audit) == failed_groups(audit.results):
        changed = {photo for photo, _ in decisions.items() ^ earlier.decisions.items()}
        due = {photo: each for photo, each in earlier.due.items() if photo not in changed}
        with open_ledger(workspace) as published:
            ledger.copy_pairs_from(published)
        ledger.forget(changed)

    def is_new(photo: str) -> bool:
        return changed is None or photo in changed

    with workspace.annotations.open("rb") as file:
        for photo in filter(is_new, survey.offsets):
            file.seek(survey.offsets[photo])
            annotation = _ANNOTATION.decode(file.readline())
            if waiting := _enter(ledger, annotation, config, proof, reviews, audit, doubts):
                due[photo] = waiting
    ledger.add_outcomes(each for each in losses if is_new(each.photo))
    ledger.set_no_targets(_with_their_texts(survey.no_targets, reviews))
    ledger.set_queue(queue_of(due.values()))
    return Entered(survey, decisions, tuple(audit.results), due)


def _survey(config: BuildConfig, gaze_doubts: Container[str]) -> _Survey:
    offsets, no_targets = {}, []

    def pairs() -> Iterator[Pair]:
        with Workspace(config.workspace).annotations.open("rb") as file:
            for line in file:
                annotation = _ANNOTATION.decode(line)
                offsets[annotation.scene.photo.id] = file.tell() - len(line)
                if annotation.no_target:
                    no_targets.append(annotation.no_target)
                yield from annotation.pairs

    return _Survey(offsets, sample_pairs(pairs(), config.review, config.seed, gaze_doubts), no_targets)


def _enter(
    ledger: Ledger,
    annotation: Annotation,
    config: BuildConfig,
    proof: Proof | None,
    reviews: Reviews,
    audit: AuditSample,
    gaze_doubts: Mapping[str, str],
) -> DuePhoto | None:
    """Enter one photo, and return its pairs that are due for review."""
    decisions = reviews.of(annotation.scene.photo)
    resolved = resolve(annotation, decisions, proof, audit, gaze_doubts)
    ledger.add_photo(annotation.scene.photo)
    ledger.add_outcomes(outcomes_of(annotation, resolved))
    for pair, status, _ in resolved:
        worded = _reworded(pair, config) if decisions.texts else pair
        ledger.add_pair(worded, status.in_release(config.include_unreviewed))
    return None if decisions.photo else due_for_review(resolved, audit.unanswered, config)


def _with_their_texts(no_targets: Iterable[NoTarget], reviews: Reviews) -> Iterator[NoTarget]:
    """The pair that a row of `no_target` took its text from may be rewritten, or no longer in the build."""
    withdrawn = {
        each.pair.text.casefold()
        for each in reviews.text_decisions()
        if each.state != "accepted" or each.rewrites
    }
    return (each for each in no_targets if each.pair.text.casefold() not in withdrawn)


def _reworded(pair: Pair, config: BuildConfig) -> Pair:
    """Reviewers judge a text and not its mode's sentence, so a reviewed pair follows an edit of that."""
    is_known = pair.mode in MODES or pair.mode in config.modes
    if is_known and (pair.spec.language == config.language.code or not pair.text):
        return replace(pair, custom_mode=if_custom(config.mode(pair.mode)))
    return pair


def _gaze_doubts(config: ReviewConfig, annotations: Iterable[Annotation]) -> dict[str, str]:
    """Find the free-viewing pairs whose masks hold little recorded gaze. Each gets a note."""
    if config.fixations is None:
        return {}
    coverages = fixation_coverage(Recording.read(config.fixations), pairs_in_build(annotations))
    doubts = {each.pair: str(each) for each in coverages if each.margin < config.min_gaze_margin}
    log.print(
        f"{len(coverages):,} verified free-viewing pairs have fixations in {config.fixations.name}, "
        f"and {len(doubts):,} of their masks hold little gaze."
    )
    return doubts
