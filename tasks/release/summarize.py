"""Write a build's ledger and summary."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean

from msgspec.structs import replace

from ocsod.core.files import read_records
from ocsod.core.progress import log
from ocsod.core.workspace import Workspace
from ocsod.evaluate.fixations.coverage import fixation_coverage, pairs_in_build
from ocsod.evaluate.fixations.recording import Recording
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.modes import MODES, if_custom
from ocsod.schemas.records import Annotation, LabelledPhoto, Outcome, Pair
from ocsod.schemas.review import Reviews
from ocsod.schemas.summary import Audit, Proof, Summary
from ocsod.tasks.annotation.journal import delete_journal
from ocsod.tasks.annotation.stage import Annotated
from ocsod.tasks.filtering.permissions import EXCLUDED, Exclusions
from ocsod.tasks.intake import Intake, read_intake
from ocsod.tasks.ledger import Ledger, new_ledger, open_ledger
from ocsod.tasks.release.audit import AuditSample
from ocsod.tasks.release.guard import why_withheld
from ocsod.tasks.release.queue import ReviewQueue
from ocsod.tasks.release.resolve import outcomes_of, resolve
from ocsod.tasks.release.status import status_by_review
from ocsod.tasks.report.findings import funnel_of


def summarize(config: BuildConfig, annotated: Annotated | None, reviews: Reviews) -> Summary:
    """Write the draft ledger. With nothing `annotated`, the release's pairs stay as they are."""
    workspace = Workspace(config.workspace)
    intake = read_intake(workspace)
    ious = [each.iou for each in read_records(workspace.pseudo_labels, LabelledPhoto) if each.iou is not None]
    with new_ledger(workspace, draft=True) as ledger:
        if annotated:
            summary = _with_new_pairs(ledger, config, annotated, intake, reviews)
        else:
            summary = _with_old_pairs(ledger, config, intake, reviews)
        ledger.add_outcomes(read_records(workspace.pseudo_label_outcomes, Outcome))
        for photo, decision in reviews.removed_photos.items():
            ledger.remove_photo(photo, *status_by_review(decision))
        excluded = Exclusions(workspace).ids | {
            each.photo for each in intake.outcomes if each.reason == EXCLUDED
        }
        for photo in excluded:  # The pairs that were copied from the release may still have them.
            ledger.remove_photo(photo, "rejected", "filter", EXCLUDED, "")
        ledger.set_note("excluded", sorted(excluded))
        summary = replace(
            summary,
            funnel=funnel_of(ledger.counts()),
            rows=ledger.released_rows(),
            photos=ledger.released_photos(),
            pseudo_label_iou=fmean(ious) if ious else None,
            withheld=why_withheld(ledger, config),
        )
        ledger.set_note("summary", summary)
        ledger.set_note("review_config", config.review.model_dump(mode="json"))
    if annotated:
        delete_journal(workspace)
    return summary


def _with_new_pairs(
    ledger: Ledger, config: BuildConfig, annotated: Annotated, intake: Intake, reviews: Reviews
) -> Summary:
    annotations = partial(read_records, Workspace(config.workspace).annotations, Annotation)
    audit, queued = add_pairs(ledger, annotations, annotated.proof, reviews, config)
    ledger.add_outcomes(intake.outcomes)
    ledger.set_note("credits", intake.credits)
    return Summary(
        agreement=reviews.agreement,
        writer=config.writer.public_name,
        usage=intake.usage | annotated.usage,
        proof=annotated.proof,
        audit=audit,
        queued=queued,
    )


def add_pairs(
    ledger: Ledger,
    annotations: Callable[[], Iterable[Annotation]],
    proof: Proof | None,
    reviews: Reviews,
    config: BuildConfig,
) -> tuple[tuple[Audit, ...], int]:
    """Enter the pairs, their outcomes and the review queue. Return the audit and the length of the queue.

    The annotations are read more than once, because the audit of all pairs can hold back any one of them.
    """
    doubts = _gaze_doubts(config.review, annotations())
    made = (pair for annotation in annotations() for pair in annotation.pairs)
    audit = AuditSample(made, reviews, config.review, config.seed, doubts)
    queue = ReviewQueue(config.review, config.seed, audit.unanswered)
    # The pair that a row of `no_target` took its text from may be rewritten, or no longer in the build.
    withdrawn = {
        each.pair.text.casefold()
        for each in reviews.text_decisions()
        if each.state != "accepted" or each.rewrites
    }
    for annotation in annotations():
        decisions = reviews.of(annotation.scene.photo)
        resolved = resolve(annotation, decisions, proof, audit, doubts)
        ledger.add_photo(annotation.scene.photo)
        if (found := annotation.no_target) and found.pair.text.casefold() not in withdrawn:
            ledger.add_no_target(found)
        ledger.add_outcomes(outcomes_of(annotation, resolved))
        for each in resolved:
            pair = _reworded(each.pair, config) if decisions.texts else each.pair
            ledger.add_pair(pair, each.status.in_release(config.include_unreviewed))
            if decisions.photo is None:
                queue.add(each)
    ledger.enqueue(due := queue.in_order())
    return tuple(audit.results), len(due)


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


def _with_old_pairs(ledger: Ledger, config: BuildConfig, intake: Intake, reviews: Reviews) -> Summary:
    workspace = Workspace(config.workspace)
    summary, credits = Summary(reviews.agreement), []
    if workspace.ledger.is_file():
        with open_ledger(workspace) as published:
            ledger.copy_pairs_from(published)
            summary, credits = published.note("summary", Summary), published.note("credits", list[Credit])
    ledger.add_outcomes(
        replace(each, level="pseudo_label") for each in intake.outcomes if each.level == "photo"
    )
    ledger.set_note("credits", list(dict.fromkeys(credits + intake.credits)))
    return replace(summary, usage={prompt: usage.reused() for prompt, usage in summary.usage.items()})
