"""A summary in plain words and tables, which the terminal, Prefect, the card and the report all show."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from ocsod.core.tables import Table, pairs_by_split
from ocsod.core.text import spaced
from ocsod.schemas.records import Level, Outcome, Stage, State, Status
from ocsod.schemas.summary import (
    NEVER_THINKS,
    ONE_MODEL,
    Audit,
    FunnelRow,
    ModelProof,
    PlantKind,
    Proof,
    Rate,
    Summary,
)

NOT_TAKEN = "over_quota", "no_annotations"
"""The reasons of the photos that a source lists, but that the build never opened."""


def funnel_of(counts: Iterable[tuple[Level, State, Stage, str, int]]) -> tuple[FunnelRow, ...]:
    """Sort the counts into the order of a build's stages."""

    def place(row: FunnelRow) -> tuple[object, ...]:
        level, stage = get_args(Level).index(row.level), get_args(Stage).index(row.stage)
        return level, stage, -get_args(State).index(row.state), -row.count, row.reason

    return tuple(sorted((FunnelRow(*row) for row in counts), key=place))


def count_outcomes(outcomes: Iterable[Outcome]) -> tuple[FunnelRow, ...]:
    counts = Counter((each.level, each.state, each.stage, each.reason) for each in outcomes)
    return funnel_of((*key, count) for key, count in counts.items())


def funnel_table(funnel: Iterable[FunnelRow]) -> Table:
    rows: list[tuple[str | int, ...]] = [
        (spaced(row.level), spaced(row.stage), ending(row), row.reason, row.count) for row in funnel
    ]
    return Table("Funnel", ("item", "stage", "outcome", "reason", "count"), rows)


def ending(item: FunnelRow | Outcome) -> str:
    return "not taken" if item.reason in NOT_TAKEN else spaced(item.state)


def rows_table(summary: Summary, by: str) -> Table:
    """Count the released pairs in each split, by `mode`, `source` or `status`."""
    return pairs_by_split(by, ((getattr(row, by), row.split, row.count) for row in summary.rows))


def usage_table(summary: Summary) -> Table:
    header = "prompt", "calls in this run", "replies used", "prompt tokens", "completion tokens"
    rows: list[tuple[str | int, ...]] = [
        (prompt, usage.calls, usage.replies, usage.prompt_tokens, usage.completion_tokens)
        for prompt, usage in summary.usage.items()
    ]
    return Table("Model calls", header, rows)


def quality(summary: Summary) -> list[str]:
    """Return one sentence for each key figure."""
    lines = _checks(summary.proof, summary.writer) if summary.proof else []
    if any(audit.right.total for audit in summary.audit):
        lines += map(_audit, summary.audit)
    elif summary.audit:
        lines.append("The pairs are not audited: nobody has reviewed the random sample.")
    if (agreement := summary.agreement).pairs:
        kappa = "" if agreement.kappa is None else f" (kappa {agreement.kappa:.2f})"
        lines.append(f"Two reviewers agreed on {agreement.agreed:,} of {agreement.pairs:,} pairs{kappa}.")
    return lines + _doubts(summary)


def _doubts(summary: Summary) -> list[str]:
    lines = []
    if unreviewed := _with_status(summary, "unreviewed"):
        lines.append(f"{unreviewed:,} rows are unreviewed: no proven model and no person has passed them.")
    if (iou := summary.pseudo_label_iou) is not None:
        lines.append(f"Pseudo-labels have a mean IoU of {iou:.3f} with the masks that gave their boxes.")
    return lines


def _with_status(summary: Summary, status: Status) -> int:
    return sum(row.count for row in summary.rows if row.status == status)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def contents(summary: Summary) -> list[str]:
    """Say what the release holds."""
    lines = []
    if summary.released:
        modes = ", ".join(f"{row[-1]:,} {spaced(str(row[0]))}" for row in rows_table(summary, "mode").rows)
        pairs, photos = counted(summary.released, "pair"), counted(summary.photos, "photo")
        lines.append(f"It has {pairs} on {photos}: {modes}.")
        lines.append("A pair is an instruction, and the mask of what that observer would look at.")
    elif summary.writer:
        lines.append(why_empty(summary))
    if labels := summary.count("pseudo_label", "accepted"):
        lines.append(f"It has {counted(labels, 'pseudo-label')}. Each is a mask made from boxes alone.")
    return lines or ["It is empty: no photo got a pseudo-label."]


def trust(summary: Summary) -> list[str]:
    """Say how far the released rows can be trusted, in fewer words than `quality` takes."""
    lines = []
    if verified := _with_status(summary, "verified"):
        lines.append(
            f"{verified:,} of the pairs are verified: the model that passed them also caught errors that "
            "were planted to test it."
        )
        audit = Rate.pooled(each.right for each in summary.audit if each.group != "rejected")
        lines.append(
            f"Reviewers audited {audit.total:,} passed pairs, and accepted {audit.hits:,} of them unchanged."
            if audit.total
            else "No person has audited them yet, so their precision is not known."
        )
    if curated := _with_status(summary, "curated"):
        lines.append(f"{curated:,} of the pairs are curated: a reviewer has accepted them.")
    if summary.count("pseudo_label", "accepted") and summary.pseudo_label_iou is None:
        lines.append("The pseudo-labels are not scored, since their sources have boxes but no masks.")
    return lines + _doubts(summary)


def next_steps(summary: Summary) -> list[str]:
    """Say what to do next. Commands stand between backticks."""
    lines = list(filter(None, [_cut_short(summary)]))
    if summary.queued:
        waiting = min(summary.queued, summary.count("pair", "awaiting_review"))
        parts = [f"{waiting:,} that await a decision"] if waiting else []
        if checks := summary.queued - waiting:
            parts.append(f"{checks:,} that a model has already decided, as a check on that model")
        due = counted(summary.queued, "pair")
        lines.append(f"Run `ocsod review`. It offers {due}: {', and '.join(parts)}.")
    for level in ("pair", "target", "photo", "pseudo_label"):
        if failed := summary.count(level, "failed"):
            lines.append(f"{counted(failed, level.replace('_', '-'))} failed. The funnel says why.")
    if summary.released:
        lines.append("Load the pairs with `datasets.load_dataset(FOLDER)`.")
    elif summary.count("pseudo_label", "accepted"):
        lines.append('Load the labels with `datasets.load_dataset(FOLDER, "pseudo_labels")`.')
        lines.append("`ocsod train saliency` trains a model on them.")
    return [*lines, "In the workspace, `ocsod browse` finds any photo or pair, and tells its history."]


def why_empty(summary: Summary) -> str:
    """Say why a release has no pair."""
    if waiting := summary.count("pair", "awaiting_review"):
        return (
            f"No pair is accepted: {waiting:,} await review. Run `ocsod review`, or build with "
            "--include-unreviewed."
        )
    for level in ("pair", "photo"):
        if rows := [row for row in summary.funnel if row.level == level and row.reason not in NOT_TAKEN]:
            top = max(rows, key=lambda row: row.count)
            return (
                f"No pair is accepted: {top.count:,} of {sum(row.count for row in rows):,} {level}s "
                f"ended as {spaced(top.state)} at the {spaced(top.stage)} stage ({top.reason})."
            )
    return "No pair is accepted: no photo was annotated."


def _checks(proof: Proof, writer: str) -> list[str]:
    lines = []
    if proof.reader:
        lines += _model_proof("blind reader", proof.reader, "the verifier judges its pairs")
    if verifier := proof.verifier:
        waits = (
            "all its pairs" if verifier.fault == "rejects_nearly_everything" else "the pairs that it passes"
        )
        lines += _model_proof("verifier", verifier, f"{waits} wait for review")
        if verifier.model == writer:
            lines.append(ONE_MODEL)
    if proof.verifier_never_thinks:
        lines.append(NEVER_THINKS)
    return lines


def _model_proof(role: str, proof: ModelProof, consequence: str) -> list[str]:
    kinds = {kind: proof.caught(kind) for kind in get_args(PlantKind) if proof.caught(kind).total}
    each_kind = ", ".join(f"{spaced(kind)} {rate.hits} of {rate.total}" for kind, rate in kinds.items())
    caught = f"{proof.caught()} of the planted errors{f' ({each_kind})' if kinds else ''}"
    if proof.fault:
        why = {
            "too_few_plants": f"{proof.caught().total} planted errors are too few to test it",
            "misses_plants": f"it caught too few of some kind. In all it caught {caught}",
            "compact_prompts": "the compact prompts check no uniqueness, safety or mask",
            "out_of_tokens": "max_tokens did not pay for all of its planted errors",
            "rejects_nearly_everything": "it passes hardly any good pair",
        }
        return [f"The {role}, {proof.model}, is unproven, so {consequence}: {why[proof.fault]}."]
    lines = [f"The {role}, {proof.model}, is proven: it caught {caught}."]
    if missed := sorted({each.source for each in proof.catches} - set(proof.sources)):
        lines.append(f"For {', '.join(missed)} it caught too few, so there {consequence}.")
    if background := kinds.get("background"):
        lines.append(
            f"{background.total} of those errors outline the background, since their photos have no second "
            "object. That is an easier test."
        )
    return lines


def _audit(audit: Audit) -> str:
    line = f"{audit.title}: {audit.right if audit.right.total else 'not audited'}."
    if 0 < audit.right.total < audit.sampled:
        line += f" Only {audit.right.total} of the {audit.sampled} sampled pairs are reviewed so far."
    if audit.failed:
        line += " That is under review.min_precision, so these pairs wait for review."
    return line


def headline(summary: Summary) -> str:
    if summary.withheld:
        return f"The release was left as it was: {summary.withheld}."
    labels = summary.count("pseudo_label", "accepted")
    released = f"Released {labels:,} pseudo-labels." if labels else ""
    if summary.released:
        pairs = f"Released {summary.released:,} pairs on {summary.photos:,} photos."
    else:
        pairs = "" if labels and not summary.writer else why_empty(summary)
    return " ".join(filter(None, (pairs, released, _cut_short(summary))))


def _cut_short(summary: Summary) -> str:
    if not (left := summary.count("photo", "pending")):
        return ""
    paid = sum(each.paid_tokens for each in summary.usage.values())
    advice = "Build again to go on."
    if not summary.count("pair"):
        advice = "Build again with a larger max_tokens, since it must also pay for the planted errors."
    return (
        f"This run paid for {paid:,} tokens, and max_tokens left {counted(left, 'photo')} unfinished. "
        + advice
    )
