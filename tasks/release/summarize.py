"""Write a build's ledger and summary."""

from statistics import fmean

from msgspec.structs import replace

from ocsod.core.files import read_records
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.records import LabelledPhoto, Outcome
from ocsod.schemas.review import Reviews
from ocsod.schemas.summary import Summary
from ocsod.tasks.annotation.journal import delete_journal
from ocsod.tasks.annotation.stage import Annotated
from ocsod.tasks.filtering.permissions import EXCLUDED, Exclusions
from ocsod.tasks.intake import Intake, read_intake
from ocsod.tasks.ledger import Ledger, new_ledger, open_ledger
from ocsod.tasks.release.entries import Entered, enter_photos
from ocsod.tasks.release.guard import why_withheld
from ocsod.tasks.release.status import status_by_review
from ocsod.tasks.report.findings import funnel_of


def summarize(
    config: BuildConfig, annotated: Annotated | None, reviews: Reviews, earlier: Entered | None
) -> tuple[Summary, Entered | None]:
    """Write the draft ledger. With nothing `annotated`, the release's pairs stay as they are.

    `earlier` is what this returned for the release's ledger, if only decisions have changed since.
    """
    workspace, entered = Workspace(config.workspace), None
    intake = read_intake(workspace)
    ious = [each.iou for each in read_records(workspace.pseudo_labels, LabelledPhoto) if each.iou is not None]
    with new_ledger(workspace, draft=True) as ledger:
        if annotated:
            entered = enter_photos(ledger, config, annotated.proof, reviews, intake.outcomes, earlier)
            ledger.set_note("credits", intake.credits)
            summary = Summary(
                agreement=reviews.agreement,
                writer=config.writer.public_name,
                usage=intake.usage | annotated.usage,
                proof=annotated.proof,
                audit=entered.audit,
                queued=entered.queued,
            )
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
    return summary, entered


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
