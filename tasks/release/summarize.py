"""Write a build's ledger and summary."""

from collections import defaultdict
from collections.abc import Iterable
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
from ocsod.schemas.records import Annotation, LabelledPhoto, Outcome
from ocsod.schemas.review import Decision, Reviews
from ocsod.schemas.summary import Summary
from ocsod.tasks.annotation.stage import Annotated
from ocsod.tasks.intake import Intake, read_intake
from ocsod.tasks.ledger import Ledger, new_ledger, open_ledger
from ocsod.tasks.release.guard import why_withheld
from ocsod.tasks.release.queue import ReviewQueue
from ocsod.tasks.release.resolve import outcomes_of, resolve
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
    return summary


def _with_new_pairs(
    ledger: Ledger, config: BuildConfig, annotated: Annotated, intake: Intake, reviews: Reviews
) -> Summary:
    annotations = Workspace(config.workspace).annotations
    doubts = _gaze_doubts(config.review, read_records(annotations, Annotation))
    decisions: defaultdict[str, list[Decision]] = defaultdict(list)
    for decision in reviews.decisions.values():
        decisions[decision.pair.photo.id].append(decision)
    queue = ReviewQueue(config.review, reviews, config.seed, doubts)
    for annotation in read_records(annotations, Annotation):
        photo = annotation.scene.photo
        resolved = resolve(annotation, decisions.get(photo.id, ()), reviews, annotated.proof, doubts)
        ledger.add_photo(photo)
        ledger.add_outcomes(outcomes_of(annotation, resolved))
        for each in resolved:
            ledger.add_pair(each.pair, each.status.in_release(config.include_unreviewed))
            queue.add(each)
    ledger.enqueue(due := queue.in_order())
    ledger.add_outcomes(intake.outcomes)
    ledger.set_note("credits", intake.credits)
    return Summary(
        agreement=reviews.agreement,
        writer=config.writer.name,
        usage=annotated.usage,
        proof=annotated.proof,
        audits=queue.audits(),
        queued=len(due),
    )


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
    return replace(
        summary, usage={prompt: replace(usage, calls=0) for prompt, usage in summary.usage.items()}
    )
